//! The read-only database.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use reknit_disk::Disk;
use reknit_kv::{CancellationToken, KeyRange, Snapshot, StoreError};

use crate::blob::Reference;
use crate::cursor::Cursor;
use crate::damage::{Damage, DamageList};
use crate::directory::{self, Listing};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::family::Families;
use crate::identity::{Identity, is_rocksdb};
use crate::key::{self, kind};
use crate::log::replay::{LogGap, Replay};
use crate::recover;
use crate::rocks_options::RocksOptions;
use crate::source::Scope;
use crate::table::filter;
use crate::table::meta::TableMeta;
use crate::table::store::Store;
use crate::table::walk::Walk;
use crate::table::window::{LARGEST_READ, Window};
use crate::view::View;

/// Blocks to verify between two looks at the cancellation token, each of which takes a mutex.
const BLOCKS_PER_POLL: u64 = 64;

/// A stopped engine's files, read as the engine would read them.
///
/// Every range is `[from, to)`, and an empty `to` means no end.
#[derive(Clone)]
pub struct Database {
    pub(crate) store: Arc<Store>,
    pub(crate) view: View,
    pub(crate) identity: Identity,
    pub(crate) opened_fingerprint: u64,
    /// Whether its logs are in a folder of their own.
    pub(crate) has_log_folder: bool,
    /// For the files of layers and rewrites.
    next_number: Arc<AtomicU64>,
}

/// The names of the column families in `dir`, or none if it is not RocksDB's. It reads no log.
pub fn family_names(dir: &Path) -> Result<Vec<Vec<u8>>, Error> {
    if !is_rocksdb(dir) {
        return Ok(Vec::new());
    }
    let (store, listing, identity, options) = identify(&Disk::default(), dir)?;
    recover::find_families(&store, &listing, &identity, &options)?;
    Ok(store.families().iter().map(|(_, name)| name.to_vec()).collect())
}

fn identify(disk: &Disk, dir: &Path) -> Result<(Store, Listing, Identity, RocksOptions), Error> {
    let mut listing = Listing::read(dir)?;
    let (options, damage) = (RocksOptions::read(disk, dir, &listing)?, DamageList::default());
    let identity = Identity::read(disk, dir, &mut listing, &options, &damage)?;
    let algorithm = identity.table_format.checksum.algorithm;
    let store = Store::new(disk.clone(), dir.to_owned(), identity.engine, algorithm, damage);
    Ok((store, listing, identity, options))
}

impl Database {
    /// Reads the manifest and indexes the unflushed logs. If the manifest is lost, it reads in
    /// full every table that no surviving manifest describes.
    pub fn open(dir: &Path) -> Result<Self, Error> {
        Self::open_with(&Disk::default(), dir, Replay::AsTheEngine)
    }

    /// As [`Self::open`], with a choice of what follows lost writes in a log.
    pub fn open_with(disk: &Disk, dir: &Path, replay: Replay) -> Result<Self, Error> {
        let (store, listing, identity, options) = identify(disk, dir)?;
        let view = recover::recover(&store, &listing, &identity, &options, replay)?;
        // A lost file keeps its number.
        let numbers =
            view.tables().map(|table| table.number).chain(view.blob_files.keys().copied());
        let highest =
            numbers.fold(listing.highest_number().max(view.notes.oldest_kept_log), u64::max);
        let next_number = Arc::new(AtomicU64::new(highest + 1));
        Ok(Self {
            store: Arc::new(store),
            view,
            identity,
            opened_fingerprint: listing.fingerprint,
            has_log_folder: listing.log_folder != dir,
            next_number,
        })
    }

    pub(crate) fn new_file_number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// The engine that wrote it.
    pub fn engine(&self) -> Engine {
        self.store.engine
    }

    /// Its column families.
    pub fn families(&self) -> &Families {
        self.store.families()
    }

