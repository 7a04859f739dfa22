//! A whole snapshot on disk, cut into batches as Bifrost cuts them.

use std::path::Path;
use std::sync::Arc;

use reknit_supervise::{Died, Scope};

use crate::error::Error;
use crate::format::item::encode_entry;
use crate::import::SpoolFile;
use crate::pool::bucket::Bucket;
use crate::wire::PIECE;

/// A batch is filled while its items' sizes, each plus [`ITEM_OVERHEAD`], stay within this.
const BATCH_TARGET: usize = 10_000_000;
const ITEM_OVERHEAD: usize = 5;

pub struct SpooledSnapshot {
    /// The batches, one after another.
    pub file: SpoolFile,
    pub lengths: Vec<usize>,
}

impl SpooledSnapshot {
    /// Blocks. The pool's quota bounds the file.
    pub fn write(buckets: &[Arc<Bucket>], folder: Arc<Path>, scope: &Scope) -> Result<Self, Error> {
        let file = SpoolFile::create(folder)?;
        let mut lengths = Vec::new();
        let mut filled = 0;
        let mut buffer = Vec::new();
        let mut written = 0;
        for item in buckets.iter().flat_map(|bucket| bucket.served_items()) {
            let encoded = item.encode();
            let size = encoded.len() + ITEM_OVERHEAD;
            if lengths.is_empty() || filled + size > BATCH_TARGET {
                lengths.push(0);
                filled = 0;
            }
            filled += size;
            let before = buffer.len();
            encode_entry(item.subject.kind(), &encoded, &mut buffer);
            *lengths.last_mut().expect("a batch is open") += buffer.len() - before;
            if buffer.len() >= PIECE {
                if scope.is_cancelled() {
                    return Err(Died::Cancelled.into());
                }
                file.write_at(written, &buffer)?;
                written += buffer.len() as u64;
                buffer.clear();
            }
        }
        file.write_at(written, &buffer)?;
        Ok(Self { file, lengths })
    }
}
