//! The last line of a check or a repair: one instruction, which must be true whatever else was found.

use std::fmt;

use indicatif::HumanCount;
use reknit_chain::Part;
use reknit_lsm::{DamageKind, Engine};
use serde::Serialize;

use crate::chain::ChainFault;
use crate::counts::Unchecked;
use crate::note::LostKeys;
use crate::repair::{Discard, Summary};
use crate::report::Report;
use crate::start::Start;
use crate::surroundings::SideFileKind;

const FROM: &str = "--from DIR (a backup or another node's files, of any age)";
const ANY_PEER: &str = "--discover, which finds peers, or --peer ENODE (any node of this chain)";

/// What the operator should do next. Its `Display` is the sentence that the command prints.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NextStep {
    /// The kind of step.
    pub action: Action,
    /// Whether the client can be started now, without failing or losing anything by that.
    pub may_start: bool,
    text: String,
}

/// The kinds of [`NextStep`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Action {
    /// Start the client.
    Start,
    /// Check or repair the half that was left out.
    CheckAll,
    /// Run a repair.
    Repair,
    /// Agree to the plan.
    Confirm,
    /// Repair again with another source, or with leave to give something up.
    AddSource,
    /// Replace the secret that geth shares with its consensus client.
    ReplaceSecret,
    /// Move the files to a sound disk, and repair them there.
    MoveToSoundDisk,
    /// No repair helps: restore a backup, or sync again.
    Restore,
}

impl fmt::Display for NextStep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn step(action: Action, text: impl Into<String>) -> NextStep {
    NextStep { action, may_start: action == Action::Start, text: text.into() }
}

