//! Deletes an exchange that never began, was undone or was removed.
//!
//! Such an exchange has the name `scratch`, which it gains or loses in one rename. So an exchange
//! with a number always has all its files.

use std::fs;
use std::path::Path;

use crate::disk::{self, exists, refuse_link, unless_absent};
use crate::error::{At, Result};
use crate::record::Phase;
use crate::staging::{REPAIRS, SCRATCH, STAGING_LIST, StagingDir};

pub fn clear(database: &Path) -> Result<()> {
    let repairs = database.join(REPAIRS);
    let scratch = repairs.join(SCRATCH);
    refuse_link(&repairs)?;
    refuse_link(&scratch)?;
    if exists(&scratch) {
        // A power cut must not give the directory its number back once its files start to go.
        disk::sync(&repairs)?;
        remove_listed_dirs(database, &scratch)?;
        disk::remove_dir_all(&scratch)?;
    }
    // The directory stays if it holds earlier exchanges.
    disk::remove_dir(&repairs).ok();
    Ok(())
}

fn remove_listed_dirs(database: &Path, scratch: &Path) -> Result<()> {
    let list = scratch.join(STAGING_LIST);
    let Some(json) = unless_absent(fs::read(&list)).at(&list)? else { return Ok(()) };
    // A torn list was being written before any of its directories was made.
    let dirs: Vec<StagingDir> = serde_json::from_slice(&json).unwrap_or_default();
    let was_finished = exists(&scratch.join(Phase::Done.record_name()));
    for mut dir in dirs {
        if was_finished {
            dir.keep_created_folders();
        }
        dir.remove(database)?;
    }
    Ok(())
}
