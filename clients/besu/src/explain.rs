//! Knows the error lines of Besu, and those of RocksDB under any client.

use reknit_driver::{Cause, ErrorLines};

pub static ERROR_LINES: ErrorLines = ErrorLines {
    causes: &CAUSES,
    own_phrases: &[
        "besu",
        "Besu",
        "rocksdb",
        "RocksD",
        "Nethermind",
        "Bonsai",
        "orld state",
        "orld State",
        "Archive rolling",
        "Prior Value in Rolling",
    ],
    command: "reknit repair DIR",
    advice: "Stop the client, do not start it again, and run `reknit repair DIR`, where DIR is its data \
             directory.",
};

const CAUSES: [Cause; 5] = [
    Cause {
        name: "engine_files",
        kind: "files",
        signs: &[
            &["RocksD", "Exception", "checksum mismatch"],
            &["RocksD", "Exception", "Corruption"],
            &["RocksD", "Exception", "Bad table magic"],
            &["RocksD", "Exception", "size mismatch"],
            &["RocksD", "Exception", "ahead of WALs"],
            &["RocksD", "Exception", "Column family inconsistency"],
            &["RocksD", "Exception", "Input/output error"],
            &["RocksD", "Exception", "cyclic redundancy"],
            &["RocksD", "Exception", "No such file", ".sst"],
            &["RocksD", "Exception", "No such file", ".blob"],
            &["RocksD", "Exception", "No such file", "MANIFEST"],
            &["Corrupted DB detected"],
        ],
        meaning: "A file of RocksDB's is damaged or lost. If the client is Nethermind, its next start would \
                  drop whole tables.",
    },
    Cause {
        name: "own_notes",
        kind: "metadata",
        signs: &[
            &["Database exists but metadata file not found"],
            &["Blockchain is missing genesis block data"],
        ],
        meaning: "Besu has lost a record that it needs to start.",
    },
    Cause {
        name: "trie_node",
        kind: "nodes",
        signs: &[
            &["Unable to load trie node value"],
            &["identified a problem with its worldstate"],
            &["Invalid slot found for account"],
        ],
        meaning: "A node of Besu's state trie is lost or altered.",
    },
    Cause {
        name: "flat_state",
        kind: "flat",
        signs: &[&["World State Root does not match expected value"]],
        meaning: "Besu computed another state root than the block's. As a rule, its flat state is wrong. If \
                  the repair finds no damage, this Besu disagrees with the network: upgrade it.",
    },
    Cause {
        name: "trie_log",
        kind: "history",
        signs: &[
            &["world state", "is not available"],
            &["Prior Value in Rolling Change"],
            &["Archive rolling failed"],
            &["Missing trie log for block"],
        ],
        meaning: "Besu's state is of another block than its head, and its trie logs do not lead there.",
    },
];
