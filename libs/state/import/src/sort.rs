//! Sorts more records than fit in memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Records are sorted in memory up to this size, then written out as one run.
const RUN_BYTES: usize = 64 << 20;
/// Runs are merged into one at this count, so that open files stay bounded.
const MAX_RUNS: usize = 256;

/// Says what a record with a repeated key is.
type NameRepeat = fn(&[u8]) -> String;

/// Inside the I/O error for a repeated key.
#[derive(Debug, thiserror::Error)]
#[error("{0} appears twice")]
pub struct Repeated(String);

/// Takes byte strings and gives them back in byte order. Its files have no name, so a crash
/// leaves none behind.
pub struct Sorter {
    directory: PathBuf,
    run_bytes: usize,
    name_repeat: Option<NameRepeat>,
    arena: Vec<u8>,
    records: Vec<Range<usize>>,
    runs: Vec<File>,
}

impl Sorter {
    pub fn new(directory: &Path) -> Self {
        Self {
            directory: directory.into(),
            run_bytes: RUN_BYTES,
            name_repeat: None,
            arena: Vec::new(),
            records: Vec::new(),
            runs: Vec::new(),
        }
    }

    /// A sorter whose records begin with distinct 32-byte keys. It fails with [`Repeated`] as
    /// soon as a sort brings two equal ones together, so an endless repetition fills no disk.
    pub fn of_distinct_keys(directory: &Path, name_repeat: NameRepeat) -> Self {
        Self { name_repeat: Some(name_repeat), ..Self::new(directory) }
    }

    /// Adds the record that `parts` make when joined.
    pub fn push(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let start = self.arena.len();
        parts.iter().for_each(|part| self.arena.extend_from_slice(part));
        self.records.push(start..self.arena.len());
        if self.arena.len() < self.run_bytes {
            return Ok(());
        }
        let earlier = if self.runs.len() < MAX_RUNS { vec![] } else { self.runs.split_off(0) };
        let mut file = BufWriter::new(tempfile::tempfile_in(&self.directory)?);
        for record in self.merge_with(earlier)? {
            let record = record?;
            file.write_all(&(record.len() as u32).to_le_bytes())?;
            file.write_all(&record)?;
        }
        self.runs.push(file.into_inner()?);
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<Sorted> {
        let runs = self.runs.split_off(0);
        self.merge_with(runs)
    }

    /// Empties the memory into a merge with `files`.
    fn merge_with(&mut self, files: Vec<File>) -> io::Result<Sorted> {
        let arena = std::mem::take(&mut self.arena);
        let mut records = std::mem::take(&mut self.records);
        records.sort_unstable_by(|a, b| arena[a.clone()].cmp(&arena[b.clone()]));
        let in_memory = records.into_iter().map(move |record| Ok(arena[record].to_vec()));
        let mut sorted = Sorted {
            runs: vec![Box::new(in_memory)],
            heads: BinaryHeap::new(),
            name_repeat: self.name_repeat,
        };
        for mut file in files {
            file.rewind()?;
            let mut file = BufReader::with_capacity(64 << 10, file);
            sorted
                .runs
                .push(Box::new(std::iter::from_fn(move || read_record(&mut file).transpose())));
        }
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

fn read_record(file: &mut BufReader<File>) -> io::Result<Option<Vec<u8>>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    file.read_exact(&mut length)?;
    let mut record = vec![0; u32::from_le_bytes(length) as usize];
    file.read_exact(&mut record)?;
    Ok(Some(record))
}

pub struct Sorted {
    runs: Vec<Box<dyn Iterator<Item = io::Result<Vec<u8>>>>>,
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    name_repeat: Option<NameRepeat>,
}

impl Sorted {
    fn advance(&mut self, run: usize) -> io::Result<()> {
        let next = self.runs[run].next().transpose()?;
        self.heads.extend(next.map(|record| Reverse((record, run))));
        Ok(())
    }
}

impl Iterator for Sorted {
    type Item = io::Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((record, run)) = self.heads.pop()?;
        Some(self.advance(run).and_then(|()| match (self.name_repeat, self.heads.peek()) {
            (Some(name), Some(Reverse((next, _)))) if next[..32] == record[..32] => {
                Err(io::Error::other(Repeated(name(&record))))
            }
            _ => Ok(record),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_come_back_in_order_through_spills_and_merges_of_runs() {
        let mut sorter = Sorter { run_bytes: 16, ..Sorter::new(&std::env::temp_dir()) };
        let mut records: Vec<_> =
            (0..3000u32).map(|n| (n * 7919 % 2500).to_string().into_bytes()).collect();
        records.iter().for_each(|record| sorter.push(&[&record[..1], &record[1..]]).unwrap());
        assert!((1..=MAX_RUNS).contains(&sorter.runs.len()));
        records.sort();
        assert_eq!(sorter.finish().unwrap().map(Result::unwrap).collect::<Vec<_>>(), records);
    }
}
