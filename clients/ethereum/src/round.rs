//! One sweep of the ranges where faults lie, which mends each fault as it meets it.

use std::sync::Arc;

use alloy_primitives::{Bytes, keccak256};
use reknit_driver::{Error, FaultCounts, FaultList, Findings, Job, Session, Workspace};
use reknit_kv::{CancellationToken, Snapshot};
use reknit_mend::{NodeRebuilder, Outcome, RecoverySource, StateWriter, Supply};
use reknit_sweep::{
    CodeIndex, Defect, Fault, FlatExtent, Mender, Scheme, Span, StateReader, Sweep,
};
use reknit_trie::{B256, Item};

use crate::fault_ranges::FaultRanges;
use crate::patch::{Patch, PatchWriter, StateKeys};
use crate::recorder::Recorder;
use crate::shares::Shares;
use crate::tally::Tally;

/// How many holes a round remembers by name. Later rounds get to the rest as these are filled.
const MAX_WANTED: usize = 16_384;
/// One code or node is too little work for an actor.
const CODES_PER_JOB: usize = 32;
const NODES_PER_JOB: usize = 1024;
/// Above this depth of the account trie, a node has too much below it to read all of that back.
const TOP_LEVELS: usize = 3;
/// For this share of the accounts, hashing all codes in one scan is cheaper than looking theirs up.
const MIN_SHARE_TO_SCAN_CODES: f64 = 0.25;

/// A client's state, with all that earlier rounds have written.
pub trait MendableState: StateReader + Send + Sync {
    /// How it is stored.
    fn keys(&self) -> &dyn StateKeys;

    /// What the client lays over its database, if anything.
    fn journal(&self) -> Option<&dyn Snapshot> {
        None
    }

    /// Every value that its files still have.
    fn versions(&self) -> Arc<dyn RecoverySource>;
}

/// What a round sweeps.
pub struct Round {
    /// The state.
    pub state: Arc<dyn MendableState>,
    /// Its root.
    pub root: B256,
    /// How much of its flat state is in use.
    pub flat: Option<FlatExtent>,
    /// Where to look.
    pub ranges: FaultRanges,
}

/// Where a round takes its values from, and where it puts them.
pub struct Mending {
    /// All sources but the state itself.
    pub supply: Supply,
    /// Takes the values.
    pub patch: Patch,
}

/// What a round has done.
#[derive(Default)]
pub struct RoundResult {
    /// The values that it put in the patch.
    pub written: FaultCounts,
    /// The faults that were not mended.
    pub left: Tally,
    /// The nodes and codes among them, to ask peers for.
    pub wanted: Vec<Item>,
    /// Those of them below which all is lost.
    pub bare: Vec<Item>,
    /// Where those faults lie, and the mended nodes below which nothing has been checked yet.
    pub open: FaultRanges,
    /// Every place that had a fault.
    pub touched: FaultRanges,
}

impl RoundResult {
    fn merge(&mut self, other: Self) {
        self.written += other.written;
        self.left.merge(other.left);
        self.wanted.extend(other.wanted);
        self.wanted.truncate(MAX_WANTED);
        self.bare.extend(other.bare);
        self.bare.truncate(MAX_WANTED);
        self.open.merge(&other.open);
        self.touched.merge(&other.touched);
    }

    fn note(&mut self, fault: Fault, outcome: Outcome, recorder: &mut Recorder) {
        if outcome == Outcome::Passed {
            return self.open.add(&fault);
        }
        let is_at_top =
            matches!(fault, Fault::Node { account: None, path, .. } if path.len() < TOP_LEVELS);
        if outcome == Outcome::Uncovered || outcome == Outcome::Mended && is_at_top {
            let first = fault.span().first;
            self.touched.state.add(Span { first, last: first });
        } else {
            self.touched.add(&fault);
        }
        if outcome != Outcome::Mended {
            self.open.add(&fault);
            self.open.is_unchecked |= outcome == Outcome::Uncovered;
        }
        if matches!(outcome, Outcome::Left | Outcome::Bare) {
            recorder.record(fault);
            if self.wanted.len() < MAX_WANTED {
                self.wanted.extend(fault.item());
                self.bare.extend(fault.item().filter(|_| outcome == Outcome::Bare));
            }
        }
    }
}

impl Round {
    /// With no `mending` it only checks. The faults that it leaves replace those that were listed
    /// before.
    pub async fn run(
        self,
        session: &Session,
        mending: Option<Mending>,
    ) -> Result<RoundResult, Error> {
        let (workspace, spans) = (session.workspace.clone(), self.ranges.state.spans());
        let workers = session.setup.config.worker_count();
        let cut_up = move |cancel: &CancellationToken| {
            workspace.drop_lists();
            let mut codes = CodeIndex::default();
            if self.state.scheme() == Scheme::Path
                && spans.iter().map(Span::share_of_accounts).sum::<f64>() >= MIN_SHARE_TO_SCAN_CODES
            {
                codes = CodeIndex::scan(&*self.state, Span::ALL, cancel, &mut drop)?;
            }
            Ok(Arc::new(Shared { round: self, spans, codes, workspace, mending }).jobs(workers))
        };
        let jobs = session.blocking("plan round", cut_up).await?;
        let mut result = RoundResult::default();
        session.run_jobs(jobs, async |part| result.merge(part)).await?;
        Ok(result)
    }
}

