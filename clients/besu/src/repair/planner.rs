//! Runs the check and the steps of the repair, and decides whether their result may be written.

use std::collections::BTreeSet;
use std::sync::Arc;

use reknit_devp2p::{Chain, PeerTable};
use reknit_driver::{
    DamageKind, Discard, Error, FaultCounts, NamedCopy, Proposal, Report, Session, Sources, Summary,
};
use reknit_ethereum::{Peers, Remote, SourcesTried, Suppliers};
use reknit_exchange::ChangeSet;
use reknit_kv::CancellationToken;
use reknit_lsm::{Replay, Rewrite};
use tempfile::TempDir;

use super::blocks::BlockMender;
use super::copies::Copies;
use super::draft::Draft;
use super::head::keep_lost_head;
use super::outcome::{self, BesuReadBack, Options};
use super::state::{MendedState, StateMender};
use super::trie_logs;
use crate::check::BesuCheck;
use crate::error::NoState;
use crate::files::{Family, Files};
use crate::findings::Findings;
use crate::inspect::Flaw;
use crate::metadata::{self, NewMetadata};

pub async fn plan(
    session: &Session,
    mut sources: Sources,
    copies: Vec<NamedCopy>,
) -> Result<Proposal, Error> {
    sources.refuse_geths_flags("Besu")?;
    if session.setup.only.is_some() {
        return Err(Error::OtherClientsFlag { flag: "--only with repair", client: "Besu" });
    }
    let mut planner = Planner {
        session,
        options: Options { tried: SourcesTried::of(&sources), discards: Vec::new() },
        // A mistyped folder is refused before the check, which may take long.
        copies: session.blocking("open copies", |_| Copies::open(copies)).await?,
        table: sources.peer_table.clone(),
        suppliers: Suppliers { copies: Vec::new(), peers: Peers::take_from(&mut sources) },
        discard: sources.discard,
    };
    // Writes that follow lost ones in a log are kept if the result can be proved.
    let mut attempt = planner.attempt(Replay::Everything).await?;
    if attempt.check.files.database.log_gap().is_some() && !attempt.left.is_complete() {
        if planner.discard.contains(&Discard::Logs) {
            attempt = planner.attempt(Replay::UpToFirstLoss).await?;
        } else {
            planner.options.discards.push(format!("with --discard logs, which {}", Discard::Logs));
            attempt.withheld =
                Some("keep writes that follow lost ones, and have a broken state".into());
        }
    }
    planner.propose(attempt).await
}

struct Planner<'a> {
    session: &'a Session,
    copies: Copies,
    table: Option<PeerTable>,
    suppliers: Suppliers,
    discard: BTreeSet<Discard>,
    options: Options,
}

/// A repair as it is worked out, for one reading of the logs.
struct Attempt {
    check: Arc<BesuCheck>,
    found: Report,
    draft: Draft,
    state: MendedState,
    left: Report,
    is_log_cut: bool,
    /// Why it must not be written. It continues "Besu would then".
    withheld: Option<String>,
    folder: TempDir,
}

