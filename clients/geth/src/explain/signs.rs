//! The words of geth since v1.10, of its forks and of its engines, and what each shows.
//!
//! A sign is one phrase, or several joined by ` & ` that must all be in a record, in any order.
//! Phrases are compared as [`squeeze`](super::text::squeeze) leaves them.

use super::cause::Cause;

/// Failures that explain whatever else their record says, and damage that nothing explains away.
pub const DECISIVE: &[(Cause, &[&str])] = &[
    (Cause::InterruptedRepair, &["LOCK: is a directory"]),
    // The only LevelDB that the protocol stack opens is the list of peers.
    (Cause::SideFile, &["Error starting protocol stack & leveldb"]),
    (
        Cause::EngineFiles,
        &[
            "checksum mismatch",
            "bit flip found",
            "pebble: & corrupt",
            "pebble/ & corrupt",
            "leveldb: & corrupt",
            "leveldb/ & corrupt",
            "leveldb: internal key & invalid",
            "pebble/table: invalid",
            "pebble/record: invalid",
            "pebble/record: zeroed",
            "pebble: invalid batch",
            "pebble: malformed",
            "pebble: error when replaying WAL",
            "pebble: & out of order",
            "pebble: internal error",
            "unknown to the objstorage provider",
            "object size mismatch",
            "file size mismatch & MANIFEST",
            "file missing [file=",
            "database entry point either missing or corrupted",
            ".sst: no such file",
            ".ldb: no such file",
            "MANIFEST- & no such file",
            "MANIFEST- & file does not exist",
        ],
    ),
    (
        Cause::DiskFault,
        &["input/output error", "structure needs cleaning", "read-only file system"],
    ),
    (
        Cause::DiskFull,
        &[
            "no space left on device",
            "disk quota exceeded",
            "not enough space on the disk",
            "Low disk space. Gracefully",
            "Disk space is running low",
        ],
    ),
    (
        Cause::InUse,
        &[
            "datadir already used",
            "resource temporarily unavailable & database",
            "resource temporarily unavailable & Fatal:",
            "lock held by current process",
            "Fatal: & locking failed",
        ],
    ),
    (
        Cause::Refused,
        &[
            "too many open files",
            "permission denied & Fatal:",
            "permission denied & chaindata",
            "permission denied & ancient",
            "cannot allocate memory",
            "runtime: out of memory",
        ],
    ),
];

