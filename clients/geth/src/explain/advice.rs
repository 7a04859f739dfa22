//! For each cause: what is broken, what another start of geth does, and what to run.

use serde::Serialize;

use super::cause::Cause;
use super::command::Step;

const STOP_AND_RUN: &str = "Stop geth, and run this";
const TO_BE_SURE: &str = "To be sure, stop geth and run this";

/// What starting geth again does.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Restart {
    Worse,
    Useless,
    Harmless,
    Unknown,
}

pub struct Advice {
    pub title: &'static str,
    pub meaning: &'static str,
    pub restart: Restart,
    /// Leads to the command, or stands in its place.
    pub action: &'static str,
    pub step: Step,
}

pub fn on(cause: Option<Cause>) -> Advice {
    match cause {
        Some(Cause::InterruptedRepair) => Advice {
            title: "A `reknit repair` was interrupted",
            meaning: "It keeps geth out of the database until it has finished.",
            restart: Restart::Useless,
            action: "Leave LOCK as it is, and run the repair again",
            step: Step::Repair,
        },
        Some(Cause::EngineFiles) => Advice {
            title: "A file of the storage engine is damaged or lost",
            meaning: "A running engine deletes older copies of the data, which a repair could use, \
                      and LevelDB drops what it cannot read. Check the disk and the memory too.",
            restart: Restart::Worse,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::WrongAncient) => Advice {
            title: "geth does not find its old blocks in the ancient folder",
            meaning: "Most often --datadir.ancient is wrong or its disk is not mounted, and nothing \
                      is lost. Otherwise the freezer is damaged, and geth cuts every table to the \
                      shortest when it starts.",
            restart: Restart::Worse,
            action: "Find that folder, and run this",
            step: Step::CheckWithAncient,
        },
        Some(Cause::Freezer) => Advice {
            title: "The freezer, which holds the old blocks, is damaged",
            meaning: "When geth starts, it cuts every table to the shortest, which erases sound \
                      blocks. Its indexes are mended with no peer; lost blocks need --discover, --peer \
                      or --from.",
            restart: Restart::Worse,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::ErasedBodies) => Advice {
            title: "The oldest bodies and receipts are gone",
            meaning: "geth erases them as if pruned when it finds a table of the freezer empty. If \
                      you pruned them yourself, start geth with the matching --history.chain instead.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::RestorePruned,
        },
        Some(Cause::OtherGenesis) => Advice {
            title: "geth takes the database for another chain's",
            meaning: "Either its network flag or --datadir is wrong, or the chain's stored \
                      configuration is lost. A repair takes that from the genesis file or another \
                      node's files, named with --from.",
            restart: Restart::Useless,
            action: "If geth's flags are those that it last ran with, run this",
            step: Step::Repair,
        },
        Some(Cause::WaitsForSync) => Advice {
            title: "geth takes a snap sync to be running, and will not use its state",
            meaning: "If the state is whole, a repair clears that flag. If the repair says that the \
                      sync is unfinished, and geth still stops here, remove the state with `geth \
                      removedb`, keep the ancient chain, and sync again.",
            restart: Restart::Worse,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::Index) => Advice {
            title: "An index of logs or of state history is damaged",
            meaning: "geth may fail on old logs or states, or leave logs out with no error. A repair \
                      has geth build the index again, and needs no peer.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::Downloads) => Advice {
            title: "A header that the sync had downloaded is lost",
            meaning: "The sync cannot get past it. A repair has geth download the headers again.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::SideFile) => Advice {
            title: "geth's blob pool or its list of peers is damaged",
            meaning: "Neither holds chain data. A repair moves the file aside, and geth starts a \
                      new one.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::Secret) => Advice {
            title: "The JWT secret is malformed",
            meaning: "Its file must hold 32 bytes in hex. It is `jwtsecret` beside `chaindata`, \
                      unless --authrpc.jwtsecret names another.",
            restart: Restart::Useless,
            action: "Put your consensus client's secret in that file, then start geth",
            step: Step::Nothing,
        },
        Some(Cause::NotPruned) => Advice {
            title: "--history.chain asks for a pruned database, and this one has its old blocks",
            meaning: "That is so after `reknit repair --restore-pruned`, or if it was never pruned.",
            restart: Restart::Useless,
            action: "Drop --history.chain from geth's flags, then start geth",
            step: Step::Nothing,
        },
        Some(Cause::LeftoverPruning) => Advice {
            title: "An interrupted `geth snapshot prune-state` has left its file `statebloom.*.bf.gz`",
            meaning: "geth no longer has the state that the file is for, and runs without it. It \
                      repeats this line until the file is moved away.",
            restart: Restart::Harmless,
            action: TO_BE_SURE,
            step: Step::Check,
        },
        Some(Cause::LostBlock) => Advice {
            title: "A block's header, body, receipts or canonical hash is lost or altered",
            meaning: "geth sets its chain back, even to genesis, if it misses a block that it needs \
                      at start. Hashes and head pointers are mended with no peer; the rest needs \
                      --discover, --peer or --from.",
            restart: Restart::Worse,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::StateHistory) => Advice {
            title: "The state history is damaged, or ends before the state on disk",
            meaning: "A repair finds lost items in the data files or takes them from --from. Failing \
                      that, it needs --discard history to give up those before the gap. Until then, \
                      each start cuts the tables to the shortest.",
            restart: Restart::Worse,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::Journal) => Advice {
            title: "geth could not use its journal, which holds the newest states",
            meaning: "That is usual after a crash. geth goes back to the state on disk, drops the \
                      history after it and executes the blocks again, which is slow but needs no \
                      repair if it succeeds.",
            restart: Restart::Harmless,
            action: "If geth stops or does not catch up, stop it and run this",
            step: Step::Repair,
        },
        Some(Cause::TrieNode) => Advice {
            title: "A node of the state trie is lost or altered",
            meaning: "geth fails on any block or request that needs it. It can usually be rebuilt \
                      with no peer. During a first sync such lines are expected.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::Code) => Advice {
            title: "A contract's code is lost",
            meaning: "geth fails on any block that calls it. Any node of the chain has it: add \
                      --discover, --peer or --from if the repair finds no copy.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::HeadState) => Advice {
            title: "geth has no state for its head block",
            meaning: "It goes back to a block that has one. After a crash that is usually near, but \
                      it can be genesis, and geth then erases the frozen blocks above it. A repair \
                      says where geth will land, and if that is genesis it can take a state from \
                      --from or --peer. During a first sync \
                      such lines are expected.",
            restart: Restart::Worse,
            action: "Unless geth is importing blocks again, stop it and run this",
            step: Step::Repair,
        },
        Some(Cause::FlatState) => Advice {
            title: "The flat state, from which geth answers, differs from the trie",
            meaning: "geth may give wrong answers and reject good blocks. It is mended from the \
                      trie, with no peer.",
            restart: Restart::Useless,
            action: STOP_AND_RUN,
            step: Step::Repair,
        },
        Some(Cause::StaleFlatState) => Advice {
            title: "geth has no flat state that fits its head",
            meaning: "That is usual at a first start and after a crash. geth generates it from the \
                      trie, which takes hours on a large chain and stalls if the trie has a hole.",
            restart: Restart::Harmless,
            action: TO_BE_SURE,
            step: Step::CheckState,
        },
        Some(Cause::Truncation) => Advice {
            title: "geth cut back a table of the freezer",
            meaning: "After a crash that drops only what was half written. After damage it erases \
                      sound blocks.",
            restart: Restart::Worse,
            action: TO_BE_SURE,
            step: Step::CheckChain,
        },
        Some(Cause::DiskFault) => Advice {
            title: "The operating system could not read or write the disk",
            meaning: "The disk or its file system is failing, and files may be damaged. See dmesg.",
            restart: Restart::Worse,
            action: "Stop geth, get its files onto a sound disk, and run this",
            step: Step::Check,
        },
        Some(Cause::BadBlock) => Advice {
            title: "A block did not execute to the result in its header",
            meaning: "Lost code or a wrong flat entry does that. So do a geth that is too old for a \
                      fork, bad memory, and a block that is really invalid.",
            restart: Restart::Useless,
            action: "To tell which, stop geth and run this",
            step: Step::Check,
        },
        Some(Cause::DiskFull) => Advice {
            title: "The disk is full, or nearly",
            meaning: "That is the cause of this error, but a write that fails can leave damage.",
            restart: Restart::Worse,
            action: "Free space without deleting any file in chaindata, then run this",
            step: Step::Check,
        },
        Some(Cause::InUse) => Advice {
            title: "Another process has the database open",
            meaning: "It may be a geth that is still stopping, or a `reknit repair`.",
            restart: Restart::Useless,
            action: "Let that process end, then start geth. Don't delete LOCK",
            step: Step::Nothing,
        },
        Some(Cause::Refused) => Advice {
            title: "The operating system refused geth a file or memory",
            meaning: "The error is about the machine's settings, not about the data.",
            restart: Restart::Useless,
            action: "Correct the files' owner, the limit of open files or --cache, as the line \
                     says, then start geth",
            step: Step::Nothing,
        },
        Some(Cause::Settings) => Advice {
            title: "geth's flags or version do not fit this database",
            meaning: "It was written with another state scheme, engine or history mode, or by a newer \
                      geth.",
            restart: Restart::Useless,
            action: "Start geth with the version and the flags that it last ran with",
            step: Step::Nothing,
        },
        Some(Cause::AbsentState) => Advice {
            title: "geth does not have a state that was asked for",
            meaning: "For an old block that is by design: ask an archive node. For the latest block \
                      it is damage. The line does not say which block it was.",
            restart: Restart::Unknown,
            action: "If the latest block fails too, stop geth and run this",
            step: Step::CheckState,
        },
        Some(Cause::PrunedTail) => Advice {
            title: "The oldest bodies and receipts are pruned",
            meaning: "`geth prune-history` does that. So does geth itself, when it finds a table of \
                      the freezer empty.",
            restart: Restart::Harmless,
            action: "If you did not prune them, stop geth and run this",
            step: Step::RestorePruned,
        },
        Some(Cause::UncleanStop) => Advice {
            title: "geth started for the first time, or after an unclean stop",
            meaning: "It usually recovers by itself, and no line here shows that it failed to.",
            restart: Restart::Harmless,
            action: TO_BE_SURE,
            step: Step::Check,
        },
        Some(Cause::PrunedHistory) => Advice {
            title: "A request named history that this node has pruned",
            meaning: "If nobody pruned it on purpose, `reknit repair --restore-pruned` fetches the \
                      bodies and receipts again.",
            restart: Restart::Harmless,
            action: "Ask a node that keeps that history",
            step: Step::Nothing,
        },
        _ => Advice {
            title: "reknit knows no line of this as an error of geth's database",
            meaning: "That does not show that the database is sound. The log from geth's last \
                      start may say more.",
            restart: Restart::Unknown,
            action: TO_BE_SURE,
            step: Step::Check,
        },
    }
}
