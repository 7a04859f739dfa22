//! What the stories about a client's files have in common.

use std::ffi::OsStr;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::stage::Stage;

/// A stopped client's sound database.
pub struct ClientFiles<'a> {
    stage: &'a Stage,
    folder: PathBuf,
    /// The result of its first check.
    pub sound: Value,
}

impl<'a> ClientFiles<'a> {
    /// Writes `files` into `folder`, and checks them.
    pub async fn new(stage: &'a Stage, folder: &str, files: &[(&str, &[u8])]) -> Result<Self> {
        let folder = stage.path(folder);
        for (name, contents) in files {
            let path = folder.join(name);
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            fs::write(path, contents)?;
        }
        let sound = run(stage, &["check"], &folder).await?;
        Ok(Self { stage, folder, sound })
    }

    pub fn lose(&self, table: &str, sector: Range<usize>) -> Result<()> {
        let path = self.folder.join(table);
        let mut contents = fs::read(&path)?;
        contents[sector].fill(0);
        Ok(fs::write(path, contents)?)
    }

    /// Gives the results of `repair` and of a `check` after it, or fails if the state is not as before.
    pub async fn repair(&self) -> Result<Value> {
        let repair = run(self.stage, &["repair", "--yes"], &self.folder).await?;
        let check = run(self.stage, &["check"], &self.folder).await?;
        let is_as_before = ["complete", "root", "nodes_read"]
            .iter()
            .all(|field| check[field] == self.sound[field]);
        ensure!(repair["complete"] == true && is_as_before, "it was not mended: {repair}");
        Ok(json!({"repair": repair, "check": check}))
    }
}

async fn run(stage: &Stage, words: &[&str], folder: &Path) -> Result<Value> {
    stage.run("operator", words.iter().map(OsStr::new).chain([folder.as_os_str()])).await
}
