//! The files that commands write. An existing one may hold votes or receipts that cannot be had again.

use std::fs::File;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use reknit::guardian::Error;
use reknit::store::file;

/// A file that was named with `--out`, or else the command's usual one.
#[derive(Clone, Copy)]
pub struct OutFile<'a> {
    named: Option<&'a Path>,
    usual: &'static str,
}

impl<'a> OutFile<'a> {
    /// Fails at once if the named file exists.
    pub fn new(named: Option<&'a Path>, usual: &'static str) -> Result<Self> {
        named.map(expect_new).transpose()?;
        Ok(Self { named, usual })
    }

    pub fn path(self) -> &'a Path {
        self.named.unwrap_or(Path::new(self.usual))
    }

    /// The usual name goes to the newest file, since that is the one which the next command reads.
    pub fn write(self, save: impl FnOnce(&Path) -> Result<(), Error>) -> Result<()> {
        if self.named.is_some() {
            return Ok(save(self.path())?);
        }
        // Another command may be writing the same name.
        let folder = File::open(".").context("cannot open the working directory")?;
        folder.lock().context("cannot lock the working directory: name a file with --out")?;
        if self.path().exists() {
            let aside = file::set_aside(self.path(), "old")?;
            tracing::info!("the earlier {:?} is now {aside:?}", self.path());
        }
        Ok(save(self.path())?)
    }
}

pub fn expect_new(out: &Path) -> Result<()> {
    ensure!(!out.exists(), "{out:?} already exists: name another file");
    let folder = out.parent().filter(|folder| !folder.as_os_str().is_empty());
    ensure!(folder.is_none_or(Path::is_dir), "there is no folder for {out:?}");
    Ok(())
}
