//! Checks the checkpoint's invariant from outside, against states whose every place is known.

use std::collections::HashSet;
use std::sync::Arc;

use reknit_kv::CancellationToken;

use super::{State, holes};
use crate::checkpoint::{Basis, Phase, Sharing, Stored, Walk};
use crate::journal::{self, Staging};
use crate::lists::{List, Lists};
use crate::{Item, Keying, Kind, NodeStore};

/// What is stored must pass a restart's audit.
pub fn check_records(store: &dyn NodeStore) -> Result<Stored, String> {
    match journal::load_and_audit(store, &CancellationToken::new()) {
        Ok(stored) => Ok(stored.unwrap_or_default()),
        Err(error) => Err(format!("the stored records fail their audit: {error}")),
    }
}

/// What `stored` says must be true. Every root that it names is one of `states`.
pub fn check_claims(
    store: Arc<dyn NodeStore>,
    stored: &Stored,
    states: &[State],
) -> Result<(), String> {
    // Where the host has replaced the top node, the next request throws all of it away.
    let replaced_top = stored.root_in_place().map(Item::root).filter(|top| !is_held(&*store, top));
    if store.keying() == Keying::Path && replaced_top.is_some() {
        return Ok(());
    }
    if let Some(root) = stored.complete().iter().find(|root| !holes(&*store, **root).is_empty()) {
        return Err(format!("{root} is recorded as complete, but has holes"));
    }
    match stored.walk() {
        Some(walk) if walk.basis() != Basis::Doubted => check_walk(store, walk, states),
        _ => Ok(()),
    }
}

fn check_walk(store: Arc<dyn NodeStore>, walk: &Walk, states: &[State]) -> Result<(), String> {
    let root = walk.root();
    let state = states.iter().find(|state| state.root == root).ok_or("an unknown root")?;
    let own = walk.all_lists().next().expect("a walk has lists");
    let mut pending = items(&*store, own, List::Queue);
    let frontier = items(&*store, own, List::Frontier);
    if !walk.may_hold_stale_entries() {
        check_exact(state, &[&pending[..], &frontier[..]].concat())?;
    }
    if let Phase::Switching { lists } = walk.phase() {
        pending.extend(items(&*store, lists, List::Skipped));
    }
    if walk.sharing() != Sharing::Covered {
        pending.extend(items(&*store, own, List::Skipped));
    }
    // An old root's hole is dropped unwalked. It counts only for those that share its content.
    let (current, stale): (Vec<Item>, Vec<Item>) =
        frontier.into_iter().partition(|entry| state.has(entry));
    pending.extend(current);
    let places: HashSet<&Item> = pending.iter().flat_map(|entry| below(states, entry)).collect();
    let shared = stale.iter().flat_map(|entry| below(states, entry)).chain(places.iter().copied());
    let contents: HashSet<_> = shared.map(Item::content).collect();

    let is_by_hash = |item: &Item| store.keying() == Keying::Hash || item.kind == Kind::Code;
    let is_covered = |item: &Item| {
        places.contains(item) || (is_by_hash(item) && contents.contains(&item.content()))
    };
    let view = if walk.is_switching() { Arc::new(Staging(store.clone())) } else { store.clone() };
    match state.items.iter().find(|(item, _)| !is_covered(item) && !is_held(&*view, item)) {
        Some((lost, _)) => Err(format!("{lost} is a hole of {root} that no entry covers")),
        None => Ok(()),
    }
}

/// Until the pivot moves, every entry is the root's, and no work is listed twice.
fn check_exact(state: &State, pending: &[Item]) -> Result<(), String> {
    if let Some(stale) = pending.iter().find(|entry| !state.has(entry)) {
        return Err(format!("{stale} is pending, but is not in {}", state.root));
    }
    let places: Vec<&Item> = pending.iter().flat_map(|entry| state.below(entry)).collect();
    if places.iter().collect::<HashSet<_>>().len() != places.len() {
        return Err("a place is pending twice".into());
    }
    Ok(())
}

/// `entry` and all that it leads to, in whichever state has it.
fn below<'a>(states: &'a [State], entry: &'a Item) -> impl Iterator<Item = &'a Item> {
    let home = states.iter().find(|state| state.has(entry));
    home.into_iter().flat_map(|state| state.below(entry))
}

fn items(store: &dyn NodeStore, lists: &Lists, list: List) -> Vec<Item> {
    let entries = lists.all(store, list).flat_map(|page| page.unwrap().block.entries().unwrap());
    entries.map(|entry| entry.item).collect()
}

pub fn is_held(store: &dyn NodeStore, item: &Item) -> bool {
    store.check(item).unwrap().sound().is_some()
}
