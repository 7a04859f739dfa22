//! Batches on disk. The files have no name, so none outlives its transfer or the process.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use reknit_supervise::Scope;

use super::budget::{Budget, Grant, Resource};
use super::services::Services;
use crate::error::{Error, Failure};

/// The quota is spread over about this many files, which bounds the descriptors in use.
const SEGMENTS: u64 = 128;
/// The least that a batch counts for, which bounds how many can wait.
const MIN_CHARGE: u64 = 4096;

/// A nameless file, used from blocking jobs.
#[derive(Clone)]
pub struct SpoolFile {
    file: Arc<File>,
    folder: Arc<Path>,
}

impl SpoolFile {
    /// Blocks.
    pub fn create(folder: Arc<Path>) -> Result<Self, Error> {
        let file = tempfile::tempfile_in(&folder).map_err(reknit_store::Error::io(&folder))?;
        Ok(Self { file: Arc::new(file), folder })
    }

    /// Blocks.
    pub fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        self.named(self.file.write_all_at(bytes, offset))
    }

    pub async fn read(&self, scope: &Scope, offset: u64, length: usize) -> Result<Vec<u8>, Error> {
        let spool = self.clone();
        // Allocated here, or each blocking thread's arena would come to keep a batch's worth.
        let mut bytes = vec![0; length];
        let read =
            move || spool.named(spool.file.read_exact_at(&mut bytes, offset)).map(|()| bytes);
        scope.blocking("read spool", read).await?
    }

    fn named(&self, result: io::Result<()>) -> Result<(), Error> {
        Ok(result.map_err(reknit_store::Error::io(&self.folder))?)
    }
}

/// A file of consecutive batches. Its space is given back once the last of them has been read.
struct Segment {
    file: SpoolFile,
    grants: RefCell<Vec<Grant>>,
    granted: Cell<u64>,
    used: Cell<u64>,
}

/// One attempt's waiting batches.
#[derive(Default)]
pub struct Spool {
    last: Weak<Segment>,
}

/// The place of one batch.
pub struct Spooled {
    segment: Rc<Segment>,
    offset: u64,
    pub length: u32,
}

impl Spool {
    pub async fn reserve(
        &mut self,
        services: &Services,
        scope: &Scope,
        length: u32,
    ) -> Result<Spooled, Failure> {
        let segment_size = services.env.config.spool_quota.as_u64() / SEGMENTS;
        let segment = match self.last.upgrade().filter(|last| last.used.get() < segment_size) {
            Some(segment) => segment,
            None => {
                let folder = services.folder.clone();
                let create = scope.blocking("create spool", move || SpoolFile::create(folder));
                let file = create.await.map_err(Error::from)??;
                let (grants, granted, used) = Default::default();
                Rc::new(Segment { file, grants, granted, used })
            }
        };
        let offset = segment.used.get();
        let end = offset + MIN_CHARGE.max(length.into());
        if end > segment.granted.get() {
            // Small batches share a grant, so that grants are few however many batches wait.
            let amount = (end - segment.granted.get()).max(segment_size / SEGMENTS);
            let grant = Budget::acquire(&services.budget, Resource::Spool, amount).await?;
            segment.grants.borrow_mut().push(grant.ok_or(Failure::SpoolFull)?);
            segment.granted.update(|granted| granted + amount);
        }
        segment.used.set(end);
        self.last = Rc::downgrade(&segment);
        Ok(Spooled { segment, offset, length })
    }
}

impl Spooled {
    /// Writes a piece of the batch, and hands the buffer back.
    pub async fn write(&self, scope: &Scope, at: usize, piece: Vec<u8>) -> Result<Vec<u8>, Error> {
        let file = self.segment.file.clone();
        let offset = self.offset + at as u64;
        scope.blocking("write spool", move || file.write_at(offset, &piece).map(|()| piece)).await?
    }

    pub async fn take(self, scope: &Scope) -> Result<Vec<u8>, Error> {
        self.segment.file.read(scope, self.offset, self.length as usize).await
    }
}
