//! Finds the holes in a state that is keyed by hash, by a descent whose buckets run on shards.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{Error, FaultList, Job, Session, TaskOutput, Walk, WalkContext, Workspace};
use reknit_kv::{CancellationToken, KeyRange};
use reknit_outline::{Descent, HashStore, Holes, Level, OutlineWriter, Outlines, Reached};
use reknit_trie::{B256, EMPTY_ROOT_HASH, Item, Kind};

use crate::recorder::Recorder;
use crate::tally::Tally;

/// What a node takes in a database, roughly. It serves only to estimate the progress.
const NODE_BYTES: u64 = 150;
/// The nodes that one task outlines.
const SHARE_BYTES: u64 = 32 << 20;

/// Where the outlines of the client's own files lie. They must show no value that a repair has
/// found, since a repair may give that up again.
pub fn outline_folder(workspace: &Workspace) -> PathBuf {
    workspace.unfinished().join("outlines")
}

/// Writes the outlines of `store`, unless the check has left some.
pub async fn ensure_outlines(session: &Session, store: Arc<dyn HashStore>) -> Result<(), Error> {
    let workspace = session.workspace.clone();
    let plan = move |_: &CancellationToken| {
        if !Outlines::open(&outline_folder(&workspace)).is_empty() {
            return Ok(Vec::new());
        }
        let job =
            |(share, _)| OutlineJob { store: store.clone(), workspace: workspace.clone(), share };
        Ok(outline_shares(&*store).map(job).collect())
    };
    let jobs = session.blocking("plan outlines", plan).await?;
    session.run_jobs(jobs, async |()| {}).await
}

/// Cuts the nodes by the first bytes of their hashes. Each share is a first and a last byte, and
/// comes with its size.
pub fn outline_shares(store: &dyn HashStore) -> impl Iterator<Item = ((u8, u8), u64)> + use<> {
    let bytes = store.size(Kind::Node, &KeyRange::ALL);
    let count = bytes.div_ceil(SHARE_BYTES).clamp(8, 256);
    let first = move |share: u64| share * 256 / count;
    (0..count).map(move |share| ((first(share) as u8, (first(share + 1) - 1) as u8), bytes / count))
}

/// Outlines one of [`outline_shares`]. The shares read every key of the nodes' range. Blocks.
pub fn outline_share(
    store: &dyn HashStore,
    (first, last): (u8, u8),
    workspace: &Workspace,
    cancel: &CancellationToken,
) -> Result<(), Error> {
    let mut outline =
        OutlineWriter::new(&outline_folder(workspace), store.size(Kind::Node, &KeyRange::ALL));
    let from = if first == 0 { Vec::new() } else { vec![first] };
    store.scan(Kind::Node, &KeyRange { from, ..KeyRange::under(&[last]) }, &mut |hash, node| {
        outline.add(hash, node);
        // A poll takes a mutex, so it is left to one hash in 256.
        hash[31] != 0 || !cancel.is_cancelled()
    })?;
    outline.finish();
    if cancel.is_cancelled() { Err(Error::INTERRUPTED) } else { Ok(()) }
}

#[derive(Clone)]
struct OutlineJob {
    store: Arc<dyn HashStore>,
    workspace: Arc<Workspace>,
    share: (u8, u8),
}

impl Job for OutlineJob {
    type Output = ();

    fn run(&self, cancel: &CancellationToken) -> Result<(), Error> {
        outline_share(&*self.store, self.share, &self.workspace, cancel)
    }
}

/// The stage of a check that finds the holes under a root.
pub struct HashWalk {
    /// The nodes and code.
    pub store: Arc<dyn HashStore>,
    /// The state's root.
    pub root: B256,
}

impl<F: From<Tally> + Send + 'static> Walk<F> for HashWalk {
    /// In bytes of the outline's shares.
    fn cost(&self) -> u64 {
        self.store.size(Kind::Node, &KeyRange::ALL) / 2 + 1
    }

    fn run<'a>(
        &'a self,
        context: WalkContext<'a>,
    ) -> LocalBoxFuture<'a, Result<TaskOutput<F>, Error>> {
        let WalkContext { session, fault_list, report_progress } = context;
        Box::pin(async move {
            let tops = vec![Item::root(self.root)];
            let Descended { holes, nodes_read } =
                find_holes(session, self.store.clone(), tops, report_progress).await?;
            let record = move |_: &CancellationToken| {
                Ok(TaskOutput { findings: record_holes(&holes, fault_list).into(), nodes_read })
            };
            session.blocking("list holes", record).await
        })
    }
}

