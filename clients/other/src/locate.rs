//! Finds Nethermind's databases together, and any other database alone.

use std::fs;
use std::path::{Path, PathBuf};

use reknit_driver::Location;
use reknit_lsm::is_database;

pub const NETHERMIND: &str = "Nethermind";
/// The one of Nethermind's databases by which the others are found.
pub const HEADERS: &str = "headers";
const BESIDE_HEADERS: [&str; 2] = ["blockInfos", "code"];

pub fn locate(folder: &Path) -> Option<Location> {
    let chain = if folder.ends_with(HEADERS) { folder.parent()? } else { folder };
    let headers = chain.join(HEADERS);
    if is_database(&headers) && BESIDE_HEADERS.iter().all(|name| chain.join(name).is_dir()) {
        let mut other_databases = databases_below(chain, 2);
        other_databases.retain(|database| *database != headers);
        return Some(Location { other_databases, ..Location::new(NETHERMIND, &headers) });
    }
    if is_database(folder) { Some(Location::new("the client", folder)) } else { None }
}

/// Its state lies one level deeper, in `state/0` or a later number.
fn databases_below(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_database(&path) {
            found.push(path);
        } else if depth > 1 {
            found.extend(databases_below(&path, depth - 1));
        }
    }
    found.sort();
    found
}
