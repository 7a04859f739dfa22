//! Reads and changes the keys of a client's database.

use std::collections::BTreeMap;
use std::path::Path;

use reknit_exchange::{ChangeSet, Exchange};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_lsm::{Database, LayerWriter, Rewrite};

pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

pub fn under(folder: &Path, prefix: &[u8]) -> Entries {
    let (database, keys) = (Database::open(folder).unwrap(), KeyRange::under(prefix));
    let (mut cursor, mut entries) = (database.cursor(&keys.from, &keys.to), Entries::new());
    while let Some((key, value)) = cursor.next().unwrap() {
        entries.insert(key.to_vec(), value.to_vec());
    }
    entries
}

/// Leaves the engine's files sound. An empty value deletes its key.
pub fn write(folder: &Path, entries: impl Into<Entries>) {
    let (database, staging) = (Database::open(folder).unwrap(), tempfile::tempdir().unwrap());
    let mut patch = LayerWriter::new(&database, staging.path());
    for (key, value) in entries.into() {
        patch.put(&key, &value).unwrap();
    }
    let rewrite = Rewrite::plan(&database, patch.flush().unwrap(), &[]).unwrap();
    let changes = ChangeSet::of_database(rewrite);
    let mut exchange = Exchange::prepare(&changes, &CancellationToken::new()).unwrap();
    exchange.finish().unwrap();
    exchange.remove().unwrap();
}
