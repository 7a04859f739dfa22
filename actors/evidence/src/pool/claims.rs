//! Who is verifying what, so that copies arriving at once from ten peers are verified once.

use std::collections::HashMap;

use tokio_util::sync::{CancellationToken, DropGuard};

use super::standing::Standing;
use super::state::{PoolState, Verdict};
use crate::format::item::Item;
use crate::host::active_set::ActiveSet;
use crate::report::Tally;

/// A worker's claim on some attestations. It lapses when dropped, however the worker ends.
pub struct Ticket {
    _held: DropGuard,
}

/// A chunk, sorted by what is left to do.
pub struct Claimed {
    /// The caller verifies these, and holds the ticket until they are inserted.
    pub to_verify: Vec<Item>,
    pub ticket: Ticket,
    /// Others are verifying these. The caller offers them again once that token is cancelled.
    pub contested: Option<(Vec<Item>, CancellationToken)>,
}

/// Signatures under verification. A collision only makes a worker wait, so a prefix will do.
#[derive(Default)]
pub struct Claims(HashMap<[u8; 8], CancellationToken>);

impl Claims {
    /// Also counts the attestations that need no verifying. With `only`, other signers' fail.
    pub fn sort(
        &mut self,
        items: Vec<Item>,
        state: &PoolState,
        standing: Standing<'_>,
        only: Option<&ActiveSet>,
    ) -> (Claimed, Tally) {
        self.0.retain(|_, holder| !holder.is_cancelled());
        let ours = CancellationToken::new();
        let mut to_verify = Vec::new();
        let mut contested = Vec::new();
        let mut rival = None;
        let mut tally = Tally::default();
        for Item { subject, attestations } in items {
            let mut claimed = Vec::new();
            let mut taken = Vec::new();
            for attestation in attestations {
                let signer = &attestation.signer;
                match state.judge(&subject, &attestation, standing) {
                    _ if only.is_some_and(|set| set.excludes(signer)) => tally.rejected += 1,
                    settled @ (Verdict::Rejected | Verdict::Duplicate) => {
                        settled.count(&mut tally, standing.is_irrelevant(&subject, signer));
                    }
                    Verdict::New => {
                        let prefix = std::array::from_fn(|index| attestation.signature[index]);
                        let holder = self.0.entry(prefix).or_insert_with(|| ours.clone());
                        if *holder == ours {
                            claimed.push(attestation);
                        } else {
                            rival.get_or_insert_with(|| holder.clone());
                            taken.push(attestation);
                        }
                    }
                }
            }
            if !claimed.is_empty() {
                to_verify.push(Item::new(subject.clone(), claimed));
            }
            if !taken.is_empty() {
                contested.push(Item::new(subject, taken));
            }
        }
        let contested = rival.map(|rival| (contested, rival));
        (Claimed { to_verify, ticket: Ticket { _held: ours.drop_guard() }, contested }, tally)
    }
}