/// The first that fits a record is its meaning, so the narrow come before the wide.
pub const ORDINARY: &[(Cause, &[&str])] = &[
    (
        Cause::WrongAncient,
        &[
            "ancient chain segments already extracted",
            "failed to retrieve genesis from ancient",
            "genesis mismatch: & (ancients)",
        ],
    ),
    (Cause::OtherGenesis, &["database contains incompatible genesis"]),
    (
        Cause::WaitsForSync,
        &["Failed to rollback state & waiting for sync", "Fatal: & waiting for sync"],
    ),
    (
        Cause::SideFile,
        &[
            "missing magic & .bag",
            "wrong version: & .bag",
            "wrong slotsize & .bag",
            "content truncated & .bag",
            "Fatal: & blobpool/",
        ],
    ),
    (Cause::Secret, &["invalid JWT secret"]),
    (Cause::NotPruned, &["history pruning required"]),
    (Cause::LeftoverPruning, &["non-existent target state"]),
    (Cause::Downloads, &["missing beacon header"]),
    // Before the freezer's: an older geth says this of a newer one's meta file.
    (Cause::Settings, &["too many elements for rawdb.freezerTableMeta"]),
    (
        Cause::Index,
        &[
            "history indexing is out of order",
            "history unindexing is out of order",
            "index block id is out of order",
            "index block range is out of order",
            "failed to process log index epoch",
            "Could not get last block of epoch",
            "Could not get last block of previous epoch",
            "failed to retrieve last block of map",
            "failed to retrieve log value pointer",
            "Error initializing log index database",
            "Log index & failed, reverting to unindexed mode",
        ],
    ),
    (
        Cause::StateHistory,
        &[
            "gap between state [#",
            "Failed to truncate extra state histories",
            "Failed to truncate extra histories",
            "Failed to repair history",
            "Failed to repair state history",
            "Failed to open state history freezer",
            "Failed to open trienode history freezer",
            "Failed to retrieve head of state history",
            "Failed to retrieve head of history",
            "Failed to reset state histories",
            "Failed to reset history",
            "Failed to read history for indexing",
            "history head truncation out of range",
            "history tail truncation out of range",
            "state history is corrupted",
            "trienode history is corrupted",
            "corrupted state history meta",
            "invalid state history meta",
            "state history not found",
            "unexpected state history",
            "incomplete state history",
            "Failed to rollback state",
            "failed to revert state",
        ],
    ),
    (
        Cause::Freezer,
        &[
            "in the chain between ancients",
            "freezer table(path: & is corrupted",
            "freezer table & differing",
            "non-prunable freezer table",
            "index file(path:",
            "index file is corrupted",
            "Corrupted index file detected",
            "Corrupted index item detected",
            "Truncated index file",
            "Truncating dangling indexes",
            "Invalid flushOffset",
            "invalid index, tail-file",
            "missing data file",
            ".cidx: no such file",
            ".ridx: no such file",
            ".cdat: no such file",
            ".rdat: no such file",
            ".meta: no such file",
            "Fatal: & failed to decode metadata",
            "the append operation is out-order",
            "Failed to init database from freezer",
            "Failed to read headers from freezer",
            "Incomplete read of headers from freezer",
            "Freezer table roll-back failed",
            "Failed to truncate ancient data",
            "headers are gapped with the ancient store",
            "truncation below tail",
            "truncation above head",
        ],
    ),
    (
        Cause::ErasedBodies,
        &[
            "Chain history database is pruned to unknown block",
            "Chain history database is pruned with unknown configuration",
            "unexpected database tail",
            "database pruned beyond requested history",
        ],
    ),
    (
        Cause::LostBlock,
        &[
            "can't freeze",
            "Error in block freeze operation",
            "block body not found",
            "header found, but block body is missing",
            "failed to get logs for block",
            "missing head header",
            "Failed to decode block body",
            "block with missing/corrupt body",
            "Missing body but have receipt",
            "Invalid block body RLP",
            "Invalid block header RLP",
            "Invalid block total difficulty RLP",
            "Invalid receipt array RLP",
            "Failed to derive block receipts fields",
            "transaction and receipt count mismatch",
            "receipts length mismatch",
            "Transaction referenced missing",
            "Head block missing, resetting chain",
            "Head header missing, resetting chain",
            "Empty database, resetting chain",
            "Failed to load head block",
            "Current block not found in database",
            "Current full block unavailable",
            "Current full block number unavailable",
            "Number of head block is missing",
            "missing block number for head header hash",
            "could not read header number",
            "current block missing: #",
            "Gap in the chain, rewinding to genesis",
            "Missing block in the middle",
            "genesis block missing from db",
            "genesis not found in chain",
            "export failed on #",
            "snappy: corrupt input",
        ],
    ),
    // geth also says these at its first start.
    (
        Cause::UncleanStop,
        &[
            "Failed to load journal & journal not found",
            "Unclean shutdown detected",
            "Head block is not reachable",
            "State snapshot is not consistent & state=000000..000000",
            "State snapshot is not consistent & state=0x0000000000000000",
            "State snapshot is not consistent & state:0x0000000000000000",
        ],
    ),
    (Cause::Journal, &["Failed to load journal, discard it", "unmatched journal"]),
    // The state moved on while a request was reading it.
    (Cause::AbsentState, &["layer stale", "snapshot stale"]),
    (
        Cause::TrieNode,
        &[
            "Unexpected trie node",
            "unexpected node: (",
            "unexpected node, loc:",
            "missing trie node & (owner",
            "missing trie node & (path 0",
            "Missing trie node(account)",
            "Missing trie node(storage)",
            "Invalid trie node(account)",
            "Invalid trie node(storage)",
            "Failed to open storage trie",
            "can't create storage trie",
            "Failed to traverse state trie",
            "Failed to traverse storage trie",
            "State snapshotter failed to iterate trie",
            "decode error: & (decode path:",
            "Failed to prefetch & invalid number of list elements",
        ],
    ),
    (
        Cause::Code,
        &[
            "code is not found",
            "can't load code hash",
            "can't load code size",
            "Code is missing",
            "failed to read contract code",
        ],
    ),
    (
        Cause::HeadState,
        &[
            "Head state missing",
            "Block state missing, rewinding further",
            "Chain is stateless",
            "Genesis state is missing, wait state sync",
        ],
    ),
    (
        Cause::FlatState,
        &[
            "Dangling storage - missing account",
            "dangling snapshot storage account",
            "state root hash mismatch: got",
            "invalid subroot(path",
            "Invalid account encountered during snapshot creation",
            "Failed to verify state",
            "Snapshot generator went backwards",
        ],
    ),
    (
        Cause::StaleFlatState,
        &[
            "Failed to load snapshot",
            "head doesn't match snapshot",
            "missing or corrupted snapshot",
            "State snapshot is not consistent",
            "Snapshot is not continuous with chain",
            "Failed to journal state snapshot",
            "Failed to update snapshot tree",
            "Failed to cap snapshot tree",
            "Failed to open snapshot tree",
            "Failed to load new-format journal",
            "mismatched disk and diff layers",
            "failed to decode snapshot generator",
            "snapshot [0x & ] missing",
            "] snapshot missing",
        ],
    ),
    (
        Cause::Truncation,
        &[
            "Truncating freezer table",
            "Truncating dangling head",
            "Truncating freezer items after flushOffset",
            "Rewinding freezer flushOffset",
            "Truncating ancient chain",
        ],
    ),
    (
        Cause::BadBlock,
        &[
            "BAD BLOCK",
            "invalid merkle root",
            "invalid gas used (remote",
            "invalid receipt root hash",
            "invalid bloom (remote",
        ],
    ),
    (
        Cause::Settings,
        &[
            "incompatible state scheme",
            "db.engine choice was",
            "database version is v & only supports",
            "mismatching & in database (have",
            "history pruning requested",
        ],
    ),
    (
        Cause::PrunedHistory,
        &["pruned history unavailable", "historical state has been pruned, first"],
    ),
    (Cause::PrunedTail, &["Chain history database is pruned"]),
    (
        Cause::AbsentState,
        &[
            "missing trie node",
            "state & is not available",
            "historical state not available",
            "required historical state unavailable",
            "triedb layer [ & ] missing",
            "triedb parent [ & layer missing",
        ],
    ),
];

