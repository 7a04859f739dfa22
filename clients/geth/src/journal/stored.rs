//! A journal as it is stored, which is scanned at most once however often it is opened.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use alloy_rlp::Decodable;
use parking_lot::Mutex;
use reknit_disk::{Disk, ScratchFolder};
use reknit_driver::Error;
use reknit_trie::B256;
use xxhash_rust::xxh3::xxh3_128;

use super::contents::Contents;
use super::outline::Outline;
use super::scan::VERSION;
use super::source::Source;
use crate::error::Unknown;

/// Enough for the version, the root on disk, and the write buffer's root and id.
const START_BYTES: u32 = 128;
const COPY_BYTES: u32 = 1 << 20;

/// Clones share the scan.
#[derive(Clone, Default)]
pub struct Journal {
    source: Arc<Source>,
    /// Its first bytes, up to any bad sector.
    start: Vec<u8>,
    contents: Arc<Mutex<Option<Arc<Contents>>>>,
    /// Set if only the layers up to this offset count.
    cut: Option<u32>,
}

impl Journal {
    pub fn new(source: Source) -> Result<Self, Error> {
        let mut start = vec![0; source.size().min(START_BYTES) as usize];
        let readable = source.read(0, &mut start)?;
        start.truncate(readable);
        Ok(Self { source: Arc::new(source), start, ..Self::default() })
    }

    /// Whether not even its first byte can be read.
    pub fn is_empty(&self) -> bool {
        self.start.is_empty()
    }

    pub fn size(&self) -> u32 {
        self.cut.unwrap_or(self.source.size())
    }

    /// The journal without what follows `end`, at which a layer must end.
    pub fn cut_at(&self, end: u32) -> Self {
        Self { cut: Some(end), ..self.clone() }
    }

    /// The root of the state that it builds on.
    pub fn disk_root(&self) -> Option<B256> {
        take_header(&mut self.start.as_slice()).map(|(_, root)| root)
    }

    /// Fails if it is of a later geth, and fits the state on disk.
    pub fn ensure_known_version(&self, disk: B256) -> Result<(), Unknown> {
        match take_header(&mut self.start.as_slice()) {
            Some((version, root)) if version > VERSION && root == disk => {
                Err(Unknown::NewerVersion { what: "the journal".into(), version })
            }
            _ => Ok(()),
        }
    }

    /// None if it is for another state than `disk` with the id `disk_id`. A crash leaves the journal
    /// of the stop before it.
    pub fn outline(&self, disk: B256, disk_id: u64) -> Result<Option<Outline>, Error> {
        let broken = |version| Ok(Some(Outline { version, is_broken: true, ..Outline::default() }));
        let input = &mut self.start.as_slice();
        let Some((version, root)) = take_header(input) else { return broken(VERSION) };
        if root != disk {
            return Ok(None);
        }
        let Ok(id) = B256::decode(input).and_then(|_| u64::decode(input)) else {
            return broken(version);
        };
        if id < disk_id {
            return Ok(None);
        }
        let contents = self.contents()?;
        let mut layers = contents.scanned.layers.clone();
        layers.retain(|layer| layer.end <= self.size());
        let is_broken = contents.scanned.is_broken && self.cut.is_none();
        Ok(Some(Outline { version, id, layers, is_broken, contents }))
    }

    pub fn copy_to(&self, output: &mut dyn Write) -> io::Result<()> {
        let mut buffer = Vec::new();
        for offset in (0..self.size()).step_by(COPY_BYTES as usize) {
            buffer.resize(COPY_BYTES.min(self.size() - offset) as usize, 0);
            if self.source.read(offset, &mut buffer).map_err(io::Error::other)? < buffer.len() {
                return Err(io::Error::other("a sector of the journal has failed since its check"));
            }
            output.write_all(&buffer)?;
        }
        Ok(())
    }

    fn contents(&self) -> Result<Arc<Contents>, Error> {
        let mut contents = self.contents.lock();
        if let Some(scanned) = &*contents {
            return Ok(scanned.clone());
        }
        Ok(contents.insert(Arc::new(Contents::scan(self.source.clone())?)).clone())
    }
}

fn take_header(input: &mut &[u8]) -> Option<(u64, B256)> {
    let version = u64::decode(input).ok()?;
    Some((version, B256::decode(input).ok().filter(|root| !root.is_zero())?))
}

/// Tells whether a journal is the one that was opened before.
#[derive(PartialEq, Eq)]
enum Identity {
    File { device: u64, inode: u64, size: u64, changed: (i64, i64) },
    Value { digest: u128 },
}

/// Remembers the journal that was opened last. Clones share it.
#[derive(Clone, Default)]
pub struct JournalCache(Arc<Mutex<Option<(Identity, Journal)>>>);

impl JournalCache {
    /// None if there is no such file.
    pub fn open_file(&self, disk: &Disk, path: &Path) -> Result<Option<Journal>, Error> {
        let Some(file) = disk.open(path).map_err(Error::io(path))? else { return Ok(None) };
        let metadata = fs::metadata(path).map_err(Error::io(path))?;
        let identity = Identity::File {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        };
        self.open(identity, || Source::File(disk.clone(), file)).map(Some)
    }

    /// For a journal from the key-value store.
    pub fn open_value(&self, value: Vec<u8>, scratch: &ScratchFolder) -> Result<Journal, Error> {
        let identity = Identity::Value { digest: xxh3_128(&value) };
        self.open(identity, || Source::of_value(value, scratch))
    }

    fn open(&self, identity: Identity, source: impl FnOnce() -> Source) -> Result<Journal, Error> {
        let mut last = self.0.lock();
        if let Some((_, journal)) = last.as_ref().filter(|(known, _)| *known == identity) {
            return Ok(journal.clone());
        }
        Ok(last.insert((identity, Journal::new(source())?)).1.clone())
    }
}
