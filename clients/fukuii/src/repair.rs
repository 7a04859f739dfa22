//! The repair of Fukuii's database: fills holes from copies and peers, and walks on below them.

use std::collections::HashSet;
use std::sync::Arc;

use alloy_primitives::B256;
use futures::future::LocalBoxFuture;
use reknit_driver::{
    Details, Error, FaultCounts, FaultList, NamedCopy, Proposal, ReadBack, Session, Sources,
    Summary,
};
use reknit_ethereum::{
    DatabaseCopy, Finding, GenesisFile, HoleFinder, Peers, SourcesTried, Suppliers, Tally,
    finding_lines, keep_stopped, open_store_copy, record_holes, suggest,
};
use reknit_exchange::{ChangeSet, Exchange};
use reknit_heal::{Batch, Item, NodeStore, ParityStore};
use reknit_kv::CancellationToken;
use reknit_mend::RecoverySource;
use serde::Serialize;
use tracing::info;

use crate::check::{FukuiiCheck, not_checked, only_for_geth};
use crate::patch::Patch;
use crate::reader::Reader;
use crate::write::NewTables;

/// What a repair of Fukuii's database adds to the summary.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct RepairDetails {
    /// The first 100 findings that are left in the state.
    pub findings: Vec<Finding>,
}

pub async fn plan(
    session: &Session,
    mut sources: Sources,
    copies: Vec<NamedCopy>,
) -> Result<Proposal, Error> {
    if sources.restores_pruned {
        return Err(only_for_geth("--restore-pruned"));
    }
    let mut tried = SourcesTried::of(&sources);
    // A mistyped folder is refused before the check, which may take long.
    let open_copies = |_: &CancellationToken| copies.into_iter().map(open_copy).collect();
    let copies = session.blocking("open copies", open_copies).await?;
    let mut suppliers = Suppliers { copies, peers: Peers::take_from(&mut sources) };

    let check = open_check(session).await?;
    let (found, mut left) = session.check(check.clone()).await?;
    let is_worth_mending = !found.is_complete() && found.beyond_repair.is_none();
    let mut summary = Summary::unchanged(found);
    let mut changes = None;
    if is_worth_mending && let Some((state, reader)) = check.readable_state() {
        let patch;
        (patch, left) = fill_holes(session, reader, state.root, &mut suppliers).await?;
        // The only damaged files that get this far are WALs, which RocksDB cuts when it opens them.
        summary.written = FaultCounts { files: summary.found.faults.files, ..patch.counts };
        summary.is_log_cut = summary.written.files > 0;
        summary.left = left.counts();
        summary.not_checked = not_checked(true, &left);
        if summary.has_writes() {
            let tables = NewTables { database: session.location.database.clone(), patch, state };
            changes = Some(ChangeSet {
                databases: vec![Box::new(tables)],
                folders: Vec::new(),
                note: serde_json::Value::Null,
            });
        }
    }
    tried.note_peers(&suppliers.peers);
    suppliers.peers.describe_in(&mut summary);
    describe_left(&mut summary, left, tried);
    Ok(Proposal { summary, changes, read_back: Box::new(FullCheck { tried }) })
}

fn open_copy(copy: NamedCopy) -> Result<Arc<dyn RecoverySource>, Error> {
    let NamedCopy { path, database } = copy;
    let open = || {
        if let Some(store) = open_store_copy(&path)? {
            return Ok(store);
        }
        if path.is_file() {
            return Ok(Arc::new(GenesisFile::read(&path)?.state) as Arc<dyn RecoverySource>);
        }
        Ok(DatabaseCopy::of(database?)?.state)
    };
    open().map_err(|error: Error| Error::Source(path.clone(), Box::new(error)))
}

async fn open_check(session: &Session) -> Result<Arc<FukuiiCheck>, Error> {
    let (folder, setup) = (session.location.database.clone(), session.setup.clone());
    let open = move |_: &CancellationToken| FukuiiCheck::open(&folder, &setup);
    Ok(Arc::new(session.blocking("open database", open).await?))
}

/// Gives all that the suppliers have, and the faults that are left with that in place.
async fn fill_holes(
    session: &Session,
    reader: Arc<Reader>,
    root: B256,
    suppliers: &mut Suppliers,
) -> Result<(Patch, Tally), Error> {
    let finder = HoleFinder::open(session, reader.clone()).await?;
    let filled = fill_until_stuck(session, &finder, root, suppliers).await;
    finder.close().await?;
    let (patch, walk) = filled?;
    let workspace = session.workspace.clone();
    let record = move |_: &CancellationToken| {
        workspace.drop_lists();
        record_holes(&*reader, &walk, FaultList::new(&workspace, 0), |_| {})
    };
    Ok((patch, session.blocking("list holes", record).await?))
}

/// Each walk carries on from the holes of the one before it, and the first from the check's.
async fn fill_until_stuck(
    session: &Session,
    finder: &HoleFinder,
    root: B256,
    suppliers: &mut Suppliers,
) -> Result<(Patch, reknit_heal::Report), Error> {
    let folder = session.workspace.unfinished();
    let mut patch = Patch::new(&folder)?;
    loop {
        let walk = finder.walk(root, |_| {}).await?;
        let found = patch.counts.nodes + patch.counts.codes;
        if found > 0 {
            info!("found {found} values so far, and {} holes are left", walk.holes_left);
        }
        let (journal, holes) = (finder.journal.clone(), walk.holes.clone());
        let wanted =
            session.blocking("sift holes", move |_| not_yet_found(&journal, holes)).await?;
        let values = suppliers.gather(session, root, wanted).await?;
        if values.is_empty() {
            return Ok((patch, walk));
        }
        let (journal, folder) = (finder.journal.clone(), folder.clone());
        let keep = move |_: &CancellationToken| {
            patch.add(&values).map_err(Error::io(folder))?;
            let mut batch = Batch::default();
            batch.items = values;
            journal.commit(batch).map_err(Error::Write)?;
            Ok(patch)
        };
        patch = session.blocking("keep values", keep).await?;
    }
}

/// One hole for each distinct value that no earlier round has found.
fn not_yet_found(journal: &ParityStore, holes: Vec<Item>) -> Result<Vec<Item>, Error> {
    let mut seen = HashSet::new();
    let mut wanted: Vec<Item> = Vec::new();
    for hole in holes {
        if seen.insert(hole.content()) && journal.read(&hole)?.is_none() {
            wanted.push(hole);
        }
    }
    Ok(wanted)
}

fn describe_left(summary: &mut Summary, left: Tally, tried: SourcesTried) {
    let suggestions = Vec::from_iter(tried.suggest_for_state(summary.left.nodes > 0));
    summary.remedy = Some(suggest(&keep_stopped(summary.found.client_name), &suggestions));
    summary.left_lines = finding_lines(&left.findings);
    summary.details = Details::new(RepairDetails { findings: left.findings });
}

/// RocksDB has written the new files, so the whole database is checked again.
struct FullCheck {
    tried: SourcesTried,
}

impl ReadBack for FullCheck {
    fn run<'a>(
        self: Box<Self>,
        session: &'a Session,
        exchange: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            if exchange.is_some() {
                let (report, left) = session.check(open_check(session).await?).await?;
                summary.left = report.faults;
                summary.not_checked = report.not_checked;
                describe_left(summary, left, self.tried);
            }
            Ok(())
        })
    }
}
