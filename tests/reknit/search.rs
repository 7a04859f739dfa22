//! Which database a folder leads to, among all clients.

use std::fs;
use std::path::{Path, PathBuf};

use reknit::check::{Engine, Error, Setup, check, repair};

fn create_database(folder: &Path) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("MANIFEST-000001"), "").unwrap();
    folder.to_owned()
}

fn find_database(dir: &Path) -> Result<PathBuf, Error> {
    Ok(repair::lock(Setup::new(dir))?.folder().to_owned())
}

#[test]
fn every_folder_on_the_way_leads_to_the_nearest_database() {
    let home = tempfile::tempdir().unwrap();
    let datadir = home.path().join(".ethereum");
    let mainnet = create_database(&datadir.join("geth/chaindata"));
    let testnet = create_database(&datadir.join("sepolia/geth/chaindata"));
    create_database(&datadir.join("geth/nodes"));
    std::os::unix::fs::symlink(home.path(), datadir.join("circle")).unwrap();
    for dir in mainnet.ancestors().take(4) {
        assert_eq!(find_database(dir).unwrap(), mainnet);
    }
    assert_eq!(find_database(&datadir.join("sepolia")).unwrap(), testnet);

    let nitro = create_database(&datadir.join("nitro/l2chaindata"));
    let Err(Error::SeveralDatabases(found)) = find_database(&datadir) else { panic!() };
    assert_eq!(found, [mainnet, nitro]);
}

#[test]
fn an_empty_folder_and_an_absent_one_are_told_apart() {
    let home = tempfile::tempdir().unwrap();
    fs::create_dir_all(home.path().join("geth/chaindata")).unwrap();
    assert!(matches!(find_database(home.path()), Err(Error::NoDatabase { .. })));
    assert!(matches!(find_database(&home.path().join("typo")), Err(Error::Io { .. })));
}

#[actix_rt::test]
async fn a_rocksdb_is_never_read_as_pebble() {
    for (name, text) in [("IDENTITY", ""), ("OPTIONS-000007", "rocksdb_version=10.10.1")] {
        let home = tempfile::tempdir().unwrap();
        let folder = create_database(&home.path().join("etc/chaindata"));
        fs::write(folder.join(name), text).unwrap();
        let report = check(&Default::default(), Setup::new(home.path())).await.unwrap();
        assert_eq!(
            (report.client, report.engine, report.is_complete()),
            ("unknown", Engine::RocksDb, false)
        );
    }
}
