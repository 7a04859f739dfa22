//! Finds a client's database, and tells whether it is in use.

use std::fs;
use std::path::{Path, PathBuf};

use reknit_lsm::{Phase, Swap, is_database, is_locked};

use crate::error::Error;

/// geth's, nitro's and Fukuii's. The folder above bears a client's or a network's name.
const NAMES: [&str; 3] = ["chaindata", "l2chaindata", "rocksdb"];
/// From a home directory: `.ethereum/sepolia/geth/chaindata`, and one more.
const MAX_DEPTH: usize = 5;
/// Keeps the search short if it starts in the wrong place.
const MAX_FOLDERS: usize = 10_000;

/// The database that `dir` is, or else the nearest below it, as geth's own is beside a testnet's.
pub fn find_database(dir: &Path) -> Result<PathBuf, Error> {
    let folder = search(dir)?;
    std::path::absolute(&folder).map_err(Error::io(&folder))
}

fn search(dir: &Path) -> Result<PathBuf, Error> {
    fs::read_dir(dir).map_err(Error::io(dir))?;
    if is_database(dir) {
        return Ok(dir.to_owned());
    }
    let mut level = vec![dir.to_owned()];
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|folder| subfolders(folder)).take(MAX_FOLDERS).collect();
        let has_name = |folder: &&PathBuf| NAMES.iter().any(|name| folder.ends_with(name));
        let named = level.iter().filter(has_name).filter(|folder| is_database(folder));
        let mut found: Vec<_> = named.cloned().collect();
        found.sort();
        found.dedup_by_key(|folder| folder.canonicalize().ok());
        match found.len() {
            0 => {}
            1 => return Ok(found.remove(0)),
            _ => return Err(Error::SeveralDatabases(found)),
        }
    }
    // geth's folders are closed to other users, and one that cannot be listed looks empty.
    for folder in subfolders(dir) {
        fs::read_dir(&folder).map_err(Error::io(&folder))?;
    }
    Err(Error::NoDatabase(dir.to_owned()))
}

/// Links are followed: a database is often moved to another disk.
fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}

/// The folder of the freezers. As for geth, a relative name may start from beside the database.
pub fn find_ancient(database: &Path, named: Option<&Path>) -> Result<PathBuf, Error> {
    let Some(named) = named else { return Ok(database.join("ancient")) };
    let beside = database.with_file_name(named);
    let folder = if !named.exists() && beside.exists() { &beside } else { named };
    let folder = std::path::absolute(folder).map_err(Error::io(folder))?;
    // Naming the usual folder says that it is lost. Any other that does not exist is mistyped.
    if folder != database.join("ancient") {
        fs::read_dir(&folder).map_err(Error::io(&folder))?;
    }
    // geth's messages name the chain's own folder.
    let is_inner = folder.ends_with("chain") && !folder.join("chain").exists();
    Ok(folder.parent().filter(|_| is_inner).unwrap_or(&folder).to_owned())
}

/// The engine's in the database, and geth's own beside it.
pub fn lock_files(database: &Path) -> [PathBuf; 2] {
    [database.join("LOCK"), database.with_file_name("LOCK")]
}

/// Fails if another process holds one of the locks.
pub fn ensure_stopped(database: &Path) -> Result<(), Error> {
    for lock in lock_files(database) {
        if lock.is_file() && is_locked(&lock).map_err(Error::io(&lock))? {
            return Err(Error::Running(lock));
        }
    }
    Ok(())
}

/// Whether a repair was stopped while it exchanged files, and geth has not written since.
pub fn has_unfinished_repair(database: &Path) -> Result<bool, Error> {
    let Some(swap) = Swap::last(database)? else { return Ok(false) };
    Ok(swap.phase() != Phase::Done && !swap.is_outdated()?)
}

/// Whether it is one half of BSC's pair of databases, in which `state` holds the trie.
pub fn is_split(database: &Path) -> bool {
    let is_inner = database.ends_with("state") && database.parent().is_some_and(is_database);
    is_inner || is_database(&database.join("state"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_database(folder: &Path) -> PathBuf {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("MANIFEST-000001"), "").unwrap();
        folder.to_owned()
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
        assert!(matches!(find_database(home.path()), Err(Error::NoDatabase(_))));
        assert!(matches!(find_database(&home.path().join("typo")), Err(Error::Io { .. })));
    }

    #[test]
    fn both_halves_of_a_split_database_are_known() {
        let home = tempfile::tempdir().unwrap();
        let outer = create_database(&home.path().join("chaindata"));
        assert!(!is_split(&outer));
        let inner = create_database(&outer.join("state"));
        assert!(is_split(&outer) && is_split(&inner));
    }
}
