//! The bytes that other releases depend on, and parsers under abuse.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::roster::freeze_vote::Freeze;
use crate::testing::cluster::{founded, peer};
use crate::testing::fuzz::{call, key_messages, messages};
use crate::testing::{fuzz, fuzz_seeds};
use crate::wire::{Hello, Reply, Request};
use crate::{Outcome, Timing};

/// One message or statement a line. To change one is to have every node upgraded at once.
const GOLDEN: &str = include_str!("golden.txt");

fn golden(kind: &str) -> Vec<&str> {
    GOLDEN.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' ')).collect()
}

#[test]
fn every_signed_encoding_keeps_its_bytes() {
    let first = founded(3, super::serial()).records.remove(0).record;
    let statements = [
        first.statement(),
        first.child().statement(),
        first.child().refusal(),
        Freeze::statement(first.hash(), 4, 0),
        call(false).statement(),
        call(true).statement(),
        call(false).response(None),
        call(true).response(Some(&Outcome::approved("yes"))),
        Hello::statement(first.hash(), peer(1)),
    ];
    assert_eq!(golden("signed"), statements.map(|statement| hex::encode(statement.0)));

    let overlapping = founded(3, Timing { overlap: true, ..Timing::default() });
    let statements =
        key_messages().2.into_iter().chain([overlapping.records[0].record.statement()]);
    assert_eq!(golden("key-signed"), Vec::from_iter(statements.map(|it| hex::encode(it.0))));
}

#[test]
fn every_message_keeps_its_bytes() {
    fn check<T: serde::Serialize + serde::de::DeserializeOwned>(kind: &str, messages: &[T]) {
        assert_eq!(golden(kind).len(), messages.len());
        for (line, message) in golden(kind).into_iter().zip(messages) {
            let frame = [&(line.len() as u32).to_be_bytes(), line.as_bytes()].concat();
            assert_eq!(fuzz::frame(message), frame, "{line}");
            assert_eq!(fuzz::frame(&serde_json::from_str::<T>(line).unwrap()), frame, "{line}");
        }
    }
    let (requests, replies) = messages();
    check::<Request>("request", &requests);
    check::<Reply>("reply", &replies);
    let (requests, replies, _) = key_messages();
    check::<Request>("key-request", &requests);
    check::<Reply>("key-reply", &replies);
    check::<Reply>("status", &[serde_json::from_str(golden("status")[0]).unwrap()]);
}

#[test]
fn mangled_input_panics_no_parser() {
    let mut rng = StdRng::seed_from_u64(1);
    for valid in fuzz_seeds() {
        fuzz(&valid);
        for _ in 0..40 {
            let (mut bytes, at) = (valid.clone(), rng.random_range(0..valid.len()));
            match rng.random_range(0..4) {
                0 => bytes.truncate(at),
                1 => bytes[at] = rng.random(),
                2 => bytes[at] = b'9',
                _ => drop(bytes.splice(at..at, *b"1844674407370955161")),
            }
            fuzz(&bytes);
        }
    }
    assert!(serde_json::from_slice::<Request>(&[b'['; 100_000]).is_err());
}
