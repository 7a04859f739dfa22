//! What a record can allow of the next sharing: a share for a guardian that has lost its own, and a
//! return to older shares.

use reknit_net::PeerId;

use super::chain::Roster;
use super::claim::Claim;
use super::record::Record;
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::threshold::sharing::Sharing;

impl Record {
    /// The shares that it lets be dealt anew.
    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        let claims = self.redeal.claims.iter();
        claims.map(|(guardian, claimant)| Claim { guardian: *guardian, claimant: *claimant })
    }

    /// Has it grant `claim`.
    pub fn grant(&mut self, claim: Claim) {
        self.redeal.claims.insert(claim.guardian, claim.claimant);
    }

    /// The older generation of shares that it lets the key be dealt from.
    pub fn recovers_from(&self) -> Option<u64> {
        self.redeal.source.as_ref().map(|source| source.generation)
    }
}

impl Roster {
    /// The child of the head that lets the key be dealt from the shares of `generation`. Naming the
    /// current one undoes an earlier such vote.
    pub fn recovering_child(&self, generation: u64) -> Result<Record, Error> {
        let mut known = self.0.former.iter().chain(self.sharing());
        let source = known.rfind(|sharing| sharing.generation == generation);
        let mut record = self.head().child();
        record.redeal.source =
            Some(source.ok_or(Rule::UnknownGeneration(generation))?.clone().into());
        Ok(record)
    }

    /// The claim that a vote has granted to `guardian`, and that has yet to be met.
    pub fn open_claim(&self, guardian: &PublicKey) -> Option<Claim> {
        self.since_the_shares().flat_map(Record::claims).find(|claim| claim.guardian == *guardian)
    }

    /// Where the newest claim of `guardian`, met or not, has put its share.
    pub(crate) fn claimed_peer(&self, guardian: &PublicKey) -> Option<PeerId> {
        self.chain().rev().find_map(|record| Some(record.redeal.claims.get(guardian)?.peer))
    }

    /// The sharing from which the next one is dealt.
    pub(crate) fn source(&self) -> Option<&Sharing> {
        let current = self.sharing()?;
        let voted = self.since_the_shares().find_map(|record| record.redeal.source.as_deref());
        Some(voted.filter(|voted| voted.verifying_key == current.verifying_key).unwrap_or(current))
    }

    /// The older generation from which a vote has the next shares dealt.
    pub fn recovering_from(&self) -> Option<u64> {
        let source = self.source().filter(|source| Some(*source) != self.sharing())?;
        Some(source.generation)
    }

    pub(crate) fn awaits_redeal(&self) -> bool {
        self.since_the_shares().any(|record| !record.redeal.is_empty())
    }

    /// The records after that of the shares, newest first.
    pub(super) fn since_the_shares(&self) -> impl Iterator<Item = &Record> {
        let dealt = self.sharing_rank().map_or(u64::MAX, |rank| rank.version);
        self.chain().rev().take_while(move |record| record.version > dealt)
    }
}
