//! Harms one file of a parity-db database, as disks and people do.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// How the last process on a data directory ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    Clean,
    /// Cleanly, in a release that kept no inventory.
    NoInventory,
    Killed,
}

#[derive(Debug)]
#[allow(dead_code)] // The fields describe a failing case.
pub struct Harm {
    file: PathBuf,
    kind: Kind,
    offset: u64,
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    FlipInHeader,
    Flip,
    ZeroPage,
    Scribble,
    Cut,
    Empty,
    Delete,
    /// Its contents become those of another file.
    Swap,
}

impl Harm {
    pub fn inflict(folder: &Path, random: &mut impl Rng) -> Self {
        use Kind::*;
        let kind = *[FlipInHeader, Flip, Flip, ZeroPage, Scribble, Cut, Empty, Delete, Swap]
            .choose(random)
            .unwrap();
        let path = choose_file(folder, random);
        let bytes = fs::read(&path).unwrap();
        // The files are mostly zeros that nothing reads, so a harm aims at a byte in use.
        let start = random.random_range(0..=bytes.iter().rposition(|byte| *byte != 0).unwrap_or(0));
        let used = start + bytes[start..].iter().position(|byte| *byte != 0).unwrap_or(0);
        let offset = match kind {
            FlipInHeader => random.random_range(0..16.min(bytes.len())),
            ZeroPage => used - used % 4096,
            _ => used,
        };
        let file = File::options().write(true).open(&path).unwrap();
        let room = bytes.len() - offset;
        let write = |new: &[u8]| file.write_all_at(&new[..new.len().min(room)], offset as u64);
        match kind {
            FlipInHeader | Flip => write(&[bytes[offset] ^ 1 << random.random_range(0..8)]),
            ZeroPage => write(&[0; 4096]),
            Scribble => write(&random.random::<[u8; 64]>()),
            Cut => file.set_len(offset as u64),
            Empty => file.set_len(0),
            Delete => fs::remove_file(&path),
            Swap => fs::read(choose_file(folder, random)).and_then(|other| fs::write(&path, other)),
        }
        .unwrap();
        Self { file: path.file_name().unwrap().into(), kind, offset: offset as u64 }
    }
}

/// Each column and each other kind of file is as likely, however many tables a column has.
fn choose_file(folder: &Path, random: &mut impl Rng) -> PathBuf {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let written = entries.filter(|entry| entry.metadata().unwrap().len() > 0);
    let mut names: Vec<String> =
        written.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    let groups: Vec<&[String]> = names.chunk_by(|a, b| a.get(..8) == b.get(..8)).collect();
    folder.join(groups.choose(random).unwrap().choose(random).unwrap())
}
