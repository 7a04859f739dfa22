//! What a running geth writes to besides its key-value store.

use std::path::{Component, PathBuf};

use reknit_chain::HistoryKind;
use reknit_driver::{Error, Location, MovingParts, Setup, Treatment};

use crate::locate::find_ancient;

pub fn moving_parts(location: &Location, setup: &Setup) -> Result<MovingParts, Error> {
    let database = &location.database;
    let mut ancient = find_ancient(database, setup.ancient.as_deref())?;
    if ancient.components().any(|component| component == Component::ParentDir) {
        ancient = ancient.canonicalize().map_err(Error::io(&ancient))?;
    }
    // The histories come first, since geth moves their tails with every block.
    let names = HistoryKind::ALL.map(HistoryKind::folder_name).into_iter().chain(["chain"]);
    let mut folders: Vec<PathBuf> = names.map(|name| ancient.join(name)).collect();
    folders.push(ancient.clone());
    Ok(MovingParts {
        folders,
        treatment,
        left_out: ["nodes", "blobpool"].map(|name| database.with_file_name(name)).into(),
        ancient: setup.ancient.as_ref().map(|_| ancient),
    })
}

/// geth writes an item's data, then its entry in the index, and then the meta file that counts it.
fn treatment(name: &str) -> Treatment {
    match name.rsplit('.').next() {
        Some("meta") => Treatment::CopyFirst,
        Some("cidx" | "ridx") => Treatment::Copy,
        _ => Treatment::Pin,
    }
}
