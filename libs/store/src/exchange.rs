//! Replaces a part's database with a new one, so that a crash at any point leaves one of them.
//!
//! The draft counts from the moment the old database is moved aside.

use std::path::Path;
use std::{fs, io};

use crate::error::Error;
use crate::file;

pub const CURRENT: &str = "db";
pub const DRAFT: &str = "db.next";
const RETIRED: &str = "db.old";

/// Makes the draft in `folder`, which is closed, the database that [`settle`] leaves.
pub fn commit(folder: &Path) -> Result<(), Error> {
    let commit = || {
        for entry in fs::read_dir(folder.join(DRAFT))? {
            fs::File::open(entry?.path())?.sync_all()?;
        }
        file::sync_directory(&folder.join(DRAFT))?;
        rename(folder, CURRENT, RETIRED)
    };
    commit().map_err(Error::io(folder))
}

/// Finishes an exchange that was committed, and clears away one that was not.
pub fn settle(folder: &Path) -> Result<(), Error> {
    let has = |name| folder.join(name).try_exists();
    let settle = || {
        if has(RETIRED)? && !has(CURRENT)? {
            rename(folder, DRAFT, CURRENT)?;
        }
        for name in [DRAFT, RETIRED] {
            if has(name)? {
                fs::remove_dir_all(folder.join(name))?;
            }
        }
        Ok(())
    };
    settle().map_err(Error::io(folder))
}

fn rename(folder: &Path, from: &str, to: &str) -> io::Result<()> {
    fs::rename(folder.join(from), folder.join(to))?;
    file::sync_directory(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_between_any_two_steps_leaves_one_database() {
        for (left, expected) in [
            ([(CURRENT, "old"), (DRAFT, "new")], "old"),
            ([(RETIRED, "old"), (DRAFT, "new")], "new"),
            ([(RETIRED, "old"), (CURRENT, "new")], "new"),
        ] {
            let dir = tempfile::tempdir().unwrap();
            for (name, text) in left {
                fs::create_dir(dir.path().join(name)).unwrap();
                fs::write(dir.path().join(name).join("metadata"), text).unwrap();
            }
            settle(dir.path()).unwrap();
            assert_eq!(fs::read_to_string(dir.path().join("db/metadata")).unwrap(), expected);
            assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
        }
    }
}
