//! The repair of Fukuii's database: replaces damaged files, and fills holes from copies and peers.

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{
    Damage, DamageKind, Details, Error, FaultCounts, NamedCopy, Proposal, ReadBack, Session,
    Sources, Summary,
};
use reknit_ethereum::{
    Filled, Finding, Patch, Peers, SourcesTried, Suppliers, Tally, fill_holes, finding_lines,
    keep_stopped, open_state_copy, suggest,
};
use reknit_exchange::{ChangeSet, Exchange};
use reknit_kv::CancellationToken;
use reknit_lsm::Rewrite;
use reknit_mend::RecoverySource;
use serde::Serialize;
use tempfile::TempDir;

use crate::check::{FukuiiCheck, not_checked};
use crate::database::NODES;
use crate::reader::Reader;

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
    sources.refuse_geths_flags(session.location.client_name)?;
    let mut tried = SourcesTried::of(&sources);
    // A mistyped folder is refused before the check, which may take long.
    let open_copy = |copy| Ok(open_state_copy(copy)?.state);
    let open_copies = move |_: &CancellationToken| copies.into_iter().map(open_copy).collect();
    let copies: Vec<Arc<dyn RecoverySource>> = session.blocking("open copies", open_copies).await?;
    let mut suppliers = Suppliers { copies, peers: Peers::take_from(&mut sources) };

    let check = open_check(session).await?;
    let (found, mut left) = session.check(check.clone()).await?;
    let is_worth_mending = !found.is_complete() && found.beyond_repair.is_none();
    let mut summary = Summary::unchanged(found);
    let (mut changes, folder) = (None, session.workspace.patch_folder()?);
    if is_worth_mending && let Some(reader) = check.reader.clone().ok() {
        let patch = Patch::new(&reader.database.0, folder.path());
        // Its own files may still have a lost value, below a deletion or a wrong one.
        suppliers.copies.insert(0, reader.clone());
        let written;
        // A quick repair has found that no key is lost.
        Filled { written, left } = if summary.found.is_quick {
            Filled { written: FaultCounts::default(), left }
        } else {
            fill_holes(session, reader.clone(), reader.state.root, &mut suppliers, &patch).await?
        };
        summary.written = FaultCounts { files: summary.found.faults.files, ..written };
        let damage = summary.found.damage.clone();
        summary.is_log_cut =
            damage.iter().any(|own| own.kind == DamageKind::BadLog && own.lost.is_some());
        summary.left = left.counts();
        if !summary.found.is_quick {
            summary.not_checked = not_checked(true, &left);
        }
        if summary.has_writes() {
            let plan_files = move |_: &CancellationToken| {
                pin_stale_nodes(&reader, &damage, &patch)?;
                Ok(Rewrite::plan(&reader.database.0, &patch.flush()?, &damage)?)
            };
            changes =
                Some(ChangeSet::of_database(session.blocking("plan files", plan_files).await?));
        }
    }
    tried.note_peers(&suppliers.peers);
    suppliers.peers.describe_in(&mut summary);
    describe_left(&mut summary, left, tried);
    Ok(Proposal { summary, changes, read_back: Box::new(FullCheck { tried, _patch: folder }) })
}

/// Where a table is damaged, an older count of a node's references may show. If that were too low,
/// pruning would make a hole of the node.
fn pin_stale_nodes(reader: &Reader, damage: &[Damage], patch: &Patch) -> Result<(), Error> {
    let (database, wrapper) = (reader.database.with(&patch.flush()?), reader.state.wrapper);
    let nodes = database.key(NODES, &[]);
    let ranges = damage.iter().filter(|own| own.loses_values()).filter_map(|own| own.lost.as_ref());
    for lost in ranges.filter(|lost| wrapper.counts_references() && lost.from.starts_with(&nodes)) {
        let mut cursor = database.0.cursor(&lost.from, &lost.to);
        while let Some((key, stored)) = cursor.next()? {
            if let Some(node) = reader.node_under(&key[1..], stored)
                && database.0.may_be_stale(key)?
            {
                patch.put(key, &wrapper.wrap(node, reader.state.number))?;
            }
        }
    }
    Ok(())
}

async fn open_check(session: &Session) -> Result<Arc<FukuiiCheck>, Error> {
    let (location, setup) = (session.location.clone(), session.setup.clone());
    let open = move |_: &CancellationToken| FukuiiCheck::open(&location, &setup);
    Ok(Arc::new(session.blocking("open database", open).await?))
}

fn describe_left(summary: &mut Summary, left: Tally, tried: SourcesTried) {
    let suggestions = Vec::from_iter(tried.suggest_for_state(summary.left.nodes > 0));
    summary.remedy = Some(suggest(&keep_stopped(summary.found.client_name), &suggestions));
    summary.left_lines = finding_lines(&left.findings);
    summary.details = Details::new(RepairDetails { findings: left.findings });
}

/// A descent cannot be narrowed to the places that had a fault, so all is checked again.
struct FullCheck {
    tried: SourcesTried,
    /// Holds the staged tables until they are copied into place.
    _patch: TempDir,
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
