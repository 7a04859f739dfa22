//! The repair of Fukuii's database: fills holes from copies and peers, and walks on below them.

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Details, Error, FaultCounts, NamedCopy, Proposal, ReadBack, Session, Sources, Summary,
};
use reknit_ethereum::{
    DatabaseCopy, Finding, GenesisFile, Peers, SourcesTried, Suppliers, Tally, finding_lines,
    keep_stopped, open_store_copy, suggest,
};
use reknit_exchange::{ChangeSet, Exchange};
use reknit_kv::CancellationToken;
use reknit_mend::RecoverySource;
use serde::Serialize;

use crate::check::{FukuiiCheck, not_checked, only_for_geth};
use crate::fill::fill_holes;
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
