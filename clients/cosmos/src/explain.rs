//! Knows the error lines of the SDK, IAVL, CometBFT and their engines.

use reknit_driver::{Details, LogReader, LogVerdict, Recognition};
use reknit_supervise::text::{clipped, printable};
use serde_json::json;

const COMMAND: &str = "reknit repair HOME";
/// These show a log to be a Cosmos node's, when its error is one that geth's engine prints too.
const OWN_PHRASES: [&str; 5] =
    ["module=", "Error initializing DB", "cometbft", "tendermint", "cosmos"];

struct Cause {
    name: &'static str,
    /// A key of `faults`, or `head`.
    kind: &'static str,
    /// A line shows the cause if it has all the phrases of one of these.
    signs: &'static [&'static [&'static str]],
    meaning: &'static str,
}

/// A cause comes before those that it can bring about.
const CAUSES: [Cause; 7] = [
    Cause {
        name: "engine_files",
        kind: "files",
        signs: &[
            &["panic: leveldb"],
            &["panic: pebble"],
            &["Error initializing DB"],
            &["failed to initialize database", "missing"],
            &["failed to initialize database", "corrupt"],
            &["CONSENSUS FAILURE", ".db/", "no such file"],
            &["module=", "leveldb", "corrupt"],
            &["module=", "pebble", "checksum mismatch"],
        ],
        meaning: "A file of one of the node's databases is damaged or lost.",
    },
    Cause {
        name: "tree_node",
        kind: "nodes",
        signs: &[&["Value missing for", "nodeKey"], &["error reading Node. bytes"]],
        meaning: "A node of a store's tree is lost or altered. A node that runs on computes a wrong app hash.",
    },
    Cause {
        name: "store_version",
        kind: "head",
        signs: &[
            &["panic: version does not exist"],
            &["failed to load", "version does not exist"],
            &["was already saved to different hash"],
            &["wanted to load target", "only found up to"],
            &["mismatch root store's version"],
            &["no commit info found"],
        ],
        meaning: "The app's stores are not all at the version that it has recorded.",
    },
    Cause {
        name: "heights",
        kind: "head",
        signs: &[
            &["app block height", "is higher than core"],
            &["app block height", "below block store base"],
            &["could not find results for height"],
            &["StateBlockHeight", "StoreBlockHeight"],
            &["last stored abci responses was at height"],
        ],
        meaning: "The app, the blocks and the consensus state are at heights from which CometBFT cannot start.",
    },
    Cause {
        name: "block_records",
        kind: "blocks",
        signs: &[&["failed to reconstruct last", "commit"], &["Error reading block", "panic"]],
        meaning: "A block or its commit is lost or altered.",
    },
    Cause {
        name: "consensus_records",
        kind: "metadata",
        signs: &[
            &["LoadState: Data has been corrupted"],
            &["could not find validator set for height"],
            &["couldn't find validators at height"],
        ],
        meaning: "The consensus state or one of its records is lost or altered.",
    },
    Cause {
        name: "app_hash",
        kind: "flat",
        signs: &[
            &["wrong Block.Header.AppHash"],
            &["wrong Block.Header.LastResultsHash"],
            &["AppHash does not match"],
        ],
        meaning: "The node computed another result than the network. Either its tree or fast index is \
                  damaged, or it ran the wrong binary. If the repair finds no damage, install the right \
                  binary and add --to-height with the last height that the node executed rightly.",
    },
];

#[derive(Default)]
pub struct CosmosLogReader {
    lines_read: u64,
    has_own_line: bool,
    /// For each cause, the number and the text of the first line that shows it.
    symptoms: [Option<(u64, String)>; CAUSES.len()],
}

impl LogReader for CosmosLogReader {
    fn read_line(&mut self, line: &str) {
        let shows = |sign: &&[&str]| sign.iter().all(|phrase| line.contains(phrase));
        for (cause, symptom) in CAUSES.iter().zip(&mut self.symptoms) {
            if symptom.is_none() && cause.signs.iter().any(shows) {
                *symptom = Some((self.lines_read + 1, printable(clipped(line.trim()).chars())));
            }
        }
        self.has_own_line |= OWN_PHRASES.iter().any(|phrase| line.contains(phrase));
        self.lines_read += u64::from(line.ends_with('\n'));
    }

    fn finish(self: Box<Self>) -> LogVerdict {
        let shown = CAUSES.iter().zip(&self.symptoms);
        let shown: Vec<_> =
            shown.filter_map(|(cause, symptom)| Some((cause, symptom.as_ref()?))).collect();
        let Some((cause, (line, excerpt))) = shown.first() else {
            let text =
                "This shows no error that reknit knows. Run `reknit check` on the node's folder."
                    .into();
            let details = Details::new(json!({"kind": "unknown"}));
            return LogVerdict { recognition: Recognition::Nothing, text, details };
        };
        let symptoms = shown.iter().map(|(cause, (line, excerpt))| {
            json!({"cause": cause.name, "line": line, "excerpt": excerpt, "is_past": false})
        });
        let details = Details::new(json!({
            "kind": cause.kind,
            "cause": cause.name,
            "meaning": cause.meaning,
            "command": COMMAND,
            "symptoms": symptoms.collect::<Vec<_>>(),
        }));
        let text = format!(
            "Line {line}: {excerpt}\n{}\nStop the node, leave priv_validator_state.json as it is, and run \
             `{COMMAND}`, where HOME is the node's home folder.",
            cause.meaning
        );
        let recognition =
            if self.has_own_line { Recognition::OwnCause } else { Recognition::Cause };
        LogVerdict { recognition, text, details }
    }
}
