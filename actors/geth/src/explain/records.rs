//! Cuts a log into records: what geth wrote at once, however many lines it has become.

use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use super::text::plain;

/// A longer line is read in pieces, and a longer record is cut, so memory has a bound.
const MAX_BYTES: usize = 16 * 1024;
/// What a cut record repeats of the one before, so that no sign is cut in two.
const OVERLAP_BYTES: usize = 1024;

/// A line with one of these starts a record, whatever a collector has put before it.
static STARTS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    let terminal = ["TRACE[", "DEBUG[", "INFO [", "WARN [", "ERROR[", "CRIT ["];
    let others = ["lvl=", "{\"", "Fatal:", "panic:", "background error"];
    AhoCorasick::new(terminal.iter().chain(&others)).expect("the words are few and short")
});

#[derive(Default)]
pub struct Record {
    /// Its lines.
    pub text: String,
    /// The number of its first line, from 1.
    pub line: u64,
    /// Whether it starts as geth's records do. If not, its lines may have nothing in common.
    pub has_start: bool,
}

pub fn for_each(mut log: impl BufRead, mut visit: impl FnMut(&Record)) -> io::Result<()> {
    let mut record = Record { line: 1, ..Record::default() };
    let mut line: u64 = 1;
    let mut is_line_start = true;
    let mut bytes: Vec<u8> = Vec::new();
    while log.by_ref().take(MAX_BYTES as u64).read_until(b'\n', &mut bytes)? > 0 {
        let piece = String::from_utf8_lossy(&bytes);
        if is_line_start && STARTS.is_match(&plain(&piece)) {
            visit(&record);
            record.text.clear();
            record.line = line;
            record.has_start = true;
        } else if record.text.len() > MAX_BYTES {
            visit(&record);
            let cut = record.text.floor_char_boundary(record.text.len() - OVERLAP_BYTES);
            record.text.drain(..cut);
            record.line = line - record.text.matches('\n').count() as u64;
            record.has_start = false;
        }
        record.text.push_str(&piece);
        is_line_start = bytes.ends_with(b"\n");
        line += u64::from(is_line_start);
        bytes.clear();
    }
    visit(&record);
    Ok(())
}
