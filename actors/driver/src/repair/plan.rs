//! A repair that waits for the operator's consent, and the exchange of files that carries it out.

use reknit_exchange::{ChangeSet, Exchange};
use reknit_kv::CancellationToken;

use super::locks::HeldLocks;
use super::proposal::Proposal;
use super::summary::Summary;
use crate::error::Error;
use crate::session::Session;

/// A repair that is worked out, and of which nothing is written yet. It holds the client's locks.
pub struct Plan {
    session: Session,
    locks: HeldLocks,
    proposal: Proposal,
}

impl Plan {
    pub(super) fn new(mut session: Session, locks: HeldLocks, mut proposal: Proposal) -> Self {
        session.may_widen = false;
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
            summary.left = summary.found.faults;
            summary.start = summary.found.start.clone();
        }
        summary.left_list = self.session.close_unchanged().await?;
        Ok(summary)
    }

    /// Exchanges the files, and checks the new ones and every place that had a fault.
    pub async fn apply(self) -> Result<Summary, Error> {
        let Self { session, mut locks, proposal } = self;
        let Proposal { mut summary, changes, read_back } = proposal;
        let mut exchange = None;
        if let Some(changes) = changes {
            let own_session = session.clone();
            let put_in_place = move |cancel: &CancellationToken| {
                let exchange = exchange_files(&mut locks, &own_session, &changes, cancel)?;
                Ok((locks, exchange))
            };
            let finished;
            (locks, finished) = session.blocking("exchange files", put_in_place).await?;
            summary.kept = Some(finished.folder().to_owned());
            summary.kept_beside = finished.staging_dirs();
            exchange = Some(finished);
        }
        let verdict = read_back.run(&session, exchange, &mut summary).await;
        summary.unmendable = summary.left;
        summary.left_list = session.close().await?;
        drop(locks);
        verdict.map(|()| summary)
    }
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
