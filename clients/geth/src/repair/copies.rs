//! The sources that the operator has named: other nodes' files, era1 files and genesis files.

use std::path::PathBuf;
use std::sync::Arc;

use reknit_chain::{Ancient, EraFolder};
use reknit_disk::Disk;
use reknit_driver::{Error, NamedCopy};
use reknit_ethereum::{DatabaseCopy, GenesisFile, open_store_copy};
use reknit_mend::RecoverySource;
use reknit_trie::B256;

use super::node_copy::NodeCopy;
use crate::files::GethFiles;

#[derive(Clone, Default)]
pub struct Copies {
    /// All that have nodes and code, of whichever client.
    pub states: Vec<Arc<dyn RecoverySource>>,
    /// The geths among them, and folders with freezers alone.
    pub nodes: Vec<Arc<NodeCopy>>,
    pub eras: Vec<Arc<EraFolder>>,
    pub genesis_files: Vec<GenesisConfig>,
}

/// The configuration that a genesis file offers.
#[derive(Clone)]
pub struct GenesisConfig {
    pub path: PathBuf,
    /// The root of its state, by which its chain is known.
    pub root: B256,
    pub config: Vec<u8>,
}

impl Copies {
    /// Blocks.
    pub fn open(named: Vec<NamedCopy>) -> Result<Self, Error> {
        let mut copies = Self::default();
        for copy in named {
            let path = copy.path.clone();
            copies.add(copy).map_err(|error| Error::Source(path, Box::new(error)))?;
        }
        copies.join_freezers();
        Ok(copies)
    }

    /// What the path is itself comes before a database that lies somewhere below it.
    fn add(&mut self, copy: NamedCopy) -> Result<(), Error> {
        let path = &copy.path;
        if let Some(store) = open_store_copy(path)? {
            self.states.push(store);
        } else if let Some(era) = EraFolder::open(path).map_err(Error::io(path))? {
            self.eras.push(Arc::new(era));
        } else if path.is_file() {
            let GenesisFile { config, state } = GenesisFile::read(path)?;
            self.genesis_files.push(GenesisConfig {
                path: path.to_owned(),
                root: state.root,
                config,
            });
            self.states.push(Arc::new(state));
        } else if let ancient = Ancient::open(&Disk::default(), path, None)?
            && !ancient.is_untouched()
        {
            self.nodes.push(Arc::new(NodeCopy::of_freezers(ancient)));
        } else {
            let DatabaseCopy { state, files, .. } = DatabaseCopy::of(copy.database?)?;
            self.states.push(state);
            if let Ok(files) = files.downcast::<GethFiles>() {
                self.nodes.push(Arc::new(NodeCopy::of_node(*files)));
            }
        }
        Ok(())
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
}
