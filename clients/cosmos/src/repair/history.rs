//! Mends the kept versions before the newest, or gives up those that stay damaged.

use std::collections::BTreeMap;

use reknit_driver::Error;
use reknit_iavl::{Hash, Limits, Piece, Sweep};
use reknit_supervise::text::printable;

use super::commit_records::{proved_info, restore_info};
use super::draft::Draft;
use super::tree;
use crate::check::CosmosCheck;
use crate::files::APP;
use crate::findings::Findings;
use crate::heights;
use crate::old_versions::{Group, root_hash};
use crate::trees::Top;

fn faulty_groups<'a>(
    check: &'a CosmosCheck,
    findings: &'a Findings,
) -> impl Iterator<Item = &'a Group> {
    findings.faulty_groups.iter().map(|number| &check.old_versions.groups[*number])
}

/// Mends their commit records, and then their trees.
pub fn mend(draft: &mut Draft<'_>, check: &CosmosCheck, findings: &Findings) -> Result<(), Error> {
    let kept = check.first_version()..check.inspection.version;
    let spans = findings
        .faulty_spans
        .iter()
        .flat_map(|first| heights::span_from(*first, check.inspection.extent));
    for version in spans.filter(|version| kept.contains(version)) {
        if let Some(info) = proved_info(draft, version)? {
            restore_info(draft, &info)?;
        }
    }
    draft.flush()?;
    for group in faulty_groups(check, findings) {
        let roots = group.roots(&draft.files)?;
        tree::mend(draft, &group.store, &roots, group.limits(check.piece_size), &mut Vec::new())?;
    }
    Ok(())
}

/// Has each store begin after its last version that is not whole. Only the roots go, since what
/// else those versions alone use cannot be told through their holes.
pub fn discard(
    draft: &mut Draft<'_>,
    check: &CosmosCheck,
    findings: &Findings,
) -> Result<(), Error> {
    let newest = draft.files.app().latest()?.unwrap_or(0);
    let mut last_breaches: BTreeMap<&str, u64> = BTreeMap::new();
    for group in faulty_groups(check, findings) {
        let mut roots = group.roots(&draft.files)?;
        roots.retain(|(version, _)| *version < newest);
        let limits = group.limits(check.piece_size);
        if let Some(version) = last_breach(draft, &group.store, &roots, limits, &mut Vec::new())? {
            let last = last_breaches.entry(&group.store).or_default();
            *last = version.max(*last);
        }
    }
    for (store, last_breach) in last_breaches {
        let own = check.old_versions.groups.iter().find(|group| group.store == store);
        let checked_from = own.map_or(newest, |group| *group.versions.start());
        let damaged = last_breach.max(checked_from);
        let Some(first) = first_whole(draft, store, damaged, newest, check.piece_size)? else {
            continue;
        };
        let tree = draft.files.app().tree(store);
        // A check leaves out the one that pruning may be halfway through.
        for version in checked_from.saturating_sub(1)..first {
            tree.unroot(version)?.iter().try_for_each(|write| draft.write(APP, write))?;
        }
        draft.written.history += first - checked_from;
        let name = printable(store.chars());
        draft.steps.push(format!("give up the versions of store {name} before {first}"));
    }
    draft.flush()
}

/// The newest version that has made a node with a breach below it. `sound` is as for [`tree::mend`].
fn last_breach(
    draft: &Draft<'_>,
    store: &str,
    roots: &[(u64, Hash)],
    limits: Limits,
    sound: &mut Vec<Piece>,
) -> Result<Option<u64>, Error> {
    let tree = draft.files.app().tree(store);
    let top = Top::sweep(&tree, roots, limits, draft.cancel)?;
    let mut last = top.breaches.iter().map(|breach| breach.piece.id.version).max();
    for piece in top.pieces {
        if sound.contains(&piece) {
            continue;
        }
        let whole = Limits { piece_size: 0, ..limits };
        let sweep = Sweep::run(&tree, std::slice::from_ref(&piece), whole, draft.cancel)?;
        if sweep.breaches.is_empty() {
            sound.push(piece);
        }
        last = last.max(sweep.breaches.iter().map(|breach| breach.piece.id.version).max());
    }
    Ok(last)
}

/// The oldest whole version after `damaged`, if `newest` is whole. No later version has made a
/// damaged node, so all after a whole one are whole.
fn first_whole(
    draft: &Draft<'_>,
    store: &str,
    mut damaged: u64,
    newest: u64,
    piece_size: u64,
) -> Result<Option<u64>, Error> {
    let (limits, mut sound) = (Limits { piece_size, oldest_version: 0 }, Vec::new());
    let mut is_whole = |version: u64| {
        let Some(hash) = root_hash(&draft.files, store, version)? else { return Ok(false) };
        let breach = last_breach(draft, store, &[(version, hash)], limits, &mut sound)?;
        Ok::<_, Error>(breach.is_none())
    };
    if !is_whole(newest)? {
        return Ok(None);
    }
    let mut whole = newest;
    while damaged + 1 < whole {
        let middle = damaged + (whole - damaged) / 2;
        if is_whole(middle)? {
            whole = middle;
        } else {
            damaged = middle;
        }
    }
    Ok(Some(whole))
}
