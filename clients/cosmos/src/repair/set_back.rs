//! Whether the app may go back to a version, and the writes that take it there.

use reknit_driver::Error;
use reknit_iavl::Node;

use super::draft::Draft;
use crate::app_store::{LATEST_KEY, commit_info_key, encode_latest};
use crate::files::APP;
use crate::heights::{self, SetChecker};
use crate::home::Signed;
use crate::inspect::Inspection;
use crate::proto::CommitInfo;

const UPGRADE_STORE: &str = "upgrade";
/// The SDK's upgrade module writes a key with this first byte when it applies an upgrade.
const UPGRADE_DONE: u8 = 1;

/// Why a node that has `executed` up to that height could not replay its blocks after `version`, if
/// it could not.
pub fn obstacle(
    draft: &Draft<'_>,
    now: &Inspection,
    executed: u64,
    version: u64,
) -> Result<Option<String>, Error> {
    let (files, top, base) = (&draft.files, now.top(), now.extent.base);
    if version < top && (version + 1 < base || now.extent.height == 0) {
        return Ok(Some(format!(
            "block {} is pruned, and the node needs it to replay",
            version + 1
        )));
    }
    if version < executed
        && let Some(height) = upgrade_after(draft, now, executed, version + 1)?
    {
        return Ok(Some(format!(
            "the chain was upgraded at height {height}, and the blocks before that need the older binary"
        )));
    }
    // With blocks lost, consensus resumes at heights that the app had executed. Only the signing
    // state then keeps the validator from signing there again.
    if let Signed::UpTo(signed) = now.signed
        && executed > top
        && (1..executed).contains(&signed)
    {
        return Ok(Some(format!(
            "blocks up to {executed} are lost, and priv_validator_state.json ends before that, at {signed}"
        )));
    }
    let mut sets = SetChecker::default();
    for height in version + 1..=top {
        draft.ensure_running()?;
        if let Some(flaw) = heights::block_flaw(files, height, base)? {
            return Ok(Some(flaw));
        }
        if !sets.is_sound(files, height - 1)? {
            return Ok(Some(format!("the validator set of height {} is lost", height - 1)));
        }
    }
    Ok(None)
}

/// The height of an upgrade after `first_replayed`. One at that very block is the new binary's to run.
fn upgrade_after(
    draft: &Draft<'_>,
    now: &Inspection,
    executed: u64,
    first_replayed: u64,
) -> Result<Option<u64>, Error> {
    let (app, later) = (draft.files.app(), first_replayed + 1..=now.top());
    let mut upgrade = draft.files.home.upgrade_height().filter(|height| later.contains(height));
    app.tree(UPGRADE_STORE).for_each_node(later.clone(), draft.cancel, |id, node| {
        if matches!(node, Node::Leaf { key: [UPGRADE_DONE, ..], .. }) {
            upgrade = Some(id.version);
        }
    })?;
    let names =
        |info: CommitInfo| info.stores.into_iter().map(|store| store.name).collect::<Vec<_>>();
    let mut before = None;
    for version in first_replayed..=now.top().min(executed) {
        let Some(stores) = heights::commit_info(&draft.files, version)?.map(names) else {
            continue;
        };
        if before.replace(stores.clone()).is_some_and(|before| before != stores) {
            upgrade = Some(version);
        }
    }
    Ok(upgrade)
}

/// Deletes every version after `version` in one store. Gives whether there was any.
pub fn cut_store(draft: &mut Draft<'_>, store: &str, version: u64) -> Result<bool, Error> {
    let tree = draft.files.app().tree(store);
    let later = tree.keys_of(version + 1..=u64::MAX);
    // A store that an upgrade has added since must not keep its fast index either.
    let is_added_since =
        tree.newest_version(version)? > version && !tree.has_nodes_up_to(version)?;
    let keys = if is_added_since { tree.keys() } else { later };
    let database = draft.files.databases[APP].clone();
    let mut cursor = database.cursor(&keys.from, &keys.to);
    let mut has_cut = false;
    while let Some((key, _)) = cursor.next()? {
        draft.ensure_running()?;
        draft.delete(APP, key)?;
        has_cut = true;
    }
    Ok(has_cut)
}

/// Makes `version` the app's newest.
pub fn record(draft: &mut Draft<'_>, now: &Inspection, version: u64) -> Result<(), Error> {
    let mut later = version + 1;
    loop {
        let key = commit_info_key(later);
        if draft.files.databases[APP].get(&key)?.is_some() {
            draft.delete(APP, &key)?;
        } else if later > now.top() {
            break;
        }
        later += 1;
    }
    draft.put(APP, LATEST_KEY, &encode_latest(version))
}
