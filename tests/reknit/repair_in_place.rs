//! `repair DIR` with no Go at hand. tests/interop has the trials that geth itself judges.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::common::{Ran, Site};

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

/// A database whose first `lost` bytes of state are zeros.
fn damaged(site: &Site, lost: usize) -> String {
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
    database.to_str().unwrap().into()
}

/// That, and a config file with a dead peer and a dead endpoint.
fn damaged_with_config(site: &Site, lost: usize) -> [String; 2] {
    let stopped = Site::new().serve(&[]);
    let config = format!("peers = [\"{}\"]\nfollow = \"http://{}\"", stopped.address, stopped.http);
    [damaged(site, lost), format!("--config={}", site.write("reknit.toml", config))]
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

#[test]
fn a_new_node_that_has_lost_its_whole_trie_stays_in_the_path_scheme() {
    let (site, backup) = (Site::new(), Site::new());
    let database = damaged(&site, 36_864);
    site.ok(&["repair", &database, "--yes", "--from", &damaged(&backup, 0)]);
    assert_eq!(site.ok(&["check", &database])["scheme"], "path");
}

#[test]
fn the_plan_says_that_geth_will_rebuild_a_flat_state_whose_marker_is_lost() {
    // The first loss leaves some flat accounts, and the second only slots.
    for lost in [24_576, 36_864] {
        let (site, backup) = (Site::new(), Site::new());
        let repaired =
            site.ok(&["repair", &damaged(&site, lost), "--yes", "--from", &damaged(&backup, 0)]);
        assert_eq!(repaired["reset"], serde_json::json!(["flat_state"]), "{lost}");
    }
}

/// Whether the repair took the findings of an earlier run.
fn has_reused(ran: &Ran) -> bool {
    ran.stderr.contains("its findings stand")
}

#[test]
fn a_repair_takes_the_findings_of_the_check_before_it() {
    let site = Site::new();
    let database = damaged(&site, 4096);
    let check = site.run(&["check", &database]);
    assert_eq!(check.code, Some(3), "{check:?}");
    assert!(!has_reused(&site.run(&["check", &database])));

    let declined = site.run(&["repair", &database]);
    assert!(has_reused(&declined) && declined.json["applied"] == false, "{declined:?}");
    let repair = site.run(&["repair", &database, "--yes"]);
    assert!(has_reused(&repair) && repair.code == Some(0), "{repair:?}");
    assert_eq!(repair.json["check"]["nodes_read"], 0);
    for field in ["faults", "damage", "findings"] {
        assert_eq!(repair.json["check"][field], check.json[field], "{field}");
    }
    assert_eq!(site.ok(&["check", &database])["complete"], true);

    site.ok(&["repair", &database, "--undo", "--yes"]);
    assert!(!has_reused(&site.run(&["repair", &database, "--yes"])));
}

#[test]
fn findings_are_void_after_a_write_that_keeps_the_size_and_the_time() {
    let site = Site::new();
    let database = damaged(&site, 4096);
    let check = site.run(&["check", &database]);
    let name = check.json["damage"][0]["file"].as_str().unwrap();
    let table = fs::File::options().write(true).open(Path::new(&database).join(name)).unwrap();
    let modified = table.metadata().unwrap().modified().unwrap();
    table.write_all_at(&[0; 4096], 12_000).unwrap();
    table.set_modified(modified).unwrap();

    let repair = site.run(&["repair", &database]);
    assert!(!has_reused(&repair), "{repair:?}");
    assert_ne!(repair.json["check"]["damage"], check.json["damage"]);
}

#[test]
fn findings_serve_neither_a_rescan_nor_a_wider_repair_nor_a_sound_node() {
    let cases: [(usize, &[&str], &[&str]); 3] =
        [(4096, &[], &["--rescan"]), (4096, &["--only=chain"], &[]), (0, &[], &[])];
    for (lost, check_flags, repair_flags) in cases {
        let site = Site::new();
        let database = damaged(&site, lost);
        site.run(&[&["check", &database], check_flags].concat());
        let repair = site.run(&[&["repair", &database, "--yes"], repair_flags].concat());
        assert!(!has_reused(&repair) && repair.code == Some(0), "{repair:?}");
    }
}
