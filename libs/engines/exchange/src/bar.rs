//! Keeps the client out of a database, even after this process has died.
//!
//! A directory takes the name of the engine's lock file, which the engine then cannot open. The lock
//! file waits in the staging directory.

use crate::disk::{self, exists};
use crate::error::Result;
use crate::location::Location;

const LOCK: &str = "LOCK";

pub fn is_barred(database: &Location) -> bool {
    database.live.join(LOCK).is_dir()
}

pub fn bar(database: &Location) -> Result<()> {
    if !is_barred(database) {
        database.move_out(&[LOCK], &database.staging)?;
        disk::create_dir_all(&database.live.join(LOCK))?;
    }
    disk::sync(&database.live)
}

pub fn unbar(database: &Location) -> Result<()> {
    let lock = database.live.join(LOCK);
    if is_barred(database) {
        disk::remove_dir(&lock)?;
    }
    // A lock file that the client has made since may be held, so it stays.
    if exists(&lock) {
        return Ok(());
    }
    database.move_in(&[LOCK], &database.staging)
}
