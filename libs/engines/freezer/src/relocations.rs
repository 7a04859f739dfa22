//! The places at which a salvage has found items again.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use crate::format::Location;
use crate::numbers::Numbers;

const RECORD_BYTES: usize = 10;
const BUFFER_BYTES: usize = 1 << 20;

/// Places that count instead of the index's, in a sparse file with a record for each number.
#[derive(Clone)]
pub(crate) struct Relocations {
    file: Arc<File>,
    pub numbers: Arc<Numbers>,
}

impl Relocations {
    pub fn end(&self) -> u64 {
        self.numbers.last_before(Numbers::END).map_or(0, |last| last + 1)
    }

    pub fn apply(&self, first: u64, locations: &mut [Option<Location>]) -> io::Result<()> {
        let count = self.end().saturating_sub(first).min(locations.len() as u64) as usize;
        let mut records = vec![0; count * RECORD_BYTES];
        self.file.read_exact_at(&mut records, first * RECORD_BYTES as u64)?;
        let records = records.as_chunks::<RECORD_BYTES>().0;
        for ((number, location), record) in (first..).zip(locations).zip(records) {
            if self.numbers.contains(number) {
                let [a, b, c, d, e, f, g, h, i, j] = *record;
                let (start, end) =
                    (u32::from_le_bytes([c, d, e, f]), u32::from_le_bytes([g, h, i, j]));
                *location = Some(Location { file: u16::from_le_bytes([a, b]), start, end });
            }
        }
        Ok(())
    }
}

/// Writes relocations, in one write for adjoining numbers.
pub(crate) struct Recorder {
    file: File,
    numbers: Numbers,
    pending: Range<u64>,
    records: Vec<u8>,
}

impl Recorder {
    pub fn new(file: File) -> Self {
        Self { file, numbers: Numbers::default(), pending: 0..0, records: Vec::new() }
    }

    pub fn finish(mut self) -> io::Result<Relocations> {
        self.flush()?;
        Ok(Relocations { file: Arc::new(self.file), numbers: Arc::new(self.numbers) })
    }

    pub fn record(&mut self, number: u64, location: Location) -> io::Result<()> {
        if number != self.pending.end || self.records.len() >= BUFFER_BYTES {
            self.flush()?;
            self.pending = number..number;
        }
        self.pending.end += 1;
        self.records.extend(location.file.to_le_bytes());
        self.records.extend(location.start.to_le_bytes());
        self.records.extend(location.end.to_le_bytes());
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.write_all_at(&self.records, self.pending.start * RECORD_BYTES as u64)?;
        self.numbers.insert_range(self.pending.clone());
        self.records.clear();
        Ok(())
    }
}
