use std::io::Read;
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::cause::{Cause, Damage};
use super::explanation::Explanation;
use super::records::Splitter;
use super::signs;

const HASH: &str = "36bd96e08ae5ebcae7abc45cfcdd47b20ad2ad733d0064f7e56657f2671edcac";
const IMPORT: &str = "INFO [01-02|03:04:05.678] Imported new potential chain segment number=9\n";
const HEAD: &str = "WARN [01-02|03:04:05.678] Head state missing, repairing number=9\n";

fn cause(text: &str) -> Option<Cause> {
    Explanation::of(&text.replace("HASH", HASH)).cause()
}

fn wrap(text: &str, width: usize) -> String {
    let chars: Vec<char> = text.chars().collect();
    chars.chunks(width).map(|line| line.iter().collect::<String>() + "\r\n").collect()
}

/// One record as geth's formats and the usual collectors write it.
fn forms(message: &str, error: &str) -> Vec<String> {
    let terminal = format!("ERROR[01-02|03:04:05.678] {message}    err={error:?}");
    let coloured =
        format!("\x1b[31mERROR\x1b[0m[01-02|03:04:05.678] {message} \x1b[31merr\x1b[0m={error:?}");
    let geth_json = json!({"lvl": "error", "msg": message, "err": error}).to_string();
    let docker = |line: &str| json!({"log": format!("{line}\n"), "stream": "stderr"}).to_string();
    vec![
        format!("t=2024-06-12T08:55:59+0000 lvl=error msg={message:?} err={error:?}"),
        format!("Mar 02 04:56:18 node geth[24744]: {}", coloured.replace('\x1b', "#033")),
        format!("execution-1  | {}", coloured.replace('\x1b', "")),
        docker(&coloured),
        docker(&geth_json),
        terminal,
        coloured,
        geth_json,
    ]
}

#[test]
fn no_sign_is_hidden_by_an_earlier_one() {
    for (expected, signs) in signs::DECISIVE.iter().chain(signs::ORDINARY) {
        for sign in *signs {
            assert_eq!(cause(&sign.replace(" & ", " 7 ")), Some(*expected), "{sign}");
        }
    }
}

#[test]
fn a_record_means_the_same_in_every_form_and_at_every_width() {
    let freezer = "open /mnt/old blocks/chain/bodies.cidx: no such file or directory";
    let table = "open /srv/é x/geth/chaindata/058214.sst: no such file or directory";
    let root = format!("missing trie node {HASH} (path ) state 0x{HASH} is not available");
    for (error, expected, database, ancient) in [
        (freezer, Cause::Freezer, None, Some("/mnt/old blocks")),
        (table, Cause::EngineFiles, Some("/srv/é x/geth/chaindata"), None),
        ("block receipts missing, can't freeze block 7", Cause::LostBlock, None, None),
        (&root, Cause::HeadState, None, None),
    ] {
        for form in forms("Something failed", error) {
            for width in (40..=130).chain([1000]) {
                let text = wrap(&form, width);
                let explanation = Explanation::of(&text);
                assert_eq!(explanation.cause(), Some(expected), "{text}");
                assert_eq!(explanation.database(), database.map(Path::new), "{text}");
                assert_eq!(explanation.moved_ancient(), ancient.map(Path::new), "{text}");
            }
        }
    }
}

#[test]
fn the_rest_of_a_record_decides_between_meanings() {
    let root = "missing trie node HASH (path ) state 0xHASH is not available";
    for (line, expected) in [
        (root.to_owned(), Cause::AbsentState),
        (format!("WARN [01-02|03:04:05.678] Served eth_call err={root:?}"), Cause::AbsentState),
        (format!("Fatal: Failed to register the Ethereum service: {root}"), Cause::HeadState),
        ("missing trie node HASH (owner HASH) (path ) <nil>".into(), Cause::TrieNode),
        ("missing trie node HASH (path 0a) layer stale".into(), Cause::AbsentState),
        ("missing trie node HASH (path 0a) too many open files".into(), Cause::Refused),
        ("missing trie node HASH (path 0a) pebble: not found".into(), Cause::TrieNode),
        ("open /a/state/account.data.cidx: no such file or directory".into(), Cause::StateHistory),
        ("open /a/geth/chaindata/LOCK: is a directory".into(), Cause::InterruptedRepair),
        ("Failed to load journal, discard it err=\"journal not found\"".into(), Cause::UncleanStop),
    ] {
        assert_eq!(cause(&line), Some(expected), "{line}");
    }
    assert_eq!(cause(IMPORT), None);
}

