//! The values that wait for one stretch of the index, in a file with no name.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasherDefault, Hasher};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// An entry is the key, the value's length, and the value.
const KEY_LEN: usize = 32;
const HEAD_LEN: usize = KEY_LEN + 4;
/// The newest entries stay in memory until they are worth a system call.
const TAIL_BYTES: usize = 16 << 10;

pub struct Bin {
    file: File,
    written: usize,
    tail: Vec<u8>,
    /// From 32 bits of a key's position to its entry. If those are taken, the next number is used.
    offsets: HashMap<u32, u32, BuildHasherDefault<Spread>>,
}

/// Repeats a u32 in both halves. Positions are salted hashes already, so nobody can choose them.
#[derive(Default)]
struct Spread(u64);

impl Hasher for Spread {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |number, byte| number << 8 | u64::from(*byte));
    }

    fn finish(&self) -> u64 {
        self.0 << 32 | self.0
    }
}

impl Bin {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let file = tempfile::tempfile_in(folder)?;
        Ok(Self { file, written: 0, tail: Vec::new(), offsets: HashMap::default() })
    }

    pub fn bytes(&self) -> usize {
        self.written + self.tail.len()
    }

    pub fn value_count(&self) -> u64 {
        self.offsets.len() as u64
    }

    pub fn put(&mut self, position: u64, key: &[u8], value: &[u8]) -> io::Result<()> {
        if self.tail.len() + HEAD_LEN + value.len() > TAIL_BYTES {
            self.file.write_all_at(&self.tail, self.written as u64)?;
            self.written += self.tail.len();
            self.tail.clear();
        }
        let key: &[u8; KEY_LEN] = key.try_into().map_err(io::Error::other)?;
        let length = u32::try_from(value.len()).map_err(io::Error::other)?;
        let offset = u32::try_from(self.bytes()).map_err(io::Error::other)?;
        self.tail.extend_from_slice(key);
        self.tail.extend_from_slice(&length.to_le_bytes());
        self.tail.extend_from_slice(value);
        let taken = self.candidates(position).count();
        self.offsets.insert((position as u32).wrapping_add(taken as u32), offset);
        Ok(())
    }

    /// The value that was put last for `key`.
    pub fn get(&self, position: u64, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let mut found = None;
        for offset in self.candidates(position) {
            let mut head = [0; HEAD_LEN];
            self.read(offset, &mut head)?;
            if let Some((_, length)) = parse_head(&head).filter(|(held, _)| *held == key) {
                let mut value = vec![0; length];
                self.read(offset + HEAD_LEN, &mut value)?;
                found = Some(value);
            }
        }
        Ok(found)
    }

    /// The offsets of the entries that may have a key at `position`, the oldest first.
    fn candidates(&self, position: u64) -> impl Iterator<Item = usize> {
        let slots = (0..).map(move |step| (position as u32).wrapping_add(step));
        slots.map_while(|slot| self.offsets.get(&slot)).map(|offset| *offset as usize)
    }

    fn read(&self, offset: usize, bytes: &mut [u8]) -> io::Result<()> {
        let Some(start) = offset.checked_sub(self.written) else {
            return self.file.read_exact_at(bytes, offset as u64);
        };
        let held = self.tail.get(start..start + bytes.len());
        bytes.copy_from_slice(held.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// Replaces the contents of `buffer` with all [`entries`].
    pub fn read_all(&self, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.clear();
        buffer.reserve_exact(self.bytes());
        buffer.resize(self.written, 0);
        self.file.read_exact_at(buffer, 0)?;
        buffer.extend_from_slice(&self.tail);
        Ok(())
    }

    pub fn clear(&mut self) -> io::Result<()> {
        self.written = 0;
        self.tail.clear();
        self.offsets = HashMap::default();
        self.file.set_len(0)
    }
}

/// Each key and value, the oldest first.
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8; KEY_LEN], &[u8])> {
    std::iter::from_fn(move || {
        let (key, length) = parse_head(bytes.split_off(..HEAD_LEN)?)?;
        Some((key.try_into().ok()?, bytes.split_off(..length)?))
    })
}

fn parse_head(head: &[u8]) -> Option<(&[u8], usize)> {
    let (key, length) = head.split_last_chunk()?;
    Some((key, u32::from_le_bytes(*length) as usize))
}