    /// The value of `key`.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let Some(version) = self.view.newest(&self.store, key)? else { return Ok(None) };
        if version.trailer.kind() == kind::BLOB {
            let mut value = Vec::new();
            let is_read = self.store.read_blob(key, &version.value, &mut value)?;
            return Ok(if is_read { Some(value) } else { None });
        }
        Ok(if version.trailer.is_value()? { Some(version.value) } else { None })
    }

    /// Whether a damaged table may have held a newer version of `key` than [`Self::get`] shows.
    pub fn may_be_stale(&self, key: &[u8]) -> Result<bool, Error> {
        let visible = self.view.newest(&self.store, key)?;
        let damage = self.damage();
        let hides_key = |damage: &&Damage| {
            damage.loses_values()
                && !damage.is_of_blob_file()
                && damage.lost.as_ref().is_some_and(|lost| lost.contains(key))
        };
        for damage in damage.iter().filter(hides_key) {
            let Some(meta) = self.view.tables().find(|meta| meta.name() == damage.file) else {
                return Ok(true);
            };
            if visible.as_ref().is_some_and(|version| self.view.is_newer(version, meta)) {
                continue;
            }
            let filter = self.store.filter(meta, &*self.store.table(meta)?)?;
            let filter = filter.as_deref().unwrap_or_default();
            if filter::table_may_contain(self.engine(), filter, key)
                && filter::block_may_contain(self.engine(), filter, damage.offset, key)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What the engine does with the writes that follow lost ones in its logs, if there are any.
    pub fn log_gap(&self) -> Option<LogGap> {
        self.view.unflushed.gap
    }

    /// Whether the process that last opened it wrote anything. An engine flushes its logs when it
    /// opens, and not when it closes.
    pub fn has_unflushed_writes(&self) -> bool {
        !self.view.unflushed.segments.is_empty()
    }

    /// How many writes of its logs count.
    pub fn unflushed_entries(&self) -> u64 {
        self.view.unflushed.segments.iter().map(|segment| segment.entry_count()).sum()
    }

    /// The tables in its folder that are no part of it. Only [`Self::for_each_version`] makes sense
    /// of them.
    pub fn leftovers(&self) -> Result<Self, Error> {
        let store = self.store.scratch();
        let runs = recover::leftover_tables(&store, &Listing::read(&store.dir)?, &self.view)?;
        Ok(Self {
            store: Arc::new(store),
            view: View { runs, blob_files: self.view.blob_files.clone(), ..View::default() },
            ..self.clone()
        })
    }

    /// The live keys of a range. It reads nothing until its first [`Cursor::next`].
    pub fn cursor(&self, from: &[u8], to: &[u8]) -> Cursor<'_> {
        Cursor::new(&self.store, self.view.merge(&self.store, from, to), from)
    }

    /// Visits every value that the files hold in a range, also those that were replaced or deleted
    /// since, in no fixed order. It stops when `visit` returns false.
    pub fn for_each_version(
        &self,
        from: &[u8],
        to: &[u8],
        visit: &mut dyn FnMut(&[u8], &[u8]) -> bool,
    ) -> Result<(), Error> {
        let mut blob = Vec::new();
        for mut source in self.view.sources(&self.store, from, to) {
            let mut scope = Scope::until(to);
            let mut has_entry = source.seek(from, &mut scope)?;
            while has_entry {
                let (key, mut value) = (source.key(), source.value());
                let mut has_value = source.trailer().is_value()?;
                if source.trailer().kind() == kind::BLOB {
                    // The blob file of a replaced value may be deleted, which is no damage.
                    let file = Reference::decode(value)?.file;
                    has_value = self.view.blob_files.contains_key(&file)
                        && self.store.read_blob(key, value, &mut blob)?;
                    value = &blob;
                }
                if has_value && !visit(key, value) {
                    return Ok(());
                }
                has_entry = source.next_version(&mut scope)?;
            }
        }
        Ok(())
    }

    /// Any value that the files hold for `key` and that `is_wanted`, also one that was replaced or
    /// deleted since.
    pub fn find_version(
        &self,
        key: &[u8],
        is_wanted: &mut dyn FnMut(&[u8]) -> bool,
    ) -> Result<Option<Vec<u8>>, Error> {
        // The newest version is the likeliest, and a lookup costs far less than a search.
        let mut found = self.get(key)?.filter(|value| is_wanted(value));
        if found.is_none() {
            self.for_each_version(key, &key::successor(key), &mut |_, value| {
                found = Some(value).filter(|value| is_wanted(value)).map(Vec::from);
                found.is_none()
            })?;
        }
        Ok(found)
    }

    /// The bytes that a range takes in the files, to the block. The sizes of adjoining ranges add
    /// up to the size of both.
    pub fn approximate_size(&self, from: &[u8], to: &[u8]) -> u64 {
        let in_table = |meta: &TableMeta| {
            let end = if to.is_empty() { meta.size } else { self.offset_of(meta, to) };
            end.saturating_sub(self.offset_of(meta, from))
        };
        let tables = self.view.runs.iter().flat_map(|run| run.overlapping(from, to));
        let logs =
            self.view.unflushed.segments.iter().map(|segment| segment.approximate_size(from, to));
        tables.map(|meta| in_table(meta)).chain(logs).fold(0, u64::saturating_add)
    }

    fn offset_of(&self, meta: &TableMeta, key: &[u8]) -> u64 {
        if *key <= *meta.smallest.user {
            return 0;
        }
        if meta.ends_before(key) {
            return meta.size;
        }
        // An estimate need not fail: the read that follows will.
        let block = Walk::new(&self.store, meta, key).and_then(|mut walk| walk.next());
        block.ok().flatten().map_or(meta.size, |handle| handle.offset)
    }

    /// Checks the checksum of every data block that overlaps a range, without decompressing it.
    /// What it finds goes to [`Self::damage`]. It returns `Ok` early once `cancel` is set.
    pub fn verify(&self, from: &[u8], to: &[u8], cancel: &CancellationToken) -> Result<(), Error> {
        let mut window = Window::new(LARGEST_READ);
        let tables = self.view.runs.iter().flat_map(|run| run.overlapping(from, to));
        for meta in tables.take_while(|_| !cancel.is_cancelled()) {
            self.verify_blocks(meta, from, to, &mut window, cancel)?;
        }
        Ok(())
    }

    pub(crate) fn verify_blocks(
        &self,
        meta: &TableMeta,
        from: &[u8],
        to: &[u8],
        window: &mut Window,
        cancel: &CancellationToken,
    ) -> Result<()> {
        // A table of range deletions alone has one empty block, indexed before its smallest key.
        let from = if *from <= *meta.smallest.user { &[] } else { from };
        let mut walk = Walk::new(&self.store, meta, from)?;
        let mut blocks = 0_u64;
        while let Some(handle) = walk.next()? {
            let stored = window.read(&self.store, meta, handle.offset, handle.stored_length())?;
            if !self.store.check(meta, walk.table.checksum, handle, stored) {
                walk.note_bad_block();
            }
            blocks += 1;
            let is_cancelled = blocks.is_multiple_of(BLOCKS_PER_POLL) && cancel.is_cancelled();
            if is_cancelled || !key::is_before(walk.separator(), to) {
                break;
            }
        }
        Ok(())
    }

    /// Checks all of every table but its data blocks: footer, metaindex, properties, index, filter
    /// and range deletions. It returns `Ok` early once `cancel` is set.
    pub fn verify_metadata(&self, cancel: &CancellationToken) -> Result<(), Error> {
        let mut tables = self.view.tables().take_while(|_| !cancel.is_cancelled());
        tables.try_for_each(|meta| self.store.verify_metadata(meta))
    }

    /// Checks all of the tables whose names are wanted.
    pub fn verify_tables(&self, is_wanted: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut window = Window::new(LARGEST_READ);
        for meta in self.view.tables().filter(|meta| is_wanted(&meta.name())) {
            self.store.verify_metadata(meta)?;
            self.verify_blocks(meta, &[], &[], &mut window, &CancellationToken::new())?;
        }
        Ok(())
    }

    /// All damage met so far, by file and offset. Beyond 10,000 entries, a file's further faults
    /// share one entry of each kind.
    pub fn damage(&self) -> Vec<Damage> {
        self.store.damage.all()
    }

    /// Takes the damage that another reader has met in the same files, as if this one had.
    pub fn recall(&self, damage: &[Damage]) {
        for Damage { file, kind, offset, lost } in damage {
            self.store.damage.note(file, *kind, *offset, lost.clone());
        }
    }

    /// A digest of the names, sizes and times of modification of the engine's files as they are
    /// now. It is the same in every process, and 0 if the folder cannot be listed.
    pub fn fingerprint(&self) -> u64 {
        directory::fingerprint(&self.store.dir).unwrap_or(0)
    }
}

impl Snapshot for Database {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(Database::get(self, key)?)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn reknit_kv::Cursor + 'a> {
        Box::new(Database::cursor(self, &range.from, &range.to))
    }
}
