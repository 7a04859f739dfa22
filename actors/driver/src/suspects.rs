//! Picks out the files that a client's error lines name.

use std::collections::BTreeSet;
use std::io::Read;

use crate::error::Error;
use crate::explain::for_each_line;

/// A log may name every table that was ever written. The newest lines tell why the client stopped.
const MAX_FILES: usize = 64;
/// The engines pad the numbers of their files to this length.
const MIN_DIGITS: usize = 6;
const SUFFIXES: [&str; 8] = ["sst", "ldb", "blob", "cdat", "rdat", "cidx", "ridx", "journal"];
/// One of these marks a line as a complaint, in any case.
const COMPLAINTS: [&str; 10] = [
    "err",
    "corrupt",
    "mismatch",
    "invalid",
    "fail",
    "fatal",
    "panic",
    "crit",
    "exception",
    "bad ",
];

/// The names of the data files that the complaints in `log` name, without their folders. Blocks.
pub fn files_named_in(log: impl Read) -> Result<BTreeSet<String>, Error> {
    let mut names: Vec<String> = Vec::new();
    let mut read_line = |line: &str| {
        for name in names_in(line) {
            names.retain(|known| *known != name);
            names.push(name);
            if names.len() > MAX_FILES {
                names.remove(0);
            }
        }
    };
    for_each_line(log, &mut read_line).map_err(Error::UnreadableLog)?;
    Ok(names.into_iter().collect())
}

fn names_in(line: &str) -> Vec<String> {
    let is_part_of_name = |letter: char| letter.is_ascii_alphanumeric() || "._".contains(letter);
    let words = line.split(|letter| !is_part_of_name(letter)).map(|word| word.trim_matches('.'));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let lower_case = line.to_ascii_lowercase();
    let is_complaint = COMPLAINTS.iter().any(|sign| lower_case.contains(sign));
    let is_name =
        |word: &str| word.rsplit_once('.').is_some_and(|(_, end)| SUFFIXES.contains(&end));
    let is_bare_path = !line.trim().contains(' ');
    if !is_complaint && !is_bare_path {
        return Vec::new();
    }
    let mut names: Vec<String> =
        words.iter().filter(|word| is_name(word)).map(|word| word.to_string()).collect();
    // Pebble gives only the number: "invalid table 204871".
    for pair in words.windows(2) {
        let is_number =
            pair[1].len() >= MIN_DIGITS && pair[1].bytes().all(|byte| byte.is_ascii_digit());
        if is_number && ["table", "file"].contains(&pair[0]) {
            names.push(format!("{}.sst", pair[1]));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(log: &str) -> Vec<String> {
        files_named_in(log.as_bytes()).unwrap().into_iter().collect()
    }

    #[test]
    fn each_engine_s_complaint_gives_its_file() {
        let lines = [
            ("pebble/table: invalid table 000012 (checksum mismatch at 4096/311)", "000012.sst"),
            ("pebble: file 000013: block 0/9: crc32c checksum mismatch", "000013.sst"),
            ("corruption on data-block (pos=0): checksum mismatch [file=000014.ldb]", "000014.ldb"),
            (r"IO error: ReadFile failed: D:\db/state\000015.sst: Data error.", "000015.sst"),
            ("Fatal: read /a b/chain/bodies.0003.cdat: input/output error\r\n", "bodies.0003.cdat"),
            ("chaindata/000016.sst", "000016.sst"),
        ];
        for (line, file) in lines {
            assert_eq!(named(line), [file], "{line}");
        }
    }

    #[test]
    fn a_line_that_complains_of_nothing_names_nothing() {
        assert!(named("INFO Load database journal from file path=/x/merkle.journal").is_empty());
        assert!(named("ERROR Failed to import block 23901145").is_empty());
    }

    #[test]
    fn the_newest_names_are_kept() {
        let log: String = (0..1000).map(|number| format!("bad table {number:06}\n")).collect();
        let names = named(&log);
        assert_eq!((names.len(), names.last().unwrap().as_str()), (MAX_FILES, "000999.sst"));
    }
}
