//! `repair --undo` and `--clean`: what becomes of the files that repairs have replaced.

use anyhow::Result;
use bytesize::ByteSize;
use reknit::check::{Setup, repair};
use serde_json::json;

use super::consent;
use super::flags::Flags;
use crate::app::{App, Output};

pub async fn undo(app: &App, flags: &Flags) -> Result<Output> {
    let mut database = repair::lock(Setup::new(&flags.dir))?;
    let is_undone = flags.yes || {
        let kept = database.undoable()?;
        let question = format!("Put back the files of before the last repair, from {kept:?}?");
        consent::ask(&app.scope, flags, &question).await?
    };
    let text = if is_undone {
        database.undo()?;
        "The files are as they were before the repair, with any damage that they had. Run \
         `reknit check` before you start the client."
    } else {
        "Nothing was changed. To undo the last repair, add --yes."
    };
    let json = json!({"undone": is_undone, "database": database.folder().to_string_lossy()});
    Ok(Output::new(&json, text)?.done_if(is_undone))
}

/// It works while the client runs, which is when an operator knows that the repair was good.
pub async fn clean(app: &App, flags: &Flags) -> Result<Output> {
    let kept = repair::kept_files(&flags.dir)?;
    let (folders, bytes) = (&kept.folders, kept.bytes);
    let size = ByteSize(bytes).display().si();
    let old_files = format!("{size} of old files in {folders:?}");
    let question = format!("Delete {old_files}? No repair can be undone afterwards.");
    let is_cleaned = folders.is_empty() || consent::ask(&app.scope, flags, &question).await?;
    let text = if folders.is_empty() {
        "No repair has kept any files, so there is nothing to delete.".into()
    } else if is_cleaned {
        kept.delete()?;
        format!("Deleted {old_files}.")
    } else {
        format!("Nothing was changed. To delete {old_files}, add --yes.")
    };
    let folders: Vec<_> = folders.iter().map(|folder| folder.to_string_lossy()).collect();
    let json = json!({"cleaned": is_cleaned, "folders": folders, "bytes": bytes});
    Ok(Output::new(&json, text)?.done_if(is_cleaned))
}
