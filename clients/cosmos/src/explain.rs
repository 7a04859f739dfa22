//! Knows the error lines of the SDK, IAVL, CometBFT and their engines.

use reknit_driver::{Cause, ErrorLines};

pub static ERROR_LINES: ErrorLines = ErrorLines {
    causes: &CAUSES,
    own_phrases: &["module=", "Error initializing DB", "cometbft", "tendermint", "cosmos"],
    command: "reknit repair HOME",
    advice: "Stop the node, leave priv_validator_state.json as it is, and run `reknit repair HOME`, \
             where HOME is the node's home folder.",
};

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
