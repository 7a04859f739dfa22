//! The nodes that a rollback writes. On mainnet they take over 100 MB, so most go to a scratch file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use alloy_primitives::map::HashMap;
use reknit_disk::ScratchFolder;
use xxhash_rust::xxh3::xxh3_64;

/// How many bytes of nodes gather in memory before they move to the file.
const HELD_BYTES: usize = 8 << 20;
/// The room that the file is expected to need.
const EXPECTED_BYTES: u64 = 512 << 20;

/// Nodes end to end, the older ones in a file. If that cannot be written, all later ones stay in
/// memory.
pub struct WrittenNodes {
    /// By the digest of the key. The reader checks each node's hash.
    places: HashMap<u64, Place>,
    /// None once a write has failed.
    scratch: Option<ScratchFolder>,
    file: Option<File>,
    file_bytes: u64,
    held: Vec<u8>,
}

/// An offset and, in the low 16 bits, a length. The history has no value of over 255 bytes.
#[derive(Clone, Copy)]
struct Place(u64);

impl WrittenNodes {
    pub fn new(scratch: ScratchFolder) -> Self {
        let (places, held) = Default::default();
        Self { places, scratch: Some(scratch), file: None, file_bytes: 0, held }
    }

    pub fn insert(&mut self, key: &[u8], node: &[u8]) {
        let offset = self.file_bytes + self.held.len() as u64;
        self.places.insert(xxh3_64(key), Place(offset << 16 | u64::from(node.len() as u16)));
        self.held.extend_from_slice(node);
        if self.held.len() >= HELD_BYTES && self.move_to_file().is_err() {
            self.scratch = None;
        }
    }

    pub fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some(Place(place)) = self.places.get(&xxh3_64(key)) else { return Ok(None) };
        let (offset, length) = (place >> 16, usize::from(*place as u16));
        if let Some(file) = &self.file
            && offset < self.file_bytes
        {
            let mut node = vec![0; length];
            return file.read_exact_at(&mut node, offset).map(|()| Some(node));
        }
        Ok(Some(self.held[(offset - self.file_bytes) as usize..][..length].to_vec()))
    }

    fn move_to_file(&mut self) -> io::Result<()> {
        let Some(scratch) = &self.scratch else { return Ok(()) };
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(scratch.file(EXPECTED_BYTES)?),
        };
        file.write_all_at(&self.held, self.file_bytes)?;
        self.file_bytes += self.held.len() as u64;
        self.held.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_node_of_each_key_comes_back_with_or_without_a_file() {
        let node = |number: u32| number.to_be_bytes().repeat(100 + number as usize % 50);
        let folder = tempfile::tempdir().unwrap();
        for scratch in [ScratchFolder::at(folder.path()), ScratchFolder::default()] {
            let mut nodes = WrittenNodes::new(scratch);
            for number in 0..40_000_u32 {
                nodes.insert(&(number % 30_000).to_be_bytes(), &node(number));
            }
            for key in 0..30_000_u32 {
                let last = if key < 10_000 { key + 30_000 } else { key };
                assert_eq!(nodes.get(&key.to_be_bytes()).unwrap(), Some(node(last)));
            }
            assert_eq!(nodes.get(b"other").unwrap(), None);
        }
    }
}