/// The state history is a freezer too, and fails in the same words as the chain's.
pub const IN_STATE_FREEZER: &[&str] = &[
    "history.meta",
    "account.index",
    "account.data",
    "storage.index",
    "storage.data",
    "trienode.header",
    "trienode.key",
    "trienode.value",
];

/// geth itself needed a state that it could not open, which it does only for its head.
pub const OWN_FAILURE: &[&str] = &[
    "ERROR[",
    "CRIT [",
    "Fatal:",
    "lvl=error",
    "lvl=eror",
    "lvl=crit",
    "lvl:error",
    "lvl:eror",
    "lvl:crit",
    "Failed to create sealing context",
    "Failed to reset txpool state",
    "Failed to reset blobpool state",
];

/// Someone asked for the state, and may have named any block.
pub const REQUESTED: &[&str] = &["Served ", "jsonrpc", "-32000", "Failed to open trie"];

/// geth executed a block.
pub const IMPORTED: &[&str] =
    &["Imported new chain segment", "Imported new potential chain segment"];

/// The record names the database's folder.
pub const OPENS_ENGINE: &[&str] = &["Allocated cache and file handles"];

/// The record names a freezer's folder.
pub const OPENS_FREEZER: &[&str] = &["Opened ancient database", "Found legacy ancient chain"];