#[test]
fn the_cause_outranks_its_consequences_in_any_order() {
    let chain = [
        ("Fatal: pebble/table: invalid table 7 (checksum mismatch at 1/2)\n", Damage::Files),
        ("Fatal: gap (#7) in the chain between ancients and leveldb\n", Damage::Blocks),
        (
            "INFO [1|2] Failed to load journal, discard it err=\"unmatched journal\"\n",
            Damage::History,
        ),
        (HEAD, Damage::Head),
        ("WARN [1|2] Failed to load snapshot err=\"head doesn't match snapshot\"\n", Damage::Flat),
        ("ERROR[1|2]\n########## BAD BLOCK #########\nError: invalid gas used\n", Damage::Unknown),
        ("Fatal: datadir already used by another process\n", Damage::None),
    ];
    for first in 0..chain.len() {
        let lines = chain[first..].iter().map(|(line, _)| *line);
        for log in [lines.clone().collect::<String>(), lines.rev().collect()] {
            assert_eq!(Explanation::of(&log).damage(), chain[first].1, "{log}");
        }
    }
    assert_eq!(cause("no space left on device\ncode is not found HASH\n"), Some(Cause::Code));
}

#[test]
fn what_geth_has_got_over_yields_until_it_recurs() {
    let bad_block = "ERROR[01-02|03:04:05.678] invalid merkle root\n";
    assert!(Explanation::of(&[HEAD, IMPORT].concat()).symptoms()[0].is_past);
    assert_eq!(cause(&[HEAD, IMPORT, bad_block].concat()), Some(Cause::BadBlock));
    let again = Explanation::of(&[HEAD, IMPORT, bad_block, HEAD].concat());
    assert_eq!((again.cause(), again.symptoms()[0].line), (Some(Cause::HeadState), 4));
}

#[test]
fn the_folders_come_from_geths_start() {
    let terminal =
        |message: &str, path: &str| format!("INFO [1|2] {message:41} database={path} a=1\n");
    let quoted =
        |message: &str, path: &str| format!("lvl=info msg={message:?} database={path:?}\n");
    let json =
        |message: &str, path: &str| format!("{}\n", json!({"msg": message, "database": path}));
    let docker = |message: &str, path: &str| format!("{}\n", json!({"log": json(message, path)}));
    type Format<'a> = &'a dyn Fn(&str, &str) -> String;
    let formats: [Format<'_>; 4] = [&terminal, &quoted, &json, &docker];
    for format in formats {
        for (freezer, moved) in [
            ("/srv/geth/chaindata/ancient/chain", None),
            ("/srv/geth/chaindata/ancient", None),
            ("/hdd/cold/chain", Some("/hdd/cold")),
            ("/hdd/geth/chaindata/ancient/state", Some("/hdd/geth/chaindata/ancient")),
        ] {
            let engine = format("Allocated cache and file handles", "/srv/geth/chaindata");
            let log = engine + &format("Opened ancient database", freezer) + HEAD;
            let explanation = Explanation::of(&log);
            assert_eq!(explanation.database(), Some(Path::new("/srv/geth/chaindata")), "{log}");
            assert_eq!(explanation.moved_ancient(), moved.map(Path::new), "{log}");
        }
    }
}

#[test]
fn a_sign_is_found_wherever_a_huge_line_is_cut() {
    for padding in (16_350..16_400).chain(32_740..32_780).chain([1 << 20]) {
        let sign = "code is not found".as_bytes();
        let log = std::io::repeat(b'x').take(padding).chain(sign).chain(&[b'y'; 40_000][..]);
        let explanation = Explanation::read(log).unwrap();
        let symptom = explanation.symptoms()[0];
        assert!(symptom.excerpt.contains("code is not found") && symptom.excerpt.len() < 500);
    }
}

#[test]
fn no_record_grows_with_the_log() {
    let mut splitter = Splitter::default();
    let mut longest = 0;
    let push = |line: &str| splitter.push(line, |record| longest = record.text.len().max(longest));
    reknit_driver::for_each_line(std::io::repeat(b'x').take(1 << 20), push).unwrap();
    assert!((1..40_000).contains(&longest), "{longest}");
}

#[test]
fn noise_around_a_record_changes_nothing() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let alphabet: &[u8] = b"\x00\x1b[;0m\n\r \"\\/=\xff\xe2\x80{";
    for _ in 0..200 {
        let length = random.random_range(0..2000);
        let noise: Vec<u8> =
            (0..length).map(|_| alphabet[random.random_range(0..alphabet.len())]).collect();
        let log = [IMPORT.as_bytes(), &noise, HEAD.as_bytes(), &noise].concat();
        assert_eq!(Explanation::read(&log[..]).unwrap().cause(), Some(Cause::HeadState));
    }
}
