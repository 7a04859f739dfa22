//! The app's record of each version, which lists its stores' root hashes.

use reknit_driver::Error;

use super::draft::Draft;
use crate::app_store::commit_info_key;
use crate::files::APP;
use crate::heights;
use crate::proto::{CommitId, CommitInfo, StoreInfo};

/// The stores' root hashes at `version`, proved by the app hash that consensus has.
pub fn proved_info(draft: &Draft<'_>, version: u64) -> Result<Option<CommitInfo>, Error> {
    let (files, app) = (&draft.files, draft.files.app());
    let Some(expected) = heights::app_hash_after(files, version)? else { return Ok(None) };
    let is_proved = |info: &CommitInfo| expected == info.app_hash();
    if let Some(stored) = app.commit_info(version)?.filter(is_proved) {
        return Ok(Some(stored));
    }
    let timestamp = files.blocks().header(version)?.unwrap_or_default().time;
    let mut rebuilt = CommitInfo { version, stores: Vec::new(), timestamp };
    for name in app.store_names()? {
        if let Some(hash) = app.tree(&name).root_hash(version)? {
            let commit_id = CommitId { version: version as i64, hash: hash.to_vec() };
            rebuilt.stores.push(StoreInfo { name, commit_id });
        }
    }
    let offered = draft.sources.iter().filter_map(|source| source.commit_info(version));
    Ok([rebuilt].into_iter().chain(offered).find(is_proved))
}

pub fn restore_info(draft: &mut Draft<'_>, info: &CommitInfo) -> Result<(), Error> {
    if draft.files.app().commit_info(info.version)?.as_ref() != Some(info) {
        draft.put_message(APP, &commit_info_key(info.version), info)?;
        draft.written.metadata += 1;
    }
    Ok(())
}
