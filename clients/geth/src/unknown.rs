//! What reknit cannot read with certainty, and a start depends on. It is named and left as it is.

use reknit_chain::{Chain, HistoryKind, Part};
use reknit_driver::Error;
use reknit_supervise::text::printable;

use crate::error::Unknown;
use crate::files::Files;

/// Fails if a table of a freezer has a meta file of a later geth's.
pub fn ensure_known_tables(files: &dyn Files) -> Result<(), Unknown> {
    for table in files.ancient().tables() {
        if let Some(version) = table.newer_version() {
            let what = format!("the meta file of the freezer's table `{}`", table.layout().name);
            return Err(Unknown::NewerVersion { what, version: version.into() });
        }
    }
    Ok(())
}

/// Fails unless the freezer that was opened is surely the one that geth uses. `state_id` is how
/// many items of state history geth needs.
pub fn ensure_right_freezer(files: &dyn Files, chain: &Chain, state_id: u64) -> Result<(), Error> {
    let (ancient, surroundings) = (files.ancient(), files.surroundings());
    let end =
        chain.tables[&Part::Header].indexed().min(chain.frozen).saturating_sub(ancient.offset);
    if let Some((name, _)) = ancient.unknown_tables.iter().find(|(_, own)| (1..end).contains(*own))
    {
        return Err(Unknown::ShortTable(printable(name.chars())).into());
    }
    if surroundings.is_ancient_named {
        return Ok(());
    }
    if chain.is_elsewhere || ancient.is_untouched() && state_id > 0 {
        return Err(Unknown::AncientNotFound(ancient.folder.clone()).into());
    }
    // geth leaves the same gap when it cuts a damaged freezer. But then it stops, having written
    // nothing, and not having touched its history. Blocks that the engine has lost leave it too.
    let history = &ancient.histories[&HistoryKind::State];
    let mut is_history_outdated = history[0].indexed() < state_id;
    for table in history {
        is_history_outdated &= table.is_in_step()? && table.indexed() == history[0].indexed();
    }
    if (surroundings.has_last_run_written || is_history_outdated)
        && chain.freezer_ends_early(files)?
        && files.damage().iter().all(|damage| damage.lost.is_none())
    {
        return Err(Unknown::AncientOutdated(ancient.folder.clone()).into());
    }
    Ok(())
}
