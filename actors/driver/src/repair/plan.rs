//! A repair that waits for the operator's consent, and the exchange of files that carries it out.

use std::collections::BTreeSet;

use reknit_exchange::{ChangeSet, Exchange};
use reknit_kv::CancellationToken;
use tracing::warn;

use super::locks::HeldLocks;
use super::proposal::Proposal;
use super::summary::Summary;
use crate::error::Error;
use crate::session::Session;
use crate::workspace::Record;

/// A repair that is worked out, and of which nothing is written yet. It holds the client's locks.
pub struct Plan {
    session: Session,
    locks: HeldLocks,
    proposal: Proposal,
}

impl Plan {
    pub(super) fn new(mut session: Session, locks: HeldLocks, mut proposal: Proposal) -> Self {
        session.may_widen = false;
        if proposal.summary.found.is_quick && proposal.summary.withhold_unless_startable() {
            proposal.changes = None;
        }
        proposal.summary.bytes = proposal.changes.as_ref().map_or(0, ChangeSet::bytes);
        proposal.summary.unmendable = proposal.summary.left;
        Self { session, locks, proposal }
    }

    /// What it will write, and what will be left.
    pub fn summary(&self) -> &Summary {
        &self.proposal.summary
    }

    /// Writes nothing, and releases the database. What was found is then what is left.
    pub async fn discard(self) -> Result<Summary, Error> {
        let mut summary = self.proposal.summary;
        if summary.has_writes() {
            summary.is_declined = true;
            summary.left = summary.found.faults;
            summary.start = summary.found.start.clone();
        }
        summary.left_list = self.session.close_unchanged().await?;
        note_verdict(&self.session, &summary).await;
        Ok(summary)
    }

    /// Exchanges the files, and checks the new ones and every place that had a fault.
    pub async fn apply(self) -> Result<Summary, Error> {
        let Self { mut session, mut locks, proposal } = self;
        let Proposal { mut summary, changes, read_back } = proposal;
        let mut exchange = None;
        if let Some(changes) = changes {
            let own_session = session.clone();
            let put_in_place = move |cancel: &CancellationToken| {
                let old_files = engine_files(&own_session)?;
                let exchange = exchange_files(&mut locks, &own_session, &changes, cancel)?;
                Ok((locks, exchange, &engine_files(&own_session)? - &old_files))
            };
            let (finished, new_files);
            (locks, finished, new_files) = session.blocking("exchange files", put_in_place).await?;
            // A quick check of the result must read all that was written.
            let names = new_files.into_iter().map(|(_, name)| name);
            session.setup.suspects = names.collect();
            summary.kept = Some(finished.folder().to_owned());
            summary.kept_beside = finished.staging_dirs();
            exchange = Some(finished);
        }
        let verdict = read_back.run(&session.uncancellable(), exchange, &mut summary).await;
        summary.unmendable = summary.left;
        summary.left_list = session.close().await?;
        if verdict.is_ok() {
            note_verdict(&session, &summary).await;
        }
        drop(locks);
        verdict.map(|()| summary)
    }
}

/// Lets the next quick check pass, if the client may start. A failure costs only another repair.
async fn note_verdict(session: &Session, summary: &Summary) {
    if !summary.next_step().may_start {
        return;
    }
    let own = session.clone();
    let note = move |_: &CancellationToken| {
        own.workspace.forget_record(Record::Suspects);
        let exchange = own.location.current_exchange()?;
        exchange.map_or(Ok(()), |exchange| exchange.confirm().map_err(Error::of_exchange))
    };
    if let Err(error) = session.uncancellable().blocking("confirm repair", note).await {
        warn!(%error, "a quick check will not pass before the client has run");
    }
}

/// The name of each file of each database, after that database's place among all.
fn engine_files(session: &Session) -> Result<BTreeSet<(usize, String)>, Error> {
    let mut files = BTreeSet::new();
    for (index, folder) in session.location.databases().enumerate() {
        files.extend(reknit_lsm::engine_files(folder)?.into_keys().map(|name| (index, name)));
    }
    Ok(files)
}

fn exchange_files(
    locks: &mut HeldLocks,
    session: &Session,
    changes: &ChangeSet,
    cancel: &CancellationToken,
) -> Result<Exchange, Error> {
    locks.take_for_writing()?;
    session.ensure_unwritten()?;
    let mut exchange = Exchange::prepare(changes, cancel).map_err(Error::of_exchange)?;
    exchange.finish().map_err(Error::of_exchange)?;
    Ok(exchange)
}
