//! A spool with short flush cycles, commits for it, and a model of what they leave.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::database::{Change, Column, Database, Record};
use crate::datadir::DataDir;
use crate::spool::Spooled;
use crate::spool::pace::Limits;

pub const COLUMNS: [Column; 3] = [Column::Hashed, Column::Hashed, Column::Ordered];
pub const ORDERED: u8 = 2;

pub fn open(datadir: &DataDir) -> Spooled {
    let limits = Limits {
        unspooled_values: 30,
        flush_bytes: 100 << 10,
        cycle_values: 700,
        cycle_record_bytes: 1 << 20,
        cycle_log_bytes: 1 << 30,
        cycle_time: Duration::MAX,
    };
    Spooled::with_limits(Database::open(datadir, "part", &COLUMNS).unwrap(), 0, limits).unwrap()
}

pub fn key(number: u64) -> Vec<u8> {
    number.to_be_bytes().repeat(4)
}

/// Ten values, one of them written before; a record that counts commits; and others that come and go.
pub fn changes(commit: u64) -> Vec<Change> {
    let numbers = (commit * 9..commit * 9 + 9).chain([commit * 4]);
    let value = |number: u64| Some(format!("{number} {commit}").repeat(300).into_bytes());
    let mut changes: Vec<_> = numbers.map(|number| (0, key(number), value(number))).collect();
    changes.push((1, key(commit), Some(vec![1])));
    changes.push((ORDERED, b"commits".to_vec(), Some(commit.to_be_bytes().to_vec())));
    changes.push((ORDERED, vec![(commit * 7 % 23) as u8], Some(key(commit))));
    changes.push((ORDERED, vec![(commit * 5 % 23) as u8], None));
    changes
}

#[derive(Default)]
pub struct Model(BTreeMap<(u8, Vec<u8>), Vec<u8>>);

impl Model {
    pub fn after(commits: u64) -> Self {
        let mut model = Self::default();
        (0..commits).for_each(|commit| model.apply(changes(commit)));
        model
    }

    pub fn apply(&mut self, changes: Vec<Change>) {
        for (column, key, value) in changes {
            match value {
                Some(value) => self.0.insert((column, key), value),
                None => self.0.remove(&(column, key)),
            };
        }
    }

    pub fn scan(&self, from: &[u8], limit: usize) -> Vec<Record> {
        let records = self.0.range((ORDERED, from.to_vec())..).take(limit);
        records.map(|((_, key), value)| (key.clone(), value.clone())).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = (u8, &[u8], &Vec<u8>)> {
        let values = self.0.range(..(ORDERED, Vec::new()));
        values.map(|((column, key), value)| (*column, &key[..], value))
    }
}

impl Spooled {
    /// Lets go of the database, and flushes nothing.
    pub(super) fn abandon(mut self) {
        self.db = None;
    }
}
