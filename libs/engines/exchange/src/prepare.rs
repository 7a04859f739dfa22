//! Writes and syncs all that an exchange needs, and changes none of the client's files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use reknit_kv::CancellationToken;
use serde::Serialize;

use crate::changes::ChangeSet;
use crate::database::{DatabaseFiles, file_owner};
use crate::disk::{self, nearest_existing};
use crate::error::{At, Error, Result};
use crate::folder::FolderFiles;
use crate::location::Location;
use crate::record::{Phase, Record, Staged};
use crate::staging::{STAGING_LIST, StagingDir};

const MB: u64 = 1_000_000;

/// Fails unless each device has room for the new files that go to it.
pub fn ensure_room(changes: &ChangeSet) -> Result<()> {
    struct Space {
        needed: u64,
        free: u64,
    }
    let mut devices = BTreeMap::new();
    for files in changes.databases.iter().chain(&changes.folders) {
        let folder = nearest_existing(files.folder());
        let device = fs::metadata(folder).at(folder)?.dev();
        let system = rustix::fs::statvfs(folder).at(folder)?;
        let free = system.f_bavail.saturating_mul(system.f_frsize);
        let space = devices.entry(device).or_insert(Space { needed: 0, free });
        space.needed = space.needed.saturating_add(files.bytes());
    }
    for Space { needed, free } in devices.into_values() {
        if needed > free {
            return Err(Error::NoSpace { needed_mb: needed.div_ceil(MB), free_mb: free / MB });
        }
    }
    Ok(())
}

/// Fills every staging directory, and writes the record in `scratch`, the first database's.
pub fn stage(
    changes: &ChangeSet,
    scratch: &Location,
    cancel: &CancellationToken,
) -> Result<Record> {
    let other_databases = &changes.databases[1..];
    let mut dirs = Vec::new();
    for files in other_databases.iter().chain(&changes.folders) {
        dirs.push(StagingDir::plan(&scratch.live, files.folder(), &dirs)?);
    }
    scratch.create()?;
    if !dirs.is_empty() {
        write_json(scratch, STAGING_LIST, &dirs)?;
    }

    let mut record = Record {
        first_database: DatabaseFiles::stage(scratch, &*changes.databases[0], cancel)?,
        note: changes.note.clone(),
        folders: Vec::new(),
        other_databases: Vec::new(),
    };
    let (database_dirs, folder_dirs) = dirs.split_at(other_databases.len());
    for (files, dir) in other_databases.iter().zip(database_dirs) {
        let files = DatabaseFiles::stage(&create(dir, &scratch.live)?, &**files, cancel)?;
        record.other_databases.push(Staged { dir: dir.clone(), files });
    }
    for (files, dir) in changes.folders.iter().zip(folder_dirs) {
        let files = FolderFiles::stage(&create(dir, &scratch.live)?, &**files, cancel)?;
        if files.all_names().next().is_none() {
            dir.remove(&scratch.live)?;
        } else {
            record.folders.push(Staged { dir: dir.clone(), files });
        }
    }
    if record.folders.len() < folder_dirs.len() {
        // A later exchange may take the number of a directory that was just removed.
        write_json(scratch, STAGING_LIST, &record.staging_dirs().collect::<Vec<_>>())?;
    }
    write_json(scratch, Phase::Swapping.record_name(), &record)?;
    Ok(record)
}

fn create(dir: &StagingDir, first_database: &Path) -> Result<Location> {
    let location = dir.locate(first_database);
    location.create()?;
    Ok(location)
}

fn write_json(scratch: &Location, name: &str, value: &impl Serialize) -> Result<()> {
    let path = scratch.staging.join(name);
    file_owner(&scratch.live)?.write_file(&path, &serde_json::to_vec(value).at(&path)?)?;
    disk::sync(&scratch.staging)
}
