//! The folder `ancient`, with the freezers of old blocks and of state history.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_freezer::{Codec, Directory, Folder, Layout, Table};

use crate::part::Part;

const fn snappy(name: &'static str, is_prunable: bool) -> Layout {
    Layout { name, codec: Codec::Snappy, is_prunable }
}

const CHAIN: [(Part, Layout); 6] = [
    (Part::Hash, Layout { name: "hashes", codec: Codec::Fixed(32), is_prunable: false }),
    (Part::Header, snappy("headers", false)),
    (Part::Body, snappy("bodies", true)),
    (Part::Receipts, snappy("receipts", true)),
    (Part::Difficulty, Layout { name: "diffs", codec: Codec::Number, is_prunable: false }),
    (Part::AccessList, snappy("bals", true)),
];

pub(crate) const HISTORY_META_BYTES: usize = 73;
const HISTORY: [Layout; 5] = [
    Layout {
        name: "history.meta",
        codec: Codec::Fixed(HISTORY_META_BYTES as u32),
        is_prunable: true,
    },
    snappy("account.index", true),
    snappy("storage.index", true),
    snappy("account.data", true),
    snappy("storage.data", true),
];

/// The freezers of one database.
#[derive(Clone)]
pub struct Ancient {
    /// The folder of the chain's tables.
    pub chain_folder: PathBuf,
    /// The folder of the state history's tables.
    pub history_folder: PathBuf,
    /// Every table that geth has had for the chain, whether it has files or not.
    pub chain: BTreeMap<Part, Table>,
    /// The state history's tables.
    pub history: [Table; 5],
    /// Whether there are tables of a fork's, or of geth's history of trie nodes.
    pub has_other_tables: bool,
}

impl Ancient {
    /// Opens what geth's `--datadir.ancient` names. A folder that does not exist is empty.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let top = Directory::open(folder)?;
        // Old databases have the chain's tables right in `ancient`.
        let is_old =
            !folder.join("chain").exists() && top.sizes().keys().any(|name| is_table(name));
        let chain_folder = if is_old { folder.to_owned() } else { folder.join("chain") };
        let history_folder = folder.join("state");
        let (chain, history) = (Directory::open(&chain_folder)?, Directory::open(&history_folder)?);
        let mut ancient = Self::of(Arc::new(chain), Arc::new(history))?;
        ancient.has_other_tables |= !Directory::open(&folder.join("trienode"))?.sizes().is_empty();
        Ok(Self { chain_folder, history_folder, ..ancient })
    }

    /// Freezers that are in no folder.
    pub fn of(chain: Arc<dyn Folder>, history: Arc<dyn Folder>) -> io::Result<Self> {
        let tables = Table::open_all(&chain, CHAIN.map(|(_, layout)| layout))?;
        let is_known = |name: &str| CHAIN.iter().any(|(_, layout)| name.starts_with(layout.name));
        Ok(Self {
            chain_folder: PathBuf::new(),
            history_folder: PathBuf::new(),
            chain: CHAIN.map(|(part, _)| part).into_iter().zip(tables).collect(),
            history: Table::open_all(&history, HISTORY)?,
            has_other_tables: chain.sizes().keys().any(|name| is_table(name) && !is_known(name)),
        })
    }

    /// Whether the chain's tables hold any block, or the data of one.
    pub fn has_blocks(&self) -> bool {
        self.chain.values().any(|table| table.indexed() > 0 || table.bytes() > 0)
    }

    /// Whether geth has never opened it.
    pub fn is_untouched(&self) -> bool {
        let is_absent =
            |table: &Table| !table.has_meta_file() && table.indexed() + table.bytes() == 0;
        self.chain.values().chain(&self.history).all(is_absent)
    }

    /// Whether the geth that wrote it keeps a flush mark in its meta files.
    pub fn has_flush_marks(&self) -> bool {
        self.chain.values().chain(&self.history).any(Table::has_flush_mark)
    }
}

fn is_table(name: &str) -> bool {
    [".cidx", ".ridx", ".cdat", ".rdat"].iter().any(|suffix| name.ends_with(suffix))
}
