//! One sorted stream of entries: a run of tables, or a segment of a log.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::error::Result;
use crate::key::{self, Trailer};
use crate::log::spill::GroupReader;
use crate::table::block::{self, Row, Step};
use crate::table::meta::TableMeta;
use crate::table::store::Store;
use crate::table::walk::Walk;
use crate::table::window::{LARGEST_READ, Window};
use crate::tombstones::Ahead;

/// A buffer that one large value has blown up is given back beyond this size.
const KEPT_CAPACITY: usize = 64 << 10;

/// What the sources of one scan share.
pub(crate) struct Scope {
    /// Empty if the scan has no end.
    pub to: Vec<u8>,
    /// The range deletions of every table that a source has entered.
    pub tombstones: Ahead,
}

impl Scope {
    pub fn until(to: &[u8]) -> Self {
        Self { to: to.to_vec(), tombstones: Ahead::default() }
    }
}

/// Where a source's blocks come from.
enum Feed<'a> {
    Tables {
        store: &'a Store,
        waiting: &'a [Arc<TableMeta>],
        walk: Option<Walk<'a>>,
        window: Window,
    },
    Log {
        reader: GroupReader<'a>,
        next_group: usize,
    },
}

pub(crate) struct Source<'a> {
    feed: Feed<'a>,
    contents: Vec<u8>,
    row: Row,
    /// The number of the file that the current entry comes from.
    file: u64,
    has_block: bool,
    /// The current block reaches the end of the scan, so its keys must be compared with that.
    is_last_block: bool,
}

impl<'a> Source<'a> {
    /// `tables` are sorted and do not overlap. A source has no entry until its first seek.
    pub fn of_tables(store: &'a Store, tables: &'a [Arc<TableMeta>], largest_read: usize) -> Self {
        Self::new(Feed::Tables {
            store,
            waiting: tables,
            walk: None,
            window: Window::new(largest_read),
        })
    }

    pub fn of_log(reader: GroupReader<'a>) -> Self {
        Self::new(Feed::Log { reader, next_group: 0 })
    }

    fn new(feed: Feed<'a>) -> Self {
        let (contents, row) = Default::default();
        Self { feed, contents, row, file: 0, has_block: false, is_last_block: false }
    }

    #[inline]
    pub fn key(&self) -> &[u8] {
        self.row.user_key()
    }

    #[inline]
    pub fn trailer(&self) -> Trailer {
        self.row.trailer()
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        self.row.value(&self.contents)
    }

    pub fn file(&self) -> u64 {
        self.file
    }

    /// Orders two versions of one key, the newest first. Sequence numbers tie only among tables
    /// that no manifest vouches for, and there the later file is the better guess.
    pub fn cmp_age(&self, other: &Self) -> Ordering {
        let age = |source: &Self| (source.trailer().sequence(), source.file);
        age(other).cmp(&age(self))
    }

    /// Moves to the newest version of the next key. False at the end.
    #[inline]
    pub fn next_key(&mut self, scope: &mut Scope) -> Result<bool> {
        loop {
            match self.step(scope)? {
                Step::SameKey => {}
                step => return Ok(step == Step::NewKey),
            }
        }
    }

    /// Moves to the next entry, which may be an older version of the same key. False at the end.
    pub fn next_version(&mut self, scope: &mut Scope) -> Result<bool> {
        Ok(self.step(scope)? != Step::End)
    }

    /// Moves to the first entry at or after `key`, unless it is there already. False at the end.
    pub fn seek(&mut self, key: &[u8], scope: &mut Scope) -> Result<bool> {
        if self.has_block && self.key() >= key {
            return Ok(true);
        }
        if !self.has_block || self.separator() < key {
            self.jump(key, scope)?;
        }
        while self.next_version(scope)? {
            if self.key() >= key {
                return Ok(true);
            }
        }
        Ok(false)
    }

    #[inline]
    fn step(&mut self, scope: &mut Scope) -> Result<Step> {
        loop {
            match self.row.advance(&self.contents) {
                Step::End => {}
                Step::Malformed => self.note_bad_block(),
                _ if self.is_last_block && !key::is_before(self.key(), &scope.to) => {
                    return Ok(Step::End);
                }
                step => return Ok(step),
            }
            if !self.load_block(scope)? {
                return Ok(Step::End);
            }
        }
    }

