//! Brings two rosters level, a page at a time.

use std::sync::Arc;

use reknit_net::{PeerId, Transport};

use crate::error::Error;
use crate::keys::Hash;
use crate::limits::{EXCHANGE_TIMEOUT, PAGE};
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::wire::{self, Hello, Reply, Request};

/// How much a peer's roster says about the newest record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Witness {
    Current,
    /// It was restored, and has not caught up.
    CatchingUp,
}

/// Fails unless `peer` knows the group id. A sync would tell a stranger that id, and with it anyone can
/// read the roster and see who is down.
pub(crate) async fn expect_insider(
    transport: &dyn Transport,
    peer: PeerId,
    group: Hash,
) -> Result<(), Error> {
    let (reply, _) =
        wire::within(EXCHANGE_TIMEOUT, wire::ask(transport, peer, &Request::Token)).await?;
    if reply != Reply::Token(wire::token(group, peer, transport.local_peer())) {
        return Err(Error::Unreachable("it is no node of this roster".into()));
    }
    Ok(())
}

/// Swaps records and votes with `peer`. `merge` stores what it sends, and returns the new roster.
///
/// Every round moves a cursor along a verified chain, so no peer can keep this going.
pub(crate) async fn level(
    transport: &dyn Transport,
    peer: PeerId,
    hello: Option<Hello>,
    mut roster: Arc<Roster>,
    mut merge: impl AsyncFnMut(Option<Hello>, Bundle) -> Result<Arc<Roster>, Error>,
) -> Result<Witness, Error> {
    let mut from = roster.head().version + 1;
    let mut given: Option<u64> = None;
    let mut gives_key = false;
    loop {
        let before = roster.head().version;
        let sharing = roster.sharing_hash();
        let bundle = roster.page_for(given.unwrap_or(before + 1), sharing.filter(|_| !gives_key));
        let request = Request::Sync { hello: hello.clone(), from, bundle, sharing };
        let reply = wire::within(EXCHANGE_TIMEOUT, wire::ask(transport, peer, &request)).await?.0;
        let Reply::Roster { hello: theirs, version, head, bundle, sharing, is_catching_up } = reply
        else {
            return Err(reply.unwelcome());
        };
        let witness = if is_catching_up { Witness::CatchingUp } else { Witness::Current };
        bundle.expect_page()?;
        roster = merge(theirs, bundle).await?;
        let ours = roster.head().version;
        match roster.record(head).map(|record| record.version) {
            Some(theirs) if theirs == ours => {
                if gives_key || sharing == roster.sharing_hash() {
                    return Ok(witness);
                }
                gives_key = true;
                from = ours + 1;
            }
            Some(theirs) if given.is_none_or(|given| given <= theirs) => {
                from = ours + 1;
                given = Some(theirs + 1);
            }
            // It took nothing of the last page: it has forked.
            Some(_) => return Ok(witness),
            None if !roster.rivals().is_empty() => return Ok(witness),
            None if ours > before => from = ours + 1,
            // Its chain leaves ours somewhere earlier, so look for the rival there.
            None if from > roster.pinned() + 1 => {
                from = from.min(version.saturating_add(1)).saturating_sub(PAGE as u64).max(2);
            }
            None => return Err(Error::Invalid("it follows a rival to a pinned record".into())),
        }
    }
}
