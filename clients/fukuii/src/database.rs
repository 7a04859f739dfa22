//! Fukuii's column families.

use std::path::Path;

use reknit_driver::{Damage, Disk, Error};
use reknit_kv::KeyRange;
use reknit_lsm::{Layer, Replay};

pub const NODES: &str = "n";
pub const CODE: &str = "c";
pub const APP_STATE: &str = "s";
pub const HEADERS: &str = "h";
pub const HEIGHTS: &str = "i";
/// Every version has these.
pub const REQUIRED: [&str; 4] = [NODES, CODE, APP_STATE, HEADERS];

#[derive(Clone)]
pub struct Database(pub reknit_lsm::Database);

impl Database {
    pub fn open(disk: &Disk, folder: &Path) -> Result<Self, Error> {
        Ok(Self(reknit_lsm::Database::open_with(disk, folder, Replay::AsTheEngine)?))
    }

    pub fn with(&self, layer: &Layer) -> Self {
        Self(self.0.with(layer))
    }

    pub fn has(&self, family: &str) -> bool {
        self.0.families().prefix(family.as_bytes()).is_some()
    }

    pub fn key(&self, family: &str, key: &[u8]) -> Vec<u8> {
        [&[self.0.families().prefix_or_unused(family.as_bytes())], key].concat()
    }

    pub fn range(&self, family: &str, keys: &KeyRange) -> KeyRange {
        keys.with_prefix(&self.key(family, &[]))
    }

    pub fn size(&self, family: &str, keys: &KeyRange) -> u64 {
        let KeyRange { from, to } = self.range(family, keys);
        self.0.approximate_size(&from, &to)
    }

    pub fn get(&self, family: &str, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.0.get(&self.key(family, key))?)
    }

    /// Visits the entries of a range until `visit` returns false.
    pub fn scan(
        &self,
        family: &str,
        keys: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), Error> {
        let KeyRange { from, to } = self.range(family, keys);
        let mut cursor = self.0.cursor(&from, &to);
        while let Some((key, value)) = cursor.next()?
            && visit(&key[1..], value)
        {}
        Ok(())
    }

    /// Whether it loses values that no hash of the state would miss.
    pub fn loses_unproved_values(&self, damage: &Damage) -> bool {
        let is_of_state = |lost: &KeyRange| {
            [NODES, CODE]
                .iter()
                .any(|family| self.range(family, &KeyRange::ALL).contains(&lost.from))
        };
        damage.loses_values() && damage.lost.as_ref().is_some_and(|lost| !is_of_state(lost))
    }
}
