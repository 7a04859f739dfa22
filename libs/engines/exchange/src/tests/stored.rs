//! An exchange that an earlier release recorded.

use std::fs::{self, File};
use std::path::Path;

use flate2::read::GzDecoder;
use sha2::{Digest, Sha256};

use super::tree::{self, assert_same};
use crate::exchange::Exchange;
use crate::record::Phase;

const FIXTURE: &str = "../../../tests/fixtures/format-1/repaired-geth.tar.gz";

#[test]
fn an_earlier_record_is_finished_and_undone() {
    let root = tempfile::tempdir().unwrap();
    let root = root.path();
    let archive = File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join(FIXTURE)).unwrap();
    tar::Archive::new(GzDecoder::new(archive)).unpack(root).unwrap();
    let finished = tree::read(root);

    // These moves take it back to the moment after its freezer's files had moved.
    let database = root.join("geth/chaindata");
    let folder = database.join("reknit-repair/1");
    let done = Exchange::last(&database).unwrap().unwrap();
    for entry in fs::read_dir(&database).unwrap().map(Result::unwrap) {
        if done.brings(entry.file_name().to_str().unwrap()) {
            fs::rename(entry.path(), folder.join("new").join(entry.file_name())).unwrap();
        }
    }
    for entry in fs::read_dir(folder.join("old")).unwrap().map(Result::unwrap) {
        fs::rename(entry.path(), database.join(entry.file_name())).unwrap();
    }
    fs::rename(database.join("LOCK"), folder.join("LOCK")).unwrap();
    fs::create_dir(database.join("LOCK")).unwrap();
    fs::rename(folder.join("done.json"), folder.join("swapping.json")).unwrap();

    let mut exchange = Exchange::last(&database).unwrap().unwrap();
    assert_eq!(exchange.phase(), Phase::Swapping);
    assert_eq!(exchange.staging_dirs(), [database.join("ancient/chain/reknit-repair/1")]);
    exchange.finish().unwrap();
    assert_same(&tree::read(root), &finished);

    exchange.undo().unwrap();
    for line in fs::read_to_string(root.join("before.sha256")).unwrap().lines() {
        let (digest, path) = line.split_once("  ").unwrap();
        assert_eq!(hex::encode(Sha256::digest(fs::read(root.join(path)).unwrap())), digest);
    }
    assert!(!tree::read(root).keys().any(|path| path.ends_with("reknit-repair")));
}
