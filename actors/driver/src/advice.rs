//! Chooses the next step after a check or a repair. It must be true whatever else was found.

use indicatif::HumanCount;

use crate::next_step::{Action, NextStep};
use crate::repair::summary::Summary;
use crate::report::{Report, Start};
use crate::words::count;

const SAFE_TO_START: &str = "A start is safe, though most of the data was not read.";

impl Report {
    /// What to do after this check.
    pub fn next_step(&self) -> NextStep {
        let client = self.client_name;
        if let Some(text) = &self.beyond_repair {
            return NextStep::new(Action::Restore, text);
        }
        if self.is_live {
            return self.next_step_while_running();
        }
        if !self.is_complete() {
            let text = format!(
                "Keep {client} stopped, and run `reknit repair` with the same folder and flags. It \
                 shows what it can mend, and asks before it writes."
            );
            return NextStep::new(Action::Repair, text);
        }
        if self.is_partial {
            return check_other_half(client);
        }
        if self.is_engine_only {
            return start_unchecked(self);
        }
        let verdict = if self.is_quick { SAFE_TO_START } else { "Nothing is damaged." };
        let mut text = format!("{verdict} {}", start(client, self.start.as_ref()));
        if self.start.as_ref().is_some_and(|start| start.erases > 0) {
            text += " If no other node has those, first run `reknit repair --yes`, which saves them \
                     in a file.";
        }
        NextStep::new(Action::Start, text)
    }

    fn next_step_while_running(&self) -> NextStep {
        let client = self.client_name;
        if !self.is_complete() {
            let text = format!(
                "If {client} runs, stop it in the usual way. Run `reknit repair` on the same folder: it \
                 shows what it can mend, and asks before it writes."
            );
            return NextStep::new(Action::Repair, text);
        }
        let is_whole = !(self.is_quick || self.is_partial || self.is_engine_only);
        let verdict = if is_whole { "Nothing is damaged" } else { "All that was read is sound" };
        NextStep::new(Action::Start, format!("{verdict}. There is no need to stop {client}."))
    }
}

impl Summary {
    /// What to do after this repair, once its plan is applied or discarded.
    pub fn next_step(&self) -> NextStep {
        let client = self.found.client_name;
        if self.has_writes() && !self.is_applied() {
            let mut text =
                "Nothing was written. To carry this out, run it again with --yes.".to_owned();
            if let Some(remedy) = &self.remedy
                && remedy.action == Action::AddSource
                && !self.unmendable.is_zero()
            {
                text += &format!(" For what that leaves: {remedy}");
            }
            return NextStep::new(Action::Confirm, text);
        }
        if self.is_complete() {
            return self.all_is_well();
        }
        if let Some(text) = &self.found.beyond_repair {
            return NextStep::new(Action::Restore, text);
        }
        if self.left.files > 0 && self.is_applied() {
            let text = format!(
                "The disk is still damaging files. Copy the data directory of {:?} to a sound one, \
                 and run this there.",
                self.found.database
            );
            return NextStep::new(Action::MoveToSoundDisk, text);
        }
        if self.found.is_partial {
            let text = format!("Keep {client} stopped, and run this again without --only.");
            return NextStep::new(Action::CheckAll, text);
        }
        let restore = format!("Keep {client} stopped. Restore a backup, or let it sync again.");
        self.remedy.clone().unwrap_or_else(|| NextStep::new(Action::Restore, restore))
    }

    fn all_is_well(&self) -> NextStep {
        let client = self.found.client_name;
        if self.found.is_partial {
            return check_other_half(client);
        }
        if self.found.is_engine_only {
            return start_unchecked(&self.found);
        }
        let verdict = if self.found.is_quick && !self.is_applied() {
            SAFE_TO_START
        } else if self.found.is_quick {
            "What was found is mended, but most of the data was not read: check it all with \
             `reknit check --live` once the node runs."
        } else if !self.is_applied() {
            "Nothing needs a repair."
        } else if self.found.faults.files == 0 {
            "All is mended."
        } else {
            "All is mended, but test the disk and the RAM."
        };
        let mut sentences = vec![verdict.to_owned()];
        sentences.extend(self.before_start.clone());
        sentences.push(start(client, self.start.as_ref()));
        sentences.extend(self.after_start.clone());
        NextStep::new(Action::Start, sentences.join(" "))
    }
}

fn start_unchecked(report: &Report) -> NextStep {
    let client = report.client_name;
    let text = if report.is_quick {
        format!(
            "The engine will open its files, but their contents were not checked. Start {client}."
        )
    } else {
        format!(
            "The engine's files are sound, but their contents were not checked. Start {client}: if \
             it still fails, the fault is in those."
        )
    };
    NextStep::new(Action::Start, text)
}

fn check_other_half(client: &str) -> NextStep {
    let text = format!("This half is sound. Check without --only before you start {client}.");
    NextStep::new(Action::CheckAll, text)
}

fn start(client: &str, start: Option<&Start>) -> String {
    let Some(&Start { starts_at: Some(block), rewind, erases, .. }) = start else {
        return format!("Start {client}.");
    };
    let block = HumanCount(block);
    if erases > 0 {
        format!(
            "Start {client}: as after any crash, it will go back to block {block}, erase the {} \
             after it, and fetch them again.",
            count(erases, "block")
        )
    } else if rewind > 0 {
        let blocks = count(rewind, "block");
        format!(
            "Start {client}: it will go back {blocks} to block {block}, and execute them again."
        )
    } else {
        format!("Start {client}: it will go on from block {block}.")
    }
}
