//! The values that a repair will write, on disk until it does.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use reknit_driver::{Error, FaultCounts};
use reknit_heal::{Item, Kind};

/// A file with no name, which has each value after its kind and its length.
pub struct Patch {
    file: File,
    pub counts: FaultCounts,
    pub bytes: u64,
}

impl Patch {
    pub fn new(folder: &Path) -> Result<Self, Error> {
        let file = tempfile::tempfile_in(folder).map_err(Error::io(folder))?;
        Ok(Self { file, counts: FaultCounts::default(), bytes: 0 })
    }

    pub fn add(&mut self, values: &[(Item, Vec<u8>)]) -> io::Result<()> {
        let mut file = BufWriter::new(&self.file);
        for (item, value) in values {
            file.write_all(&[u8::from(item.kind == Kind::Code)])?;
            file.write_all(&(value.len() as u32).to_le_bytes())?;
            file.write_all(value)?;
            self.bytes += value.len() as u64;
            match item.kind {
                Kind::Node => self.counts.nodes += 1,
                Kind::Code => self.counts.codes += 1,
            }
        }
        file.flush()
    }

    pub fn values(&self) -> io::Result<impl Iterator<Item = io::Result<(Kind, Vec<u8>)>>> {
        let mut file = BufReader::new(&self.file);
        file.rewind()?;
        Ok((0..self.counts.nodes + self.counts.codes).map(move |_| {
            let mut head = [0; 5];
            file.read_exact(&mut head)?;
            let [is_code, length @ ..] = head;
            let mut value = vec![0; u32::from_le_bytes(length) as usize];
            file.read_exact(&mut value)?;
            Ok((if is_code == 1 { Kind::Code } else { Kind::Node }, value))
        }))
    }
}
