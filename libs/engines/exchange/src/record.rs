//! The record of an exchange, which lies in the first database's staging directory.
//!
//! Its file's name is the phase. docs/dev/stored-format.md describes the fields.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::database::DatabaseFiles;
use crate::disk::unless_absent;
use crate::error::{At, Result};
use crate::folder::FolderFiles;
use crate::staging::StagingDir;

/// How far an exchange has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The new files are on disk, and some may have moved in.
    Swapping,
    /// All the new files are live.
    Done,
    /// Some old files may have moved back.
    Undoing,
}

impl Phase {
    pub(crate) fn record_name(self) -> &'static str {
        match self {
            Self::Swapping => "swapping.json",
            Self::Done => "done.json",
            Self::Undoing => "undoing.json",
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub first_database: DatabaseFiles,
    pub note: serde_json::Value,
    #[serde(default, rename = "shelves")]
    pub folders: Vec<Staged<FolderFiles>>,
    #[serde(default, rename = "databases", skip_serializing_if = "Vec::is_empty")]
    pub other_databases: Vec<Staged<DatabaseFiles>>,
}

/// The files of a folder other than the first database, and the directory in which they wait.
#[derive(Debug, Serialize, Deserialize)]
pub struct Staged<Files> {
    #[serde(flatten)]
    pub dir: StagingDir,
    #[serde(flatten)]
    pub files: Files,
}

impl Record {
    /// Reads the record at `path`, if there is one.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(json) = unless_absent(fs::read(path)).at(path)? else { return Ok(None) };
        let record: Self = serde_json::from_slice(&json).at(path)?;
        if record.all_names().any(|name| name.contains('/')) {
            return Err(io::Error::other("it names a file outside the database")).at(path);
        }
        Ok(Some(record))
    }

    fn all_names(&self) -> impl Iterator<Item = &String> {
        let in_databases = self.other_databases.iter().flat_map(|other| other.files.all_names());
        let in_folders = self.folders.iter().flat_map(|folder| folder.files.all_names());
        self.first_database.all_names().chain(in_databases).chain(in_folders)
    }

    /// Every staging directory but the first database's.
    pub fn staging_dirs(&self) -> impl Iterator<Item = &StagingDir> {
        let of_databases = self.other_databases.iter().map(|database| &database.dir);
        of_databases.chain(self.folders.iter().map(|folder| &folder.dir))
    }
}
