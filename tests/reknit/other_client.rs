//! `check` and `repair` on databases whose keys reknit does not know.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::common::{Site, keys};

const STORED: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/reknit/devnet/cosmos-data/state.db");

/// Gives its largest table.
fn create_database(folder: &Path) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    for file in fs::read_dir(STORED).unwrap().flatten() {
        fs::copy(file.path(), folder.join(file.file_name())).unwrap();
    }
    fs::write(folder.join("LOCK"), "").unwrap();
    keys::write(folder, [(b"key".to_vec(), b"value".to_vec())]);
    let files = fs::read_dir(folder).unwrap().flatten().map(|file| file.path());
    files.filter(|file| file.is_file()).max_by_key(|file| file.metadata().unwrap().len()).unwrap()
}

fn flip(table: &Path, mask: u8) {
    let mut bytes = fs::read(table).unwrap();
    bytes[100] ^= mask;
    fs::write(table, bytes).unwrap();
}

#[test]
fn only_what_loses_nothing_is_mended() {
    let site = Site::new();
    let folder = site.path("wallet");
    let (table, dir) = (create_database(&folder), folder.to_str().unwrap());
    let sound = keys::under(&folder, &[]);
    let report = site.ok(&["check", dir]);
    assert_eq!(
        [&report["client"], &report["not_checked"]],
        [&json!("unknown"), &json!(["contents"])]
    );

    flip(&table, 0xff);
    let harmed = fs::read(&table).unwrap();
    let refused = site.run(&["repair", dir, "--yes"]);
    assert_eq!((refused.code, &refused.json["next_step"]["action"]), (Some(3), &json!("restore")));
    assert_eq!(fs::read(&table).unwrap(), harmed);

    flip(&table, 0xfe);
    fs::remove_file(folder.join("CURRENT")).unwrap();
    assert_eq!(site.ok(&["repair", dir, "--yes"])["written"]["files"], 2);
    assert_eq!(keys::under(&folder, &[]), sound);
}

#[test]
fn netherminds_marker_goes_once_its_database_is_whole() {
    let site = Site::new();
    let chain = site.path("nethermind_db/mainnet");
    let [_, _, code, state] =
        ["headers", "blockInfos", "code", "state/0"].map(|name| create_database(&chain.join(name)));
    let markers = [&code, &state].map(|table| table.with_file_name("corrupt.marker"));
    markers.iter().for_each(|marker| fs::write(marker, "").unwrap());
    flip(&code, 0xff);
    flip(&state, 1);

    let dir = site.path("nethermind_db");
    let ran = site.run(&["repair", dir.to_str().unwrap(), "--yes"]);
    assert_eq!(
        (ran.code, &ran.json["check"]["client"]),
        (Some(3), &json!("nethermind")),
        "{ran:?}"
    );
    assert_eq!(markers.each_ref().map(|marker| marker.exists()), [true, false]);
    site.ok(&["repair", dir.to_str().unwrap(), "--undo", "--yes"]);
    assert!(markers[1].exists());
}

#[test]
fn the_metrics_file_has_the_last_verdict_and_outlives_a_check_that_fails() {
    let site = Site::new();
    let (folder, file) = (site.path("a \"b\"\nc"), site.path("check.prom"));
    let (table, dir) = (create_database(&folder), folder.to_str().unwrap());
    let check =
        |dir: &str| site.run(&["check", dir, "--metrics-file", file.to_str().unwrap()]).code;
    let value = |name: &str| {
        let text = fs::read_to_string(&file).unwrap();
        let line = text
            .lines()
            .find(|line| line.starts_with(&format!("reknit_last_check_{name}{{")))
            .unwrap();
        assert!(line.contains(r#"/a \"b\"\nc",extent="part""#), "{line}");
        line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()
    };
    assert_eq!((check(dir), value("complete")), (Some(0), 1.0));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    flip(&table, 0xff);
    assert_eq!((check(dir), value("complete")), (Some(3), 0.0));

    let ended = value("timestamp_seconds");
    assert_eq!((check("/absent"), value("timestamp_seconds")), (Some(1), ended));
    let refused = site.fails(&[
        "check",
        dir,
        "--metrics-file",
        site.path("typo/check.prom").to_str().unwrap(),
    ]);
    assert!(refused.contains("cannot write the metrics"), "{refused}");
}
