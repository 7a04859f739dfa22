//! Proof that a guardian voted twice.

use serde::{Deserialize, Serialize};

use super::record::{Proposal, Record};
use crate::keys::PublicKey;

/// Votes by one guardian that cannot both be honest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Conflict {
    /// Who cast them.
    pub guardian: PublicKey,
    /// One record that it both signed and refused, or two children of one parent that it signed.
    /// Only refusals that defeat one of the two would excuse the latter.
    pub votes: Vec<Proposal>,
}

/// Brings `known` up to date with the votes on the children of `parent`.
pub(super) fn review(known: &mut Vec<Conflict>, parent: &Record, children: &[&Proposal]) {
    let (defeated, standing): (Vec<&Proposal>, Vec<&Proposal>) =
        children.iter().partition(|child| child.is_defeated(parent));
    // The refusals that released a signer may arrive after its second signature.
    let released = |vote: &Proposal| defeated.iter().any(|child| child.record == vote.record);
    known.retain(|conflict| conflict.votes.len() == 1 || !conflict.votes.iter().any(released));

    // A proposal can name any number of made-up keys, so only those with a seat are tracked.
    for guardian in &parent.guardians {
        if known.iter().any(|conflict| conflict.guardian == *guardian) {
            continue;
        }
        let signed = |child: &&&Proposal| child.signatures.contains_key(guardian);
        let both_ways = children.iter().filter(signed).find(|c| c.refusals.contains_key(guardian));
        let rivals: Vec<_> = standing.iter().filter(signed).take(2).collect();
        let votes = match both_ways {
            Some(child) => vec![child],
            None if rivals.len() == 2 => rivals,
            None => continue,
        };
        let votes = votes.into_iter().map(|child| votes_of(guardian, child)).collect();
        known.push(Conflict { guardian: *guardian, votes });
    }
}

fn votes_of(guardian: &PublicKey, proposal: &Proposal) -> Proposal {
    let mut own = proposal.clone();
    own.signatures.retain(|key, _| key == guardian);
    own.refusals.retain(|key, _| key == guardian);
    own
}
