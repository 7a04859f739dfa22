//! Offers a log to every client's reader, line by line, in memory that does not grow with it.

use std::io::{self, BufRead, BufReader, Read};

use reknit_store::file::decode_text;

use crate::details::Details;
use crate::error::Error;

/// A longer line is read in pieces.
pub const MAX_LINE_BYTES: usize = 16 * 1024;

/// Knows the error lines of one client.
pub trait LogReader {
    /// Takes the next line with its line break, or a piece of a long line without one.
    fn read_line(&mut self, line: &str);

    /// Says what the lines show.
    fn finish(self: Box<Self>) -> LogVerdict;
}

/// What a log shows.
#[derive(Debug, Clone)]
pub struct LogVerdict {
    /// How much of the log the reader knew.
    pub recognition: Recognition,
    /// What is wrong, in a few lines. The last says what to do.
    pub text: String,
    /// The fields of `reknit explain --json`.
    pub details: Details,
}

/// How much of a log a reader knew.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recognition {
    /// Nothing.
    Nothing,
    /// It is in the client's format.
    Format,
    /// It has one of the client's error lines.
    Cause,
    /// It has an error line, and one that no other client prints. Clients share their engines' lines.
    OwnCause,
}

/// Visits the lines of `log` as [`LogReader::read_line`] takes them.
pub fn for_each_line(log: impl Read, mut visit: impl FnMut(&str)) -> io::Result<()> {
    let mut log = BufReader::new(decode_text(log));
    let mut bytes: Vec<u8> = Vec::new();
    while log.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes)? > 0 {
        visit(&String::from_utf8_lossy(&bytes));
        bytes.clear();
    }
    Ok(())
}

/// Of readers that know the log equally well, the last one's verdict counts.
pub fn read(mut readers: Vec<Box<dyn LogReader>>, log: impl Read) -> Result<LogVerdict, Error> {
    let (mut has_text, mut has_zero_bytes) = (false, false);
    let offer = |line: &str| {
        has_text |= !line.trim().is_empty();
        has_zero_bytes |= line.contains('\0');
        for reader in &mut readers {
            reader.read_line(line);
        }
    };
    for_each_line(log, offer).map_err(Error::UnreadableLog)?;
    let verdicts = readers.into_iter().map(LogReader::finish);
    match verdicts.max_by_key(|verdict| verdict.recognition) {
        Some(verdict) if has_zero_bytes && verdict.recognition == Recognition::Nothing => {
            Err(Error::BinaryLog)
        }
        Some(verdict) if has_text => Ok(verdict),
        _ => Err(Error::EmptyLog),
    }
}
