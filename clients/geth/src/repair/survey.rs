//! Narrows wide ranges of the hash scheme down to where faults lie, as a check would.
//!
//! A round looks up every node in its ranges, which is too slow for much of a state.

use std::collections::HashSet;
use std::sync::Arc;

use reknit_chain::{GethState, state_keys};
use reknit_driver::{Error, Job, Session};
use reknit_ethereum::{ensure_outlines, find_holes};
use reknit_kv::{CancellationToken, Overlay};
use reknit_sweep::{Column, Scheme, Span, SpanSet, Sweep};
use reknit_trie::{B256, Item};

use super::passes::Pass;
use crate::check::hash_reader::HashReader;
use crate::files::{Files, GethFiles};

/// The share of a state whose lookups cost as much as a survey of all of it.
const MIN_WIDE_SHARE: f64 = 1.0 / 32.0;
/// The flat state that one job hashes.
const JOB_BYTES: u64 = 16 << 20;

/// The spans of `pass` that a round must sweep. `patched` are `files` with all that is written.
pub async fn narrow(
    session: &Session,
    files: Arc<GethFiles>,
    patched: GethFiles,
    pass: &Pass,
) -> Result<SpanSet, Error> {
    if pass.scheme != Scheme::Hash {
        return Ok(pass.ranges.state.clone());
    }
    let patched = Arc::new(patched);
    let (sized, spans) = (patched.clone(), pass.ranges.state.spans());
    let cut_up = move |_: &CancellationToken| Ok(parts_if_wide(&sized, &spans));
    let Some(parts) = session.blocking("size ranges", cut_up).await? else {
        return Ok(pass.ranges.state.clone());
    };

    ensure_outlines(session, Arc::new(HashReader(files))).await?;
    let (store, tops) = (Arc::new(HashReader(patched.clone())), vec![Item::root(pass.root)]);
    let holes = find_holes(session, store, tops, &mut |_, _| {}).await?.holes;
    if holes.unnamed > 0 {
        return Ok(pass.ranges.state.clone());
    }
    let mut narrowed = SpanSet::default();
    holes.named.iter().for_each(|hole| narrowed.add(hole.span()));
    if pass.flat.is_some() {
        let hashes = holes.named.iter().filter_map(|hole| Some(hole.item()?.hash)).collect();
        let rehash = Arc::new(Rehash { files: patched, pass: pass.clone(), holes: hashes });
        let jobs = parts.into_iter().map(|span| RehashJob { rehash: rehash.clone(), span });
        let take =
            async |unproven: Vec<Span>| unproven.into_iter().for_each(|own| narrowed.add(own));
        session.run_jobs(jobs, take).await?;
    }
    Ok(narrowed)
}

/// None if `spans` hold too little of the accounts, and of the flat state.
fn parts_if_wide(files: &GethFiles, spans: &[Span]) -> Option<Vec<Span>> {
    let flat_bytes = |span: Span| {
        let bytes = |column| files.size(&state_keys::range(column, span));
        bytes(Column::Accounts) + bytes(Column::Slots)
    };
    let parts: Vec<(Span, u64)> =
        spans.iter().flat_map(|span| span.split(JOB_BYTES, flat_bytes)).collect();
    let bytes: u64 = parts.iter().map(|(_, bytes)| bytes).sum();
    let share_of_flat = bytes as f64 / flat_bytes(Span::ALL).max(1) as f64;
    let share_of_accounts: f64 = spans.iter().map(Span::share_of_accounts).sum();
    if share_of_flat.max(share_of_accounts) < MIN_WIDE_SHARE {
        return None;
    }
    Some(parts.into_iter().map(|(part, _)| part).collect())
}

struct Rehash {
    files: Arc<GethFiles>,
    pass: Pass,
    holes: HashSet<B256>,
}

#[derive(Clone)]
struct RehashJob {
    rehash: Arc<Rehash>,
    span: Span,
}

impl Job for RehashJob {
    type Output = Vec<Span>;

    fn run(&self, cancel: &CancellationToken) -> Result<Vec<Span>, Error> {
        let Rehash { files, pass, holes } = &*self.rehash;
        let snapshot = &Overlay { store: &**files, changes: &*pass.changes };
        let state = &GethState { snapshot, scheme: Scheme::Hash };
        let sweep = Sweep { state, root: pass.root, flat: pass.flat.as_ref(), codes: None };
        Ok(sweep.unproven(self.span, holes, cancel)?)
    }
}
