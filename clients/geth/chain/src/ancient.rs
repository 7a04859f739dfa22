//! The folder `ancient`, with the freezers of old blocks and of the path scheme's histories.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_disk::Disk;
use reknit_freezer::{Directory, Folder, Layout, Table};
use reknit_kv::{Snapshot, StoreError};

use crate::history_item::HistoryKind;
use crate::part::Part;
use crate::profile::Profile;

const GETHS_PARTS: [Part; 6] =
    [Part::Hash, Part::Header, Part::Body, Part::Receipts, Part::Difficulty, Part::AccessList];

/// The freezers of one database.
#[derive(Clone)]
pub struct Ancient {
    /// The client that wrote them.
    pub profile: &'static Profile,
    /// What geth's `--datadir.ancient` names.
    pub folder: PathBuf,
    /// The folder of the chain's tables.
    pub chain_folder: PathBuf,
    /// Every table that the client has had for the chain, whether it has files or not.
    pub chain: BTreeMap<Part, Table>,
    /// The tables of each history.
    pub histories: BTreeMap<HistoryKind, Vec<Table>>,
    /// The block that the chain's files call item 0.
    pub offset: u64,
    /// Tables beside the chain's that no known client has, and how far each reaches.
    pub unknown_tables: BTreeMap<String, u64>,
}

impl Ancient {
    /// Opens what geth's `--datadir.ancient` names. A folder that does not exist is empty. `store`
    /// is the key-value store that goes with it.
    pub fn open(
        disk: &Disk,
        folder: &Path,
        store: Option<&dyn Snapshot>,
    ) -> Result<Self, StoreError> {
        let open = |path: &Path| -> Result<Arc<dyn Folder>, StoreError> {
            Ok(Arc::new(Directory::open(disk, path)?))
        };
        // Old databases have the chain's tables right in `ancient`.
        let has_tables = open(folder)?.sizes().keys().any(|name| table_of(name).is_some());
        let is_old = has_tables && !folder.join("chain").exists();
        let chain_folder = if is_old { folder.to_owned() } else { folder.join("chain") };
        let history_folder = |kind: HistoryKind| open(&folder.join(kind.folder_name()));
        let ancient = Self::of(open(&chain_folder)?, &history_folder, store)?;
        Ok(Self { folder: folder.to_owned(), chain_folder, ..ancient })
    }

    /// Freezers that are in no folder.
    pub fn of(
        chain: Arc<dyn Folder>,
        history_folder: &dyn Fn(HistoryKind) -> Result<Arc<dyn Folder>, StoreError>,
        store: Option<&dyn Snapshot>,
    ) -> Result<Self, StoreError> {
        let profile = Profile::detect(store, &chain.sizes())?;
        let offset = profile.freezer_offset(store)?;
        let parts: Vec<Part> = GETHS_PARTS.into_iter().chain(profile.own_part).collect();
        let layouts: Vec<Layout> = parts.iter().filter_map(|part| profile.layout(*part)).collect();
        let mut histories = BTreeMap::new();
        for kind in HistoryKind::ALL {
            histories.insert(kind, Table::open_all(&history_folder(kind)?, kind.layouts(), 0)?);
        }
        Ok(Self {
            profile,
            folder: PathBuf::new(),
            chain_folder: PathBuf::new(),
            unknown_tables: unknown_tables(&*chain, &layouts)?,
            chain: parts.into_iter().zip(Table::open_all(&chain, &layouts, offset)?).collect(),
            histories,
            offset,
        })
    }

    /// The folder of a history's tables.
    pub fn history_folder(&self, kind: HistoryKind) -> PathBuf {
        self.folder.join(kind.folder_name())
    }

    /// Every table of every freezer.
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.chain.values().chain(self.histories.values().flatten())
    }

    /// Whether the chain's tables hold any block, or the data of one.
    pub fn has_blocks(&self) -> bool {
        self.chain.values().any(|table| !table.is_unused())
    }

    /// Whether geth has never opened it.
    pub fn is_untouched(&self) -> bool {
        !self.tables().any(Table::exists)
    }

    /// Whether the geth that wrote it keeps a flush mark in its meta files, as since v1.15.
    pub fn has_flush_marks(&self) -> bool {
        self.tables().any(Table::has_flush_mark)
    }

    /// Whether the geth that wrote it has meta files at all, as since v1.10.17.
    pub fn has_meta_files(&self) -> bool {
        !self.chain[&Part::Difficulty].exists() || self.chain.values().any(Table::has_meta_file)
    }
}

/// The name of the table that an index or a data file belongs to.
fn table_of(file: &str) -> Option<&str> {
    match file.rsplit_once('.')? {
        (table, "cidx" | "ridx") => Some(table),
        (numbered, "cdat" | "rdat") => Some(numbered.rsplit_once('.')?.0),
        _ => None,
    }
}

fn unknown_tables(
    folder: &dyn Folder,
    known: &[Layout],
) -> Result<BTreeMap<String, u64>, StoreError> {
    let sizes = folder.sizes();
    let names: BTreeSet<&str> = sizes.keys().filter_map(|file| table_of(file)).collect();
    let mut tables = BTreeMap::new();
    for name in names.into_iter().filter(|name| known.iter().all(|own| own.name != *name)) {
        tables.insert(name.to_owned(), reknit_freezer::indexed_end(folder, name)?);
    }
    Ok(tables)
}

/// The tail that tables which are pruned together should have. geth takes the highest that it
/// finds, so one wrong meta file would hide items of all. Two that agree are believed.
pub(crate) fn agreed_tail<'a>(
    tables: impl Iterator<Item = &'a Table> + Clone,
    is_usual: impl Fn(u64) -> bool,
) -> u64 {
    let stated: Vec<u64> = tables.clone().filter_map(Table::stated_tail).collect();
    let is_shared = |tail: u64| stated.iter().filter(|own| **own == tail).count() > 1;
    let believed = stated.iter().copied().filter(|tail| is_shared(*tail) || is_usual(*tail)).max();
    let lowest = stated.iter().copied().min();
    believed.or(lowest).unwrap_or_else(|| tables.map(Table::tail).max().unwrap_or(0))
}
