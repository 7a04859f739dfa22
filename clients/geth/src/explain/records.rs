//! Cuts a log into records: what geth wrote at once, however many lines it has become.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use reknit_driver::MAX_LINE_BYTES;

use super::text::plain;

/// A longer record is cut, so that memory has a bound.
const MAX_BYTES: usize = MAX_LINE_BYTES;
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

/// Joins lines into records.
pub struct Splitter {
    record: Record,
    /// The number of the line that the next piece belongs to.
    line: u64,
    is_line_start: bool,
}

impl Default for Splitter {
    fn default() -> Self {
        Self { record: Record { line: 1, ..Record::default() }, line: 1, is_line_start: true }
    }
}

impl Splitter {
    /// Takes a line or a piece of a long one, and visits the record that it ends, if any.
    pub fn push(&mut self, piece: &str, visit: impl FnOnce(&Record)) {
        let record = &mut self.record;
        if self.is_line_start && STARTS.is_match(&plain(piece)) {
            visit(record);
            record.text.clear();
            record.line = self.line;
            record.has_start = true;
        } else if record.text.len() > MAX_BYTES {
            visit(record);
            let cut = record.text.floor_char_boundary(record.text.len() - OVERLAP_BYTES);
            record.text.drain(..cut);
            record.line = self.line - record.text.matches('\n').count() as u64;
            record.has_start = false;
        }
        record.text.push_str(piece);
        self.is_line_start = piece.ends_with('\n');
        self.line += u64::from(self.is_line_start);
    }

    /// The record that the end of the log ends.
    pub fn into_last(self) -> Record {
        self.record
    }
}
