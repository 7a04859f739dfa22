//! Finds a client's database at or below the folder that the operator has named.

use std::fs;
use std::path::{Path, PathBuf};

use crate::client::Client;
use crate::error::Error;
use crate::location::Location;

/// From a home directory: `.ethereum/sepolia/geth/chaindata`, and one more.
const MAX_DEPTH: usize = 5;
/// Keeps the search short if it starts in the wrong place.
const MAX_FOLDERS: usize = 10_000;

/// A database, and the client that it belongs to.
pub struct Located {
    pub client: &'static dyn Client,
    pub location: Location,
}

/// The database that `dir` is, or else the nearest below it: a mainnet's database lies one level
/// above that of a testnet in the same data directory.
pub fn find_database(clients: &[&'static dyn Client], dir: &Path) -> Result<Located, Error> {
    fs::read_dir(dir).map_err(Error::io(dir))?;
    let top = std::path::absolute(dir).map_err(Error::io(dir))?;
    let locate = |folder: &PathBuf| {
        let claim = |client: &&'static dyn Client| {
            Some(Located { client: *client, location: client.locate(folder)? })
        };
        clients.iter().find_map(claim)
    };
    if let Some(located) = locate(&top) {
        return Ok(located);
    }

    let names: Vec<&'static str> =
        clients.iter().flat_map(|client| client.folder_names()).copied().collect();
    let has_name = |folder: &&PathBuf| names.iter().any(|name| folder.ends_with(name));
    let mut level = vec![top];
    for _ in 0..MAX_DEPTH {
        level = level.iter().flat_map(|folder| subfolders(folder)).take(MAX_FOLDERS).collect();
        level.sort();
        let mut found: Vec<Located> = level.iter().filter(has_name).filter_map(locate).collect();
        found.dedup_by_key(|located| located.location.database.canonicalize().ok());
        if found.len() > 1 {
            let folders = found.into_iter().map(|located| located.location.database);
            return Err(Error::SeveralDatabases(folders.collect()));
        }
        if let Some(located) = found.pop() {
            return Ok(located);
        }
    }
    // A client's folders are often closed to other users, and one that cannot be listed looks empty.
    for folder in subfolders(dir) {
        fs::read_dir(&folder).map_err(Error::io(&folder))?;
    }
    Err(Error::NoDatabase { dir: dir.to_owned(), names })
}

/// Links are followed: a database is often moved to another disk.
fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}