fn blocks(count: u64) -> String {
    format!("{} block{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

impl Report {
    /// The client's name, as a sentence has it.
    pub fn client_name(&self) -> &'static str {
        match self.client {
            "bsc" => "BSC",
            "nitro" => "Nitro",
            "fukuii" => "Fukuii",
            other => other,
        }
    }

    /// What to do after this check.
    pub fn next_step(&self) -> NextStep {
        let client = self.client_name();
        if let Some(restore) = self.beyond_repair() {
            return restore;
        }
        if !self.is_complete() {
            let text = format!(
                "Keep {client} stopped, and run `reknit repair` with the same folder and flags. It shows \
                 what it can mend, and asks before it writes."
            );
            return step(Action::Repair, text);
        }
        if self.is_half() {
            return step(
                Action::CheckAll,
                format!("This half is sound. Check without --only before you start {client}."),
            );
        }
        let mut text = format!("Nothing is damaged. {}", start(client, self.start.as_ref()));
        if self.start.as_ref().is_some_and(|start| start.erases() > 0) {
            text += " If no other node has those, first run `reknit repair --yes`, which saves them in a file.";
        }
        step(Action::Start, text)
    }

    fn is_half(&self) -> bool {
        let is_left_out = |what| self.not_checked.contains(&what);
        self.start.is_some()
            && (is_left_out(Unchecked::State) && self.no_state.is_none()
                || is_left_out(Unchecked::Blocks))
    }

    fn beyond_repair(&self) -> Option<NextStep> {
        let client = self.client_name();
        if self.engine == Engine::RocksDb {
            let has_sound_tables =
                self.damage.iter().all(|damage| damage.kind == DamageKind::BadLog);
            let text = "reknit cannot mend these files of RocksDB's, and Fukuii will stop at them. Test the \
                        disk and the RAM, then restore a backup or sync again.";
            return (!has_sound_tables || self.root.is_none()).then(|| step(Action::Restore, text));
        }
        let has_lost_keys = self.damage.iter().any(|damage| damage.lost.is_some());
        (self.start.is_none() && has_lost_keys).then(|| {
            let text = format!(
                "Keys are lost, and reknit cannot tell what this database should hold, so it leaves the \
                 files as they are. Restore a backup, or let {client} sync again in an empty folder."
            );
            step(Action::Restore, text)
        })
    }
}

fn start(client: &str, start: Option<&Start>) -> String {
    let Some(start) = start else { return format!("Start {client}.") };
    let block = HumanCount(start.block);
    match (start.rewind, start.erases()) {
        (0, 0) => format!("Start {client}: it will go on from block {block}."),
        (rewind, 0) => format!(
            "Start {client}: it will go back {} to block {block}, and execute them again.",
            blocks(rewind)
        ),
        (_, erases) => format!(
            "Start {client}: as after any crash, it will go back to block {block}, erase the {} after it, and fetch them again.",
            blocks(erases)
        ),
    }
}

impl Summary {
    /// What to do after this repair, once its plan is applied or discarded.
    pub fn next_step(&self) -> NextStep {
        let client = self.found.client_name();
        if self.has_writes() && self.kept.is_none() {
            return step(
                Action::Confirm,
                "Nothing was written. To carry this out, run it again with --yes.",
            );
        }
        if self.is_complete() {
            return self.all_is_well();
        }
        if let Some(restore) = self.found.beyond_repair() {
            return restore;
        }
        if self.left.files > 0 && self.kept.is_some() {
            let folder = &self.found.database;
            return step(
                Action::MoveToSoundDisk,
                format!(
                    "The disk is still damaging files. Copy the data directory of {folder:?} to a sound one, and run this there."
                ),
            );
        }
        if self.found.is_half() {
            return step(
                Action::CheckAll,
                format!("Keep {client} stopped, and run this again without --only."),
            );
        }
        let secret = self.left_side_files.iter().find(|file| file.kind == SideFileKind::Secret);
        if let Some(secret) =
            secret.filter(|_| self.left.by_kind().map(|(_, count)| count).sum::<u64>() == 1)
        {
            let text = format!(
                "Put your consensus client's JWT secret in {:?}, or delete that file and give the \
                 consensus client the one that {client} then writes. Then start {client}.",
                secret.path
            );
            return step(Action::ReplaceSecret, text);
        }

        let (action, remedy) = self.remedy();
        if let Some(harm) = self.withheld {
            return step(
                action,
                format!(
                    "Nothing was written, since the repair would {harm}. Keep {client} stopped. {remedy}"
                ),
            );
        }
        match self.lacks_only() {
            Some(lack) => NextStep {
                may_start: true,
                ..step(action, format!("{client} can start, but {lack}. {remedy}"))
            },
            None => {
                step(action, format!("What is left is needed, so keep {client} stopped. {remedy}"))
            }
        }
    }

    fn all_is_well(&self) -> NextStep {
        let client = self.found.client_name();
        let verdict = match (&self.kept, self.found.faults.files) {
            (None, _) => "Nothing needs a repair.",
            (Some(_), 0) => "All is mended.",
            (Some(_), _) => "All is mended, but test the disk and the RAM.",
        };
        if self.found.is_half() {
            return step(
                Action::CheckAll,
                format!("This half is sound. Check without --only before you start {client}."),
            );
        }
        let mut text = verdict.to_owned();
        if self.is_unpruned {
            text += &format!(
                " Drop --history.chain if {client} runs with it, since it now has all blocks and would refuse to start."
            );
        }
        text += &format!(" {}", start(client, self.start.as_ref()));
        if self.start.as_ref().is_some_and(|start| start.erases() > 0) {
            text += &match &self.saved_blocks {
                Some(file) => format!(" They are saved in {file:?}, which `geth import` takes."),
                None if self.saves_blocks => " If no other node has those, first run this with --yes, which saves them in a file.".into(),
                None => " If no other node has those, first run this with --yes and a --datadir of reknit's own, to save them there.".into(),
            };
        }
        step(Action::Start, text)
    }

    /// What a client that can start will lack. None if it must not be started.
    fn lacks_only(&self) -> Option<&'static str> {
        let start = self.start.as_ref().filter(|start| start.hazards.is_empty())?;
        let is_doubted = self
            .lost
            .iter()
            .any(|kind| matches!(kind, LostKeys::Head | LostKeys::Blocks | LostKeys::State));
        if self.is_start_state_damaged || is_doubted {
            return None;
        }
        // geth reads the genesis, and the blocks from its state on, and it freezes no block with a gap.
        let unneeded = 1..self.found.chain.as_ref()?.frozen.min(start.block);
        let mut lack = "cannot serve the old blocks that were to be restored";
        if self.harmless > 0 {
            lack = "a crash or a reorg would need the state that is left damaged";
        }
        for fault in &self.left_chain {
            lack = match *fault {
                ChainFault::Blocks {
                    part: Part::Body | Part::Receipts | Part::Blobs | Part::BorReceipts,
                    first,
                    last,
                } if unneeded.contains(&first) && unneeded.contains(&last) => {
                    "cannot serve the old blocks that are left"
                }
                ChainFault::ErasedBodies { .. } => "cannot serve the blocks that it has erased",
                ChainFault::History { .. } | ChainFault::StateIds { .. } if !start.rolls_back => {
                    "cannot roll back past the lost history, or serve the states before it"
                }
                ChainFault::OldStates { last, .. } if last < start.block => {
                    "cannot use the older states that are left, which a reorg may need"
                }
                _ => return None,
            };
        }
        Some(lack)
    }

    /// Names a source that has not been tried. Only after all of them is a resync the answer.
    fn remedy(&self) -> (Action, String) {
        let has = |is_kind: fn(&ChainFault) -> bool| self.left_chain.iter().any(is_kind);
        let source = if !self.left_findings.is_empty()
            || has(|own| matches!(own, ChainFault::OldStates { .. } | ChainFault::FlatBase))
        {
            self.state_source()
        } else if self.unrestored > 0
            || has(|own| {
                matches!(
                    own,
                    ChainFault::Blocks { .. }
                        | ChainFault::ErasedBodies { .. }
                        | ChainFault::Table { .. }
                )
            })
        {
            Some(self.block_source())
        } else if has(|own| matches!(own, ChainFault::Config { .. } | ChainFault::GenesisState)) {
            Some("with --from and the chain's genesis file, or another node's files".into())
        } else if has(|own| {
            matches!(own, ChainFault::History { .. } | ChainFault::HistoryGap { .. })
        }) {
            Some("with --from a backup or another node that has that history".into())
        } else if has(|own| matches!(own, ChainFault::HeadState)) {
            Some(self.with_peers("with a --peer that has a recent state of this chain, or --from a copy that has one"))
        } else if self.tried.folders {
            None
        } else {
            Some(format!("with {FROM}"))
        };

        let mut ways = Vec::from_iter(source);
        if !self.needs_discard.is_empty() {
            let flags: Vec<String> = self
                .needs_discard
                .iter()
                .map(|kind| format!("--discard {}", kind.name()))
                .collect();
            let costs: Vec<String> = self.needs_discard.iter().map(Discard::to_string).collect();
            ways.push(format!("with {}, which {}", flags.join(" "), costs.join(", and ")));
        }
        if let Some(ChainFault::ErasedBodies { before }) =
            self.left_chain.iter().find(|own| matches!(own, ChainFault::ErasedBodies { .. }))
        {
            ways.push(format!(
                "with --pruned-before {before}, to do without them, and without --history.chain"
            ));
        }
        if ways.is_empty() {
            let text = "No source has it: unless you have another copy or an archive peer, resync.";
            return (Action::Restore, text.into());
        }
        (Action::AddSource, format!("Run this again {}.", ways.join("; or ")))
    }

    fn state_source(&self) -> Option<String> {
        let tried = self.tried;
        Some(match (tried.folders, tried.peers) {
            (false, false) => format!("with {ANY_PEER}, or with {FROM}"),
            (true, false) => format!("also with {ANY_PEER}"),
            _ if !self.has_useful_peer => self.other_peers(),
            _ if self.left.nodes > 0 && !tried.newer_root => {
                "with --discover, or with --follow URL, which names a state that peers still serve"
                    .into()
            }
            (false, true) => format!("with {FROM}, or with an archive node as the --peer"),
            (true, true) => return None,
        })
    }

    fn block_source(&self) -> String {
        if !self.tried.ethereum_peers && self.tried.folders {
            return format!("also with {ANY_PEER}, or with --from a copy that has those blocks");
        }
        if !self.tried.ethereum_peers {
            return format!("with {ANY_PEER}, or with {FROM}");
        }
        self.with_peers(&format!("with another --peer, which has not pruned them, or with {FROM}"))
    }

    /// `otherwise` is for when the peers were not what failed.
    fn with_peers(&self, otherwise: &str) -> String {
        if self.tried.peers && !self.has_useful_peer {
            self.other_peers()
        } else {
            otherwise.into()
        }
    }

    fn other_peers(&self) -> String {
        if self.discovery.is_some() {
            return "with a --bootnode of this chain that answers over UDP, or a longer --give-up-after if \
                    peers were full, or a --peer that admits you"
                .into();
        }
        "with a --peer that answers and is on this chain: check its address and its key; or with --discover".into()
    }
}