impl Planner<'_> {
    async fn attempt(&mut self, replay: Replay) -> Result<Attempt, Error> {
        let (session, database) = (self.session, self.session.location.database.clone());
        let setup = session.setup.clone();
        let open = move |_: &CancellationToken| {
            BesuCheck::for_setup(Files::open(&setup.disk(), &database, replay)?, &setup)
        };
        let check = session.blocking("open database", open).await?;
        let (found, findings) = session.check(check.clone()).await?;
        let folder = session.workspace.patch_folder()?;
        let (mut draft, mut state, mut left) =
            (Draft::new(&check.files, folder.path()), MendedState::default(), found.clone());
        let mut withheld = None;
        if !found.is_complete() {
            check.files.database.recall(&found.damage);
            (draft, state) = self.mend(&check, draft, findings).await?;
            (left, withheld) = self.weigh(&check, &found, &draft, &state).await?;
            if !left.is_complete() && draft.lost_head.is_some() {
                draft = session.blocking("write patch", |_| keep_lost_head(draft)).await?;
                (left, withheld) = self.weigh(&check, &found, &draft, &state).await?;
            }
        }
        Ok(Attempt {
            check,
            found,
            draft,
            state,
            left,
            is_log_cut: replay == Replay::UpToFirstLoss,
            withheld,
            folder,
        })
    }

    async fn mend(
        &mut self,
        check: &BesuCheck,
        mut draft: Draft,
        findings: Findings,
    ) -> Result<(Draft, MendedState), Error> {
        let (session, checked) = (self.session, check.inspection.extent);
        if checked.is_err_and(|reason| reason == NoState::Syncing) {
            return Ok((draft, MendedState::default()));
        }
        draft.spans = findings.faulty_spans.keys().copied().collect();
        let (copies, table, malformed) =
            (self.copies.clone(), self.table.clone(), findings.malformed_logs.clone());
        let mut remote =
            Remote::new(&session.scope, table.clone(), self.suppliers.peers.patience());
        let mend_chain = move |cancel: &CancellationToken| {
            if let Some((table, genesis)) = table.zip(draft.files.canonical(0)?) {
                table.keep_to(
                    Chain::new(genesis).at_height(checked.map_or(0, |extent| extent.tip.number)),
                );
            }
            let copies = copies.after_own(&draft.original)?;
            BlockMender { draft: &mut draft, copies: &copies, remote: &mut remote, cancel }
                .mend(checked.ok())?;
            trie_logs::mend(&mut draft, &copies, &malformed)?;
            Ok((draft, copies.states, remote.has_peers()))
        };
        let has_peers;
        (draft, self.suppliers.copies, has_peers) =
            session.blocking("mend blocks", mend_chain).await?;
        if !has_peers {
            self.suppliers.peers.give_up_table();
        }

        let may_discard_state = self.discard.contains(&Discard::State);
        let mut mender = StateMender {
            session,
            draft: &mut draft,
            suppliers: &mut self.suppliers,
            may_discard_state,
        };
        let state = mender.mend(check.inspection.root(), &findings).await?;
        if let Some(block) = state.older_block {
            self.options.discards.push(format!(
                "with --discard state, which goes back to the state of block {block}"
            ));
        }
        if self.discard.contains(&Discard::History) {
            draft = session
                .blocking("discard trie logs", |_| trie_logs::discard(&mut draft).map(|()| draft))
                .await?;
        }
        Ok((draft, state))
    }

    /// What the draft would leave, and why it must not be written, if so.
    async fn weigh(
        &mut self,
        check: &BesuCheck,
        found: &Report,
        draft: &Draft,
        state: &MendedState,
    ) -> Result<(Report, Option<String>), Error> {
        let (files, spans) = (draft.files.clone(), draft.spans.clone());
        let (state, focus) = (state.left.clone(), check.focus.clone());
        let mut left = outcome::check_mended(self.session, files, spans, state, focus).await?;
        left.faults.files = 0;
        let withheld = self.judge(check, found, &mut left);
        Ok((left, withheld))
    }

    /// Takes from `left` what the new files will mend. Gives why they must not be written, if so.
    fn judge(&mut self, check: &BesuCheck, found: &Report, left: &mut Report) -> Option<String> {
        let has_bad_file = check.inspection.flaws.contains(&Flaw::MetadataFile);
        left.faults.metadata -= u64::from(has_bad_file);
        left.fault_lines.retain(|line| !line.starts_with(metadata::FILE));
        let has_nothing_left = left.is_complete();
        if let Some(start) = &mut left.start {
            start.hazards.retain(|hazard| !has_nothing_left && hazard.word != "unchecked_reads");
        }
        let losses = found.damage.iter().filter(|own| {
            !matches!(own.kind, DamageKind::BadManifest | DamageKind::LostRangeDeletions)
        });
        let mut lost = losses.filter_map(|damage| damage.lost.as_ref());
        if left.start.is_none() && found.damage.iter().any(|damage| damage.lost.is_some()) {
            return Some("lack keys, and nothing would show which".into());
        }
        if !self.discard.contains(&Discard::History)
            && lost.any(|lost| {
                check.files.archive_ranges().any(|own| lost.overlaps(&own.from, &own.to))
            })
        {
            self.options
                .discards
                .push("with --discard history, if queries of old states need not be right".into());
            return Some("answer queries of old states from an archive with gaps".into());
        }
        let is_start_lost = check.inspection.extent.is_ok_and(|extent| extent.is_start_lost);
        if is_start_lost && left.faults.blocks > 0 && !self.discard.contains(&Discard::History) {
            self.options
                .discards
                .push("with --discard history, if Besu can do without its first blocks".into());
            return Some("lack its first blocks, and look as if it had never had them".into());
        }
        found.loss_in(left).map(str::to_owned)
    }

    async fn propose(mut self, attempt: Attempt) -> Result<Proposal, Error> {
        let Attempt { check, found, draft, state, left, is_log_cut, withheld, folder } = attempt;
        let mut summary = Summary::unchanged(found.clone());
        self.options.tried.note_peers(&self.suppliers.peers);
        self.suppliers.peers.describe_in(&mut summary);
        if found.is_complete() || withheld.is_some() {
            let remedy_for = if left.is_complete() { found.clone() } else { left };
            outcome::leave(&mut summary, remedy_for, &self.options);
            (summary.left, summary.start) = (found.faults, found.start);
            summary.notes.extend(
                withheld.map(|loss| format!("A plan was withheld, since Besu would then {loss}.")),
            );
            return Ok(Proposal {
                summary,
                changes: None,
                read_back: Box::new(BesuReadBack::default()),
            });
        }
        outcome::leave(&mut summary, left, &self.options);
        let Draft { layer, written, steps, spans, .. } = draft;
        summary.written = FaultCounts { files: found.faults.files, ..written };
        (summary.step_lines, summary.is_log_cut) = (steps, is_log_cut);
        let has_bad_file = check.inspection.flaws.contains(&Flaw::MetadataFile);
        if has_bad_file {
            summary.written.metadata += 1;
            summary.step_lines.push(format!(
                "write {} for the format {}",
                metadata::FILE,
                check.inspection.format.name()
            ));
        }
        if found.damage.iter().any(|damage| damage.loses_values()) {
            summary.notes.push(
                "What is not checked may have lost keys too, which Besu runs without.".into(),
            );
        }
        let focus = check.focus.clone();
        let plan_files = move |_: &CancellationToken| {
            let Files { database, datadir } = &check.files;
            let mut changes =
                ChangeSet::of_database(Rewrite::plan(database, &layer, &found.damage)?);
            if has_bad_file {
                let (format, has_variables) =
                    (check.inspection.format, check.files.has(Family::Variables));
                changes.folders.push(Box::new(NewMetadata {
                    datadir: datadir.clone(),
                    format,
                    has_variables,
                }));
            }
            Ok(changes)
        };
        let changes = if summary.has_writes() {
            Some(self.session.blocking("plan files", plan_files).await?)
        } else {
            None
        };
        let read_back = BesuReadBack {
            spans,
            touched: state.touched,
            focus,
            options: self.options,
            _patch: Some(folder),
        };
        Ok(Proposal { summary, changes, read_back: Box::new(read_back) })
    }
}