/// What all jobs of a round have.
struct Shared {
    round: Round,
    /// The round's spans of the state, in order.
    spans: Vec<Span>,
    codes: CodeIndex,
    workspace: Arc<Workspace>,
    mending: Option<Mending>,
}

/// The part of a round that one actor does.
#[derive(Clone)]
struct RoundJob {
    shared: Arc<Shared>,
    number: usize,
    places: Places,
}

#[derive(Clone)]
enum Places {
    OfState(Vec<Span>),
    /// Among the stored codes, which sort by their own hashes.
    OfCodes(Vec<Span>),
    /// Nodes that the check has rebuilt, and below which it has looked.
    Rebuilt(Vec<(Item, Bytes)>),
}

impl Shared {
    fn jobs(self: Arc<Self>, workers: usize) -> Vec<RoundJob> {
        let mut copies: Vec<Arc<dyn RecoverySource>> = vec![self.round.state.versions()];
        copies.extend(self.mending.iter().flat_map(|mending| mending.supply.sources.clone()));
        let shares = Shares::of(&self.spans, &copies, self.round.state.scheme(), workers);
        let mut groups: Vec<Places> = shares.into_iter().map(Places::OfState).collect();
        let FaultRanges { codes, rebuilt, .. } = &self.round.ranges;
        let codes = codes.spans();
        groups.extend(codes.chunks(CODES_PER_JOB).map(|spans| Places::OfCodes(spans.to_vec())));
        groups.extend(rebuilt.chunks(NODES_PER_JOB).map(|nodes| Places::Rebuilt(nodes.to_vec())));
        let job = |(number, places)| RoundJob { shared: self.clone(), number, places };
        groups.into_iter().enumerate().map(job).collect()
    }
}

impl Job for RoundJob {
    type Output = RoundResult;

    fn run(&self, cancel: &CancellationToken) -> Result<RoundResult, Error> {
        let Shared { round, spans, codes, workspace, mending } = &*self.shared;
        let state = &*round.state;
        let sweep =
            Sweep { state, root: round.root, flat: round.flat.as_ref(), codes: Some(codes) };
        let mut result = RoundResult::default();
        let mut recorder = Recorder::new(FaultList::new(workspace, self.number));
        let note = &mut |fault, outcome| result.note(fault, outcome, &mut recorder);

        let mut written = FaultCounts::default();
        if let Some(Mending { supply, patch }) = mending {
            let mut writer = PatchWriter::new(patch, state.keys(), state.journal());
            if let Places::Rebuilt(nodes) = &self.places {
                for (node, value) in nodes {
                    if keccak256(value) != node.hash || !writer.put_item(node, value)? {
                        note(Fault::of_item(node, Defect::Missing), Outcome::Left);
                    }
                }
            } else {
                let rebuilder = NodeRebuilder::new(sweep, spans, supply, cancel, &mut writer, note);
                self.mend(state, rebuilder, cancel)?;
            }
            written = writer.finish()?;
        } else {
            self.check(sweep, cancel, &mut |fault| note(fault, Outcome::Left))?;
        }
        Ok(RoundResult { written, left: recorder.close(), ..result })
    }
}

impl RoundJob {
    fn mend(
        &self,
        state: &dyn StateReader,
        mut rebuilder: NodeRebuilder<'_>,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        match &self.places {
            Places::OfState(spans) => spans.iter().try_for_each(|span| rebuilder.run(*span))?,
            Places::OfCodes(spans) => {
                let mut mended = Ok(());
                let mend = &mut |fault| {
                    if mended.is_ok() {
                        mended = rebuilder.take_fault(fault, &[]);
                    }
                };
                for span in spans {
                    CodeIndex::scan(state, *span, cancel, mend)?;
                }
                mended?;
            }
            Places::Rebuilt(_) => {}
        }
        Ok(())
    }

    fn check(
        &self,
        sweep: Sweep<'_>,
        cancel: &CancellationToken,
        on_fault: &mut dyn FnMut(Fault),
    ) -> Result<(), Error> {
        match &self.places {
            Places::OfState(spans) => {
                for span in spans {
                    sweep.run(*span, cancel, on_fault)?;
                }
            }
            Places::OfCodes(spans) => {
                for span in spans {
                    CodeIndex::scan(sweep.state, *span, cancel, on_fault)?;
                }
            }
            Places::Rebuilt(nodes) => {
                for (node, _) in nodes {
                    match sweep.state.item(node)? {
                        Some(stored) if keccak256(&stored) == node.hash => {}
                        Some(_) => on_fault(Fault::of_item(node, Defect::Wrong)),
                        None => on_fault(Fault::of_item(node, Defect::Missing)),
                    }
                }
            }
        }
        Ok(())
    }
}
