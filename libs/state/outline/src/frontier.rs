//! The nodes that a descent has yet to visit, in a file, in buckets by their ids.
//!
//! The file is a run of chunks. Each has a digest, its bucket, its length, and then entries: an id,
//! the length of a route, and the route.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::id::{ID_BYTES, Id};

const DIGEST_BYTES: usize = 8;
const HEADER_BYTES: usize = DIGEST_BYTES + 8;
/// For the buffers of all buckets together.
const BUFFER_BYTES: usize = 8 << 20;
const MAX_CHUNK_BYTES: usize = 64 << 10;

/// Any thread may add to it.
pub struct Frontier {
    file: File,
    end: AtomicU64,
    buckets: Vec<Mutex<Bucket>>,
    chunk_bytes: usize,
}

#[derive(Default)]
struct Bucket {
    /// The next chunk, with room for its header.
    buffer: Vec<u8>,
    chunks: Vec<Chunk>,
}

#[derive(Clone, Copy)]
pub struct Chunk {
    offset: u64,
    length: u32,
}

impl Frontier {
    /// Takes up the first `length` bytes of the file, which it creates if there is none.
    pub fn open(path: &Path, length: u64, bucket_count: usize) -> io::Result<Self> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(length)?;
        let frontier = Self {
            file,
            end: AtomicU64::new(length),
            buckets: (0..bucket_count).map(|_| Mutex::default()).collect(),
            chunk_bytes: MAX_CHUNK_BYTES.min(BUFFER_BYTES / bucket_count),
        };
        let (mut offset, mut entries) = (0, Vec::new());
        while offset < length {
            let mut header = [[0; 4]; 2];
            frontier.file.read_exact_at(header.as_flattened_mut(), offset + DIGEST_BYTES as u64)?;
            let [bucket, length] = header.map(u32::from_le_bytes);
            let chunk = Chunk { offset, length };
            entries.clear();
            frontier.read(chunk, &mut entries)?;
            frontier.buckets.get(bucket as usize).ok_or_else(damaged)?.lock().chunks.push(chunk);
            offset += u64::from(length);
        }
        Ok(frontier)
    }

    /// Adds the node whose route is `route`, and then `steps`.
    #[inline]
    pub fn push(&self, id: Id, route: &[u8], steps: &[u8]) -> io::Result<()> {
        let number = id.share(self.buckets.len());
        let bucket = &mut *self.buckets[number].lock();
        if bucket.buffer.is_empty() {
            bucket.buffer.reserve_exact(self.chunk_bytes + HEADER_BYTES + usize::from(u8::MAX));
            bucket.buffer.resize(HEADER_BYTES, 0);
        }
        bucket.buffer.extend_from_slice(&id.bytes());
        bucket.buffer.push((route.len() + steps.len()) as u8);
        bucket.buffer.extend_from_slice(route);
        bucket.buffer.extend_from_slice(steps);
        if bucket.buffer.len() >= self.chunk_bytes { self.write(number, bucket) } else { Ok(()) }
    }

    /// Writes all that waits in memory, and gives the file's length.
    pub fn flush(&self) -> io::Result<u64> {
        for (number, bucket) in self.buckets.iter().enumerate() {
            let bucket = &mut *bucket.lock();
            if !bucket.buffer.is_empty() {
                self.write(number, bucket)?;
            }
            bucket.buffer = Vec::new();
        }
        Ok(self.end.load(Ordering::Relaxed))
    }

    pub fn bucket_count(&self) -> usize {
        self.buckets.len()
    }

    /// The chunks of a bucket, as of the last [`Self::flush`].
    pub fn chunks(&self, bucket: usize) -> Vec<Chunk> {
        self.buckets[bucket].lock().chunks.clone()
    }

    /// Appends a chunk's entries to `entries`.
    pub fn read(&self, chunk: Chunk, entries: &mut Vec<u8>) -> io::Result<()> {
        if !(HEADER_BYTES..=2 * MAX_CHUNK_BYTES).contains(&(chunk.length as usize)) {
            return Err(damaged());
        }
        let mut stored = vec![0; chunk.length as usize];
        self.file.read_exact_at(&mut stored, chunk.offset)?;
        if stored[..DIGEST_BYTES] != xxh3_64(&stored[DIGEST_BYTES..]).to_le_bytes() {
            return Err(damaged());
        }
        entries.extend_from_slice(&stored[HEADER_BYTES..]);
        Ok(())
    }

    #[cold]
    fn write(&self, number: usize, bucket: &mut Bucket) -> io::Result<()> {
        let Bucket { buffer, chunks } = bucket;
        let length = buffer.len() as u32;
        let numbers = [number as u32, length].map(u32::to_le_bytes);
        buffer[DIGEST_BYTES..HEADER_BYTES].copy_from_slice(numbers.as_flattened());
        let digest = xxh3_64(&buffer[DIGEST_BYTES..]);
        buffer[..DIGEST_BYTES].copy_from_slice(&digest.to_le_bytes());
        let offset = self.end.fetch_add(length.into(), Ordering::Relaxed);
        self.file.write_all_at(buffer, offset)?;
        chunks.push(Chunk { offset, length });
        buffer.clear();
        Ok(())
    }
}

/// The id and the route at the start of `entries`, and what follows them.
#[inline]
pub fn split_entry(entries: &[u8]) -> Option<(Id, &[u8], &[u8])> {
    let (id, rest) = entries.split_first_chunk::<ID_BYTES>()?;
    let (length, rest) = rest.split_first()?;
    let (route, rest) = rest.split_at_checked(usize::from(*length))?;
    Some((Id::from_bytes(id), route, rest))
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a scratch file is not as it was written")
}
