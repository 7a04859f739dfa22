//! Changes to the ordered columns that wait for their values.

use std::collections::BTreeMap;

use crate::database::{Change, Database, Record};
use crate::error::Error;

/// Bytes that the map uses for an entry, besides its key and value.
const ENTRY_BYTES: usize = 128;

/// The last value of each column and key. None if the record was deleted.
type Layer = BTreeMap<(u8, Vec<u8>), Option<Vec<u8>>>;

#[derive(Default)]
pub struct Records {
    /// The changes from before this flush cycle began. They are committed when it ends.
    sealed: Layer,
    /// The changes made since. They take precedence over the sealed ones.
    unsealed: Layer,
    unsealed_bytes: usize,
}

impl Records {
    pub fn apply(&mut self, changes: Vec<Change>) {
        for (column, key, value) in changes {
            let key_len = key.len();
            self.unsealed_bytes += size(key_len, &value);
            let old = self.unsealed.insert((column, key), value);
            self.unsealed_bytes -= old.map_or(0, |old| size(key_len, &old));
        }
    }

    /// The memory taken by the changes since [`Self::seal`].
    pub fn unsealed_bytes(&self) -> usize {
        self.unsealed_bytes
    }

    pub fn seal(&mut self) {
        self.sealed.append(&mut self.unsealed);
        self.unsealed_bytes = 0;
    }

    /// The changes that bring the database up to the last [`Self::seal`].
    pub fn sealed(&self) -> Vec<Change> {
        let changes = self.sealed.iter();
        changes.map(|((column, key), value)| (*column, key.clone(), value.clone())).collect()
    }

    /// The changes that bring the database up to date.
    pub fn all(&self) -> Vec<Change> {
        let sealed = self.sealed.iter().filter(|(key, _)| !self.unsealed.contains_key(key));
        let changes = sealed.chain(&self.unsealed);
        changes.map(|((column, key), value)| (*column, key.clone(), value.clone())).collect()
    }

    /// The approximate memory that all changes take.
    pub fn bytes(&self) -> usize {
        let sealed = self.sealed.iter().map(|((_, key), value)| size(key.len(), value));
        sealed.sum::<usize>() + self.unsealed_bytes
    }

    /// Drops the sealed changes, once the database has them.
    pub fn forget_sealed(&mut self) {
        self.sealed.clear();
    }

    /// As [`Database::scan`], with these changes on top.
    pub fn scan(
        &self,
        db: &Database,
        column: u8,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, Error> {
        let unsealed = puts(&self.unsealed, column, from);
        let sealed = puts(&self.sealed, column, from);
        let sealed = sealed.filter(|(key, _)| !has(&self.unsealed, column, key));
        let mut found: BTreeMap<_, _> = unsealed.take(limit).chain(sealed.take(limit)).collect();
        let mut from = from.to_vec();
        // Until `limit` records are known to lie before `from`.
        while found.range(..from.clone()).count() < limit && !is_exact(&found, &from, limit) {
            let stored = db.scan(column, &from, limit)?;
            let Some((last, _)) = stored.last() else { break };
            from = [last, &[0][..]].concat();
            let is_current = |(key, _): &Record| {
                !has(&self.unsealed, column, key) && !has(&self.sealed, column, key)
            };
            found.extend(stored.into_iter().filter(is_current));
        }
        Ok(found.into_iter().take(limit).collect())
    }
}

fn size(key_len: usize, value: &Option<Vec<u8>>) -> usize {
    ENTRY_BYTES + key_len + value.as_ref().map_or(0, Vec::capacity)
}

/// The records that `layer` writes to `column`, from the first key at or after `from`.
fn puts(layer: &Layer, column: u8, from: &[u8]) -> impl Iterator<Item = Record> {
    let changes = layer.range((column, from.to_vec())..);
    let changes = changes.take_while(move |((other, _), _)| *other == column);
    changes.filter_map(|((_, key), value)| Some((key.clone(), value.clone()?)))
}

fn has(layer: &Layer, column: u8, key: &[u8]) -> bool {
    layer.contains_key(&(column, key.to_vec()))
}

/// Whether one record is wanted, and the very key is here. The database need not be read then.
fn is_exact(found: &BTreeMap<Vec<u8>, Vec<u8>>, from: &[u8], limit: usize) -> bool {
    limit == 1 && found.contains_key(from)
}
