//! Changes to the ordered columns that wait for their values.

use std::collections::BTreeMap;

use crate::{Change, Database, Error, Record};

/// What the map spends on an entry besides its key and value.
const ENTRY_BYTES: usize = 128;

#[derive(Default)]
pub struct Records {
    latest: BTreeMap<(u8, Vec<u8>), Latest>,
    unsealed_bytes: usize,
}

struct Latest {
    /// None if the record was deleted.
    value: Option<Vec<u8>>,
    /// Whether the end of this lap commits it.
    is_sealed: bool,
}

impl Records {
    pub fn apply(&mut self, changes: Vec<Change>) {
        for (column, key, value) in changes {
            let fixed_bytes = ENTRY_BYTES + key.len();
            let size =
                |value: &Option<Vec<u8>>| fixed_bytes + value.as_ref().map_or(0, Vec::capacity);
            self.unsealed_bytes += size(&value);
            let old = self.latest.insert((column, key), Latest { value, is_sealed: false });
            self.unsealed_bytes -=
                old.filter(|old| !old.is_sealed).map_or(0, |old| size(&old.value));
        }
    }

    /// The memory taken by the changes since [`Self::seal`].
    pub fn unsealed_bytes(&self) -> usize {
        self.unsealed_bytes
    }

    /// The changes that bring the database up to this moment.
    pub fn seal(&mut self) -> Vec<Change> {
        self.unsealed_bytes = 0;
        let seal = |((column, key), latest): (&(u8, Vec<u8>), &mut Latest)| {
            latest.is_sealed = true;
            (*column, key.clone(), latest.value.clone())
        };
        self.latest.iter_mut().map(seal).collect()
    }

    /// For when the database has what [`Self::seal`] gave.
    pub fn forget_sealed(&mut self) {
        self.latest.retain(|_, latest| !latest.is_sealed);
    }

    /// As [`Database::scan`], with these changes on top.
    pub fn scan(
        &self,
        db: &Database,
        column: u8,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, Error> {
        let changes = self.latest.range((column, from.to_vec())..);
        let changes = changes.take_while(|((other, _), _)| *other == column);
        let puts =
            changes.filter_map(|((_, key), latest)| Some((key.clone(), latest.value.clone()?)));
        let mut found: BTreeMap<_, _> = puts.take(limit).collect();
        let mut from = from.to_vec();
        // Until `limit` records are known to lie before `from`.
        while found.range(..from.clone()).count() < limit && !is_exact(&found, &from, limit) {
            let stored = db.scan(column, &from, limit)?;
            let Some((last, _)) = stored.last() else { break };
            from = [last, &[0][..]].concat();
            let is_current = |(key, _): &Record| !self.latest.contains_key(&(column, key.clone()));
            found.extend(stored.into_iter().filter(is_current));
        }
        Ok(found.into_iter().take(limit).collect())
    }
}

/// Whether one record is wanted, and the very key is here. The database need not be read then.
fn is_exact(found: &BTreeMap<Vec<u8>, Vec<u8>>, from: &[u8], limit: usize) -> bool {
    limit == 1 && found.contains_key(from)
}
