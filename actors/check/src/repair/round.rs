//! One sweep of the places where faults lie, which mends each fault as it meets it.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use reknit_mend::{Mender, Spare, Value};
use reknit_sweep::{CodeIndex, Fault, Overlay, Span, StoreError, Sweep};
use reknit_trie::{B256, Item};

use super::passes::Pass;
use super::patch::Patch;
use crate::counts::FaultCounts;
use crate::error::Error;
use crate::files::{Files, GethFiles};
use crate::places::Places;
use crate::shard::Work;
use crate::tally::Tally;
use crate::workspace::Workspace;

/// How many holes a round remembers by name. Later rounds get to the rest as these are filled.
pub const MAX_WANTED: usize = 16_384;
/// Most spans hold one fault, which is too little work for an actor.
const SPANS_PER_SHARE: usize = 32;
const MAX_SHARE_BYTES: u64 = 64 << 20;

/// Where a round takes its values from, and where it puts them.
pub struct Supply {
    pub spares: Vec<Arc<dyn Spare>>,
    pub fetched: HashMap<B256, Vec<u8>>,
    pub hopeless: HashSet<Item>,
    pub patch: Patch,
}

pub struct Round {
    /// With all that earlier rounds have written.
    pub files: GethFiles,
    pub pass: Pass,
    pub workspace: Arc<Workspace>,
    /// With none, it only checks.
    pub supply: Option<Supply>,
}

#[derive(Default)]
pub struct Swept {
    pub written: FaultCounts,
    /// The faults that were not mended.
    pub left: Tally,
    pub wanted: Vec<Item>,
    /// Where those lie, and the holes below which nothing has been checked yet.
    pub open: Places,
}

impl Swept {
    pub fn merge(&mut self, other: Self) {
        self.written.add(other.written);
        self.left.merge(other.left);
        self.wanted.extend(other.wanted);
        self.wanted.truncate(MAX_WANTED);
        self.open.merge(&other.open);
    }
}

/// The part of a round that one shard does.
#[derive(Clone)]
pub struct Share {
    round: Arc<Round>,
    pub part: usize,
    spans: Vec<Span>,
    is_of_codes: bool,
}

impl Round {
    pub fn shares(self: Arc<Self>) -> Vec<Share> {
        let size = |span: Span| {
            let ranges = [
                span.account_nodes(),
                span.storage_nodes(),
                span.flat_accounts(),
                span.flat_slots(),
            ];
            ranges.iter().map(|range| self.files.size(range)).sum()
        };
        let mut groups = Vec::new();
        let mut small = Vec::new();
        for span in self.pass.places.state.spans() {
            let parts = if span.first == span.last {
                vec![(span, 0)]
            } else {
                span.split(MAX_SHARE_BYTES, size)
            };
            for (part, bytes) in parts {
                match bytes > MAX_SHARE_BYTES / SPANS_PER_SHARE as u64 {
                    true => groups.push((vec![part], false)),
                    false => small.push(part),
                }
            }
        }
        groups.extend(small.chunks(SPANS_PER_SHARE).map(|spans| (spans.to_vec(), false)));
        groups.extend(
            self.pass
                .places
                .codes
                .spans()
                .chunks(SPANS_PER_SHARE)
                .map(|spans| (spans.to_vec(), true)),
        );
        let share =
            |(part, (spans, is_of_codes))| Share { round: self.clone(), part, spans, is_of_codes };
        groups.into_iter().enumerate().map(share).collect()
    }
}

impl Work for Share {
    type Output = Swept;

    fn run(&self, is_cancelled: &dyn Fn() -> bool) -> Result<Swept, Error> {
        let Round { files, pass, workspace, supply } = &*self.round;
        let store = &Overlay { store: files, changes: &pass.changes };
        let codes = &CodeIndex::default();
        let sweep = Sweep {
            store,
            scheme: pass.scheme,
            root: pass.root,
            flat: pass.flat.as_ref(),
            codes: Some(codes),
        };
        let mut swept = Swept::default();
        let mut recorder = workspace.recorder(self.part);
        let failure = Cell::new(None);
        let has_failed = Cell::new(false);
        let mut handle = |fault: Fault, leaf: &[u8]| {
            let mended = match supply {
                Some(supply) if !has_failed.get() => {
                    let context = Context { sweep, pass, supply, is_cancelled };
                    context.mend(fault, leaf, &mut swept.written)
                }
                _ => Ok(false),
            };
            match mended {
                Ok(true) if matches!(fault, Fault::Node { .. }) => swept.open.add(&fault),
                Ok(true) => {}
                Ok(false) => {
                    recorder.record(fault);
                    swept.open.add(&fault);
                    swept.wanted.extend(fault.item().filter(|_| swept.wanted.len() < MAX_WANTED));
                }
                Err(error) => {
                    failure.set(Some(error));
                    has_failed.set(true);
                }
            }
        };
        let must_stop = &|| has_failed.get() || is_cancelled();
        for span in &self.spans {
            let result = match self.is_of_codes {
                true => CodeIndex::scan(store, *span, must_stop, &mut |fault| handle(fault, &[]))
                    .map(drop),
                false => sweep.run_with_leaves(*span, must_stop, &mut handle).map(drop),
            };
            failure.take().map_or(result, Err)?;
        }
        swept.left = recorder.close();
        Ok(swept)
    }
}

struct Context<'a> {
    sweep: Sweep<'a>,
    pass: &'a Pass,
    supply: &'a Supply,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl Context<'_> {
    fn mend(
        &self,
        fault: Fault,
        leaf: &[u8],
        written: &mut FaultCounts,
    ) -> Result<bool, reknit_sweep::Error> {
        let Self { sweep, pass, supply, is_cancelled } = *self;
        let counts = Cell::from_mut(written);
        // The journal's own value is wrong, and a write below it would only spoil the state on disk.
        let is_in_journal = Cell::new(false);
        let write = &|kind: Value, key: &[u8], value: &[u8]| -> Result<(), StoreError> {
            if pass.changes.contains_key(key) {
                is_in_journal.set(true);
                return Ok(());
            }
            counts.set(with_one_more(counts.get(), kind));
            Ok(supply.patch.put(key, value)?)
        };
        let spares: Vec<&dyn Spare> = supply.spares.iter().map(Arc::as_ref).collect();
        let Supply { fetched, hopeless, .. } = supply;
        let mender = Mender { sweep, spares: &spares, fetched, hopeless, is_cancelled, write };
        Ok(mender.mend(fault, leaf)? && !is_in_journal.get())
    }
}

fn with_one_more(mut counts: FaultCounts, kind: Value) -> FaultCounts {
    match kind {
        Value::Node => counts.nodes += 1,
        Value::Code => counts.codes += 1,
        Value::Flat => counts.flat += 1,
    }
    counts
}
