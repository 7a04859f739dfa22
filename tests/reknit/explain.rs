//! `explain`, on lines and logs as people paste and save them.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::{Site, shared};

const START: &str = "\
INFO [01-02|03:04:05.678] Allocated cache and file handles database=\"/srv/it's $HOME/geth/chaindata\" cache=1
INFO [01-02|03:04:05.679] Opened ancient database          database=/hdd/cold;id/chain readonly=false
WARN [01-02|03:04:05.680] Truncating freezer table         database=/hdd/cold;id/chain table=headers items=9 limit=7
";
const GAP: &str =
    "Fatal: gap in the chain between ancients [0 - #798] and leveldb [#901 - #1000]\n";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

fn plainly(site: &Site, text: &str) -> String {
    String::from_utf8(site.command(&["explain", text]).output().unwrap().stdout).unwrap()
}

#[test]
#[ignore = "needs the shared test data"]
fn every_reported_line_gets_a_right_kind_whole_and_wrapped() {
    let cases = std::fs::read(crate::common::shared("error-lines.json")).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&cases).unwrap();
    assert!(cases.len() >= 44);
    let site = Site::new();
    for case in cases {
        let line = case["line"].as_str().unwrap();
        let result = site.ok(&["explain", line]);
        assert!(case["kinds"].as_array().unwrap().contains(&result["kind"]), "{line}\n{result}");
        assert!(result["cause"].is_string(), "{line}");
        let chars: Vec<char> = line.chars().collect();
        for width in 60..=132 {
            let wrapped: String =
                chars.chunks(width).map(|row| String::from_iter(row) + "\n").collect();
            let explanation = reknit::geth::Explanation::of(&wrapped);
            assert_eq!(json!(explanation.cause()), result["cause"], "{wrapped}");
            assert_eq!(json!(explanation.database()), result["database"], "{wrapped}");
        }
    }
}

#[test]
fn the_last_line_is_a_command_whose_words_a_shell_leaves_alone() {
    let site = Site::new();
    let text = plainly(&site, &format!("{START}{GAP}"));
    assert!(text.starts_with("Line 4: Fatal: gap") && text.contains("Don't start geth"), "{text}");
    let script = format!("printf '%s\\n' {}", text.lines().last().unwrap());
    let words = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    assert_eq!(
        String::from_utf8(words).unwrap(),
        "reknit\nrepair\n/srv/it's $HOME/geth/chaindata\n--ancient\n/hdd/cold;id\n"
    );
    assert!(!site.datadir().exists());
}

#[test]
fn a_saved_log_reads_the_same_in_any_encoding() {
    let site = Site::new();
    let log = format!("{START}{GAP}");
    let expected = site.ok(&["explain", &log]);
    let windows = log.replace('\n', "\r\n");
    for bytes in [
        format!("\u{feff}{windows}").into_bytes(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&log, u16::to_be_bytes),
    ] {
        assert_eq!(site.ok(&["explain", &site.write("geth.log", bytes)]), expected);
    }
}

#[test]
fn what_is_no_log_is_refused_with_the_cause() {
    let site = Site::new();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(START.repeat(20).as_bytes()).unwrap();
    let packed = site.write("geth.log.gz", gzip.finish().unwrap());
    for (text, cause) in [("-", "2>&1"), (&packed, "zcat"), ("no/geth.log", "No such file")] {
        let message = site.fails(&["explain", text]);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_line_that_cannot_show_a_sound_database_points_to_check() {
    let site = Site::new();
    for line in ["-- out of gas", "#### BAD BLOCK ####\x1b]0;title\x07", "missing trie node"] {
        let result = site.ok(&["explain", line]);
        assert_eq!(result["kind"], "unknown");
        assert!(result["command"].as_str().unwrap().starts_with("reknit check DIR"));
        assert!(!plainly(&site, line).contains(['\x1b', '\x07']));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_log() {
    let site = Site::new();
    let mut command = site.command(&["explain", "-", "--json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let status = format!("/proc/{}/status", child.id());
    let mut peak_kib_after = |mebibytes: usize| -> u64 {
        for _ in 0..mebibytes {
            stdin.write_all(&vec![b'x'; 1 << 20]).unwrap();
        }
        let status = std::fs::read_to_string(&status).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peak.split_whitespace().next().unwrap().parse().unwrap()
    };
    let (early, late) = (peak_kib_after(1), peak_kib_after(16));
    assert!(late < early + 4096, "{early} KiB, then {late} KiB");
    stdin.write_all(GAP.as_bytes()).unwrap();
    drop(stdin);
    let result: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(result["kind"], "blocks");
}

#[test]
#[ignore = "needs the shared test data"]
fn every_reported_line_of_the_other_clients_gets_a_right_kind() {
    for file in ["error-lines-cosmos.json", "error-lines-rocksdb.json"] {
        let cases: Vec<Value> =
            serde_json::from_slice(&std::fs::read(shared(file)).unwrap()).unwrap();
        assert!(cases.len() >= 14);
        for case in cases {
            let result = Site::new().ok(&["explain", case["line"].as_str().unwrap()]);
            assert!(
                case["kinds"].as_array().unwrap().contains(&result["kind"]),
                "{case}\n{result}"
            );
        }
    }
}
