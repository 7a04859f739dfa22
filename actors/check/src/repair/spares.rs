//! Other copies of the state: other databases, and the older values in this one and its journal.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alloy_primitives::keccak256;
use reknit_chain::{Ancient, EraFolder};
use reknit_disk::Disk;
use reknit_heal::{NodeStore, ParityStore};
use reknit_lsm::Database;
use reknit_mend::Spare;
use reknit_store::DataDir;
use reknit_sweep::{Changes, KeyRange, StoreError, keys};
use reknit_trie::{B256, Item, Kind};

use super::copies::NodeCopy;
use super::genesis::GenesisFile;
use crate::error::Error;
use crate::files::{GethFiles, Options};
use crate::locate::find_database;

/// The copies that the operator has named.
#[derive(Clone, Default)]
pub struct Spares {
    pub states: Vec<Arc<dyn Spare>>,
    pub nodes: Vec<Arc<NodeCopy>>,
    pub eras: Vec<Arc<EraFolder>>,
    /// Each genesis file, the root of its state, and its configuration.
    pub genesis_files: Vec<(PathBuf, B256, Vec<u8>)>,
}

impl Spares {
    /// None of `folders` may be `patient` itself.
    pub fn open(folders: &[PathBuf], patient: &Path) -> Result<Self, Error> {
        let mut spares = Self::default();
        for dir in folders {
            // Even a look at its lock would release ours.
            let database = find_database(dir).ok().and_then(|folder| folder.canonicalize().ok());
            if database.is_some() && database == patient.canonicalize().ok() {
                return Err(Error::SpareIsPatient(dir.clone()));
            }
            spares.add(dir).map_err(|error| Error::Spare(dir.clone(), Box::new(error)))?;
        }
        spares.join_freezers();
        Ok(spares)
    }

    /// A node that keeps its freezers on another disk is named as two folders.
    fn join_freezers(&mut self) {
        let Some(freezers) = self.nodes.iter().find(|copy| copy.files.is_none()).cloned() else {
            return;
        };
        for copy in &mut self.nodes {
            if copy.files.is_some() && !copy.ancient.has_blocks() {
                let (files, ancient) = (copy.files.clone(), freezers.ancient.clone());
                *copy = Arc::new(NodeCopy { files, ancient });
            }
        }
    }

    fn add(&mut self, dir: &Path) -> Result<(), Error> {
        if DataDir::is_at(dir) {
            self.states.push(Arc::new(Healed(ParityStore::open(&DataDir::open(dir)?)?)));
            return Ok(());
        }
        #[cfg(feature = "rocksdb")]
        if let Some(folder) = crate::fukuii::find(dir) {
            self.states.push(Arc::new(crate::fukuii::Reader::open(&folder)?));
            return Ok(());
        }
        if let Some(era) = EraFolder::open(dir).map_err(Error::io(dir))? {
            self.eras.push(Arc::new(era));
            return Ok(());
        }
        if dir.is_file() {
            let GenesisFile { config, state } = GenesisFile::read(dir)?;
            self.genesis_files.push((dir.to_owned(), state.root, config));
            self.states.push(Arc::new(state));
            return Ok(());
        }
        let ancient = Ancient::open(&Disk::default(), dir, None)?;
        if !ancient.is_untouched() {
            self.nodes.push(Arc::new(NodeCopy::of_freezers(ancient)));
            return Ok(());
        }
        let files = GethFiles::open(dir, &Options::default())?;
        self.states.push(Arc::new(Versions(files.database.clone())));
        self.nodes.push(Arc::new(NodeCopy::of_node(files)));
        Ok(())
    }
}

/// Every value that a database still has in any of its files, in either scheme.
pub struct Versions(pub Database);

impl Spare for Versions {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let key = match item.kind {
            Kind::Node => keys::node(item.owner, &item.path),
            Kind::Code => keys::code(item.hash),
        };
        let mut found = None;
        for key in [&key[..], item.hash.as_slice()] {
            self.entries(&KeyRange::only(key), &mut |_, value| {
                if keccak256(value) == item.hash {
                    found = Some(value.to_vec());
                }
                found.is_none()
            })?;
        }
        Ok(found)
    }

    fn entries(
        &self,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(self.0.for_each_version(&range.from, &range.to, visit)?)
    }
}

/// The values that the blocks in geth's journal have replaced.
pub struct Replaced(pub Changes);

impl Spare for Replaced {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let node = self.0.get(&keys::node(item.owner, &item.path));
        Ok(node.filter(|node| keccak256(node) == item.hash).cloned())
    }

    fn entries(
        &self,
        range: &KeyRange,
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        for (key, value) in self.0.range(range.from.clone()..) {
            if !range.to.is_empty() && *key >= range.to || !visit(key, value) {
                break;
            }
        }
        Ok(())
    }
}

/// reknit's own store, which has values by their hashes alone.
struct Healed(ParityStore);

impl Spare for Healed {
    fn value(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.read(item)
    }

    fn entries(
        &self,
        _: &KeyRange,
        _: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), StoreError> {
        Ok(())
    }
}