/// The holes below some nodes.
pub struct Descended {
    /// The holes.
    pub holes: Holes,
    /// The sound nodes that this run has visited.
    pub nodes_read: u64,
}

/// Finds the holes at and below `tops`, from where an interrupted check stopped. `report_progress`
/// takes an estimate in percent, and the nodes that it has visited.
pub async fn find_holes(
    session: &Session,
    store: Arc<dyn HashStore>,
    mut tops: Vec<Item>,
    report_progress: &mut dyn FnMut(f64, u64),
) -> Result<Descended, Error> {
    tops.retain(|top| top.hash != EMPTY_ROOT_HASH);
    let folder = session.workspace.unfinished().join("descent");
    let (outlines, threads) =
        (outline_folder(&session.workspace), session.setup.config.worker_count());
    let own_folder = folder.clone();
    let open = move |_: &CancellationToken| {
        let expected = store.size(Kind::Node, &KeyRange::ALL) / NODE_BYTES + 1;
        let descent = Descent::open(&own_folder, store, Outlines::open(&outlines), tops, threads);
        Ok((descent.map_err(Error::io(own_folder))?, expected))
    };
    let (mut descent, expected) = session.blocking("open descent", open).await?;
    let inherited = descent.nodes();
    let mut report = |nodes: u64| {
        report_progress((100.0 * nodes as f64 / expected as f64).min(99.0), nodes - inherited);
    };
    let mut ended: Option<Reached> = None;
    loop {
        let own_folder = folder.clone();
        let step = move |_: &CancellationToken| {
            let level = ended.map_or(Ok(()), |reached| descent.end_level(reached));
            let level = level.and_then(|()| descent.begin_level());
            Ok((level.map_err(Error::io(own_folder))?, descent))
        };
        let level;
        (level, descent) = session.blocking("change level", step).await?;
        report(descent.nodes());
        let Some(level) = level.map(Arc::new) else { break };
        let job = |bucket| BucketJob { level: level.clone(), folder: folder.clone(), bucket };
        let reached = ended.insert(Reached::default());
        let take = async |own: Reached| {
            *reached += own;
            report(descent.nodes() + reached.nodes);
        };
        session.run_jobs(level.buckets().into_iter().map(job), take).await?;
    }
    let nodes_read = descent.nodes() - inherited;
    let finish = move |_: &CancellationToken| descent.finish().map_err(Error::io(folder));
    Ok(Descended { holes: session.blocking("close descent", finish).await?, nodes_read })
}

#[derive(Clone)]
struct BucketJob {
    level: Arc<Level>,
    folder: PathBuf,
    bucket: usize,
}

impl Job for BucketJob {
    type Output = Reached;

    fn run(&self, cancel: &CancellationToken) -> Result<Reached, Error> {
        self.level.visit(self.bucket, cancel).map_err(|error| match error {
            reknit_outline::Error::Read(error) => error.into(),
            reknit_outline::Error::Scratch(error) => Error::io(&self.folder)(error),
        })
    }
}

/// Records a fault for each hole that is named, and counts the others. Blocks.
pub fn record_holes(holes: &Holes, list: FaultList) -> Tally {
    let mut recorder = Recorder::new(list);
    holes.named.iter().for_each(|hole| recorder.record(*hole));
    let mut tally = recorder.close();
    tally.add_unnamed_holes(holes.unnamed);
    tally
}

/// Why a quick repair of a state keyed by hash needs a full check.
pub const LOST_BY_HASH: &str =
    "keys are lost, and only a descent of the whole state tells which of them it needs";

/// Whether the root node of a state is stored and sound. Blocks.
pub fn has_root_node(store: &dyn HashStore, root: B256) -> Result<bool, Error> {
    let is_sound = |node: Vec<u8>| alloy_primitives::keccak256(node) == root;
    Ok(root == reknit_trie::EMPTY_ROOT_HASH
        || store.value(&Item::root(root))?.is_some_and(is_sound))
}