    fn separator(&self) -> &[u8] {
        match &self.feed {
            Feed::Tables { walk, .. } => walk.as_ref().map_or(&[], Walk::separator),
            Feed::Log { reader, next_group } => reader.segment().groups.key(next_group - 1),
        }
    }

    fn note_bad_block(&self) {
        if let Feed::Tables { walk: Some(walk), .. } = &self.feed {
            walk.note_bad_block();
        }
    }

    /// Drops the current block, so that the next is the first that may hold `key`.
    fn jump(&mut self, key: &[u8], scope: &mut Scope) -> Result<()> {
        self.row.rewind(0);
        self.is_last_block = false;
        match &mut self.feed {
            Feed::Log { reader, next_group } => *next_group = reader.segment().groups.position(key),
            Feed::Tables { walk: Some(walk), .. } if !walk.meta.ends_before(key) => {
                walk.seek(key)?
            }
            Feed::Tables { store, waiting, walk, .. } => {
                *waiting = &waiting[waiting.partition_point(|table| table.ends_before(key))..];
                *walk = enter_table(store, waiting, key, scope)?;
            }
        }
        Ok(())
    }

    /// Loads the next block, or none of its rows if it is bad. False at the end.
    #[inline(never)]
    fn load_block(&mut self, scope: &mut Scope) -> Result<bool> {
        self.row.rewind(0);
        self.has_block = false;
        if self.contents.capacity() > KEPT_CAPACITY {
            self.contents = Vec::new();
        }
        let rows_length = match &mut self.feed {
            Feed::Log { reader, next_group } => {
                let segment = reader.segment();
                if self.is_last_block || *next_group == segment.groups.len() {
                    return Ok(false);
                }
                reader.read(*next_group, &mut self.contents)?;
                *next_group += 1;
                self.file = segment.file_number();
                Some(self.contents.len())
            }
            Feed::Tables { store, waiting, walk, window } => {
                // A table's last separator may lie beyond the next table's first keys.
                let (current, handle) = loop {
                    let Some(current) = walk else { return Ok(false) };
                    if !self.is_last_block
                        && let Some(handle) = current.next()?
                    {
                        break (current, handle);
                    }
                    self.is_last_block = false;
                    *walk = enter_table(store, waiting, &[], scope)?;
                };
                self.file = current.meta.number;
                self.row.set_prefix(current.meta.prefix);
                let stored =
                    window.read(store, current.meta, handle.offset, handle.stored_length())?;
                let is_sound = store.check(current.meta, current.table.checksum, handle, stored)
                    && block::unpack(stored, &mut self.contents)?;
                if is_sound { block::rows_length(&self.contents) } else { None }
            }
        };
        self.has_block = true;
        self.is_last_block = !key::is_before(self.separator(), &scope.to);
        match rows_length {
            Some(length) => self.row.rewind(length),
            None => self.note_bad_block(),
        }
        Ok(true)
    }
}

/// Opens the next table at `key`, unless it lies beyond the scan.
fn enter_table<'a>(
    store: &'a Store,
    waiting: &mut &'a [Arc<TableMeta>],
    key: &[u8],
    scope: &mut Scope,
) -> Result<Option<Walk<'a>>> {
    let next = waiting.split_off_first();
    let Some(meta) = next.filter(|meta| key::is_before(&meta.smallest.user, &scope.to)) else {
        return Ok(None);
    };
    let walk = Walk::new(store, meta, key)?;
    scope.tombstones.add(&walk.table.tombstones);
    Ok(Some(walk))
}

/// Visits a table's entries for as long as `visit` returns true.
pub(crate) fn scan_table(
    store: &Store,
    meta: &TableMeta,
    mut visit: impl FnMut(&Source<'_>) -> Result<bool>,
) -> Result<()> {
    let tables = [Arc::new(meta.clone())];
    let mut scope = Scope::until(&[]);
    let mut source = Source::of_tables(store, &tables, LARGEST_READ);
    let mut has_entry = source.seek(&[], &mut scope)?;
    while has_entry && visit(&source)? {
        has_entry = source.next_version(&mut scope)?;
    }
    Ok(())
}
