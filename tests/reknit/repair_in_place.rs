//! `repair DIR` with no Go at hand. tests/interop has the trials that geth itself judges.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::common::Site;

/// Every file with content below `folder`, by its relative path.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = PathBuf::from(path.file_name().unwrap());
        if path.is_dir() {
            found.extend(files(&path).into_iter().map(|(below, bytes)| (name.join(below), bytes)));
        } else {
            found.insert(name, fs::read(&path).unwrap());
        }
    }
    found.retain(|_, bytes| !bytes.is_empty());
    found
}

#[test]
fn a_repair_that_format_1_recorded_is_undone() {
    let (geth, site) = (Site::unpacked("format-1/repaired-geth.tar.gz"), Site::new());
    let folder = geth.datadir().to_str().unwrap().to_owned();
    assert_eq!(site.ok(&["check", &folder])["complete"], true);

    assert_eq!(site.ok(&["repair", &folder, "--undo", "--yes"])["undone"], true);
    let before = fs::read_to_string(geth.datadir().join("before.sha256")).unwrap();
    let before: BTreeSet<_> = before.lines().map(String::from).collect();
    let line = |(name, bytes): (PathBuf, Vec<u8>)| {
        format!("{}  geth/{}", hex::encode(Sha256::digest(bytes)), name.display())
    };
    let mut after = files(&geth.datadir().join("geth"));
    after.retain(|name, _| !name.iter().any(|folder| folder == "reknit-repair"));
    assert_eq!(after.into_iter().map(line).collect::<BTreeSet<_>>(), before);
}

/// A database whose first `lost` bytes of state are zeros, and a config file with a dead peer and
/// a dead endpoint.
fn damaged_with_config(site: &Site, lost: usize) -> [String; 2] {
    let sound = concat!(env!("CARGO_MANIFEST_DIR"), "/src/bin/reknit/devnet/chaindata");
    let database = site.path("chaindata");
    fs::create_dir(&database).unwrap();
    for (name, mut bytes) in files(Path::new(sound)) {
        if name.extension().is_some_and(|extension| extension == "sst") {
            bytes[..lost].fill(0);
        }
        fs::write(database.join(name), bytes).unwrap();
    }
    for marker in ["marker.format-version.000001.013", "marker.manifest.000002.MANIFEST-000007"] {
        fs::write(database.join(marker), "").unwrap();
    }
    let stopped = Site::new().serve(&[]);
    let config = format!("peers = [\"{}\"]\nfollow = \"http://{}\"", stopped.address, stopped.http);
    [database.to_str().unwrap().into(), format!("--config={}", site.write("reknit.toml", config))]
}

#[test]
fn a_dead_endpoint_in_the_config_does_not_stop_a_repair() {
    let site = Site::new();
    let [database, config] = damaged_with_config(&site, 4096);
    let ran = site.run(&["repair", &database, &config, "--yes"]);
    assert_eq!((ran.code, &ran.json["complete"]), (Some(0), &true.into()), "{ran:?}");
    assert!(ran.stderr.contains("going on without the file's `follow`"), "{ran:?}");
}

#[test]
fn the_peers_in_the_config_are_asked_for_what_is_left() {
    let site = Site::new();
    let [database, config] = damaged_with_config(&site, 40_000);
    let ran = site.run(&["repair", &database, &config, "--yes", "--give-up-after=1s"]);
    assert_eq!(ran.code, Some(3), "{ran:?}");
    assert_eq!(ran.json["peer_trouble"].as_array().unwrap().len(), 1, "{ran:?}");
}
