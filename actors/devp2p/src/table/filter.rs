//! Tells the peers of the wanted chain from all others.

use std::collections::BTreeSet;

use alloy_primitives::B256;

use crate::chain::{Chain, Checksum};
use crate::discovery::Offer;
use crate::status::Status;

const MAX_LEARNED: usize = 64;

#[derive(Default)]
pub struct Filter {
    chain: Option<Chain>,
    /// With no chain given, discovery looks for that of the first named peer.
    named_genesis: Option<B256>,
    /// The forks of peers that were taken. A named peer so vouches for one that the chain's
    /// configuration is too old to know.
    learned: BTreeSet<Checksum>,
}

impl Filter {
    pub fn keep_to(&mut self, chain: Chain) {
        *self = Self { chain: Some(chain), ..Self::default() };
    }

    pub fn height(&self) -> u64 {
        self.chain.as_ref().map_or(0, |chain| chain.height)
    }

    /// How promising a node's record is, higher being better. None if it is of another chain.
    ///
    /// Not every client that serves snap says so in its record, so that only counts for the order.
    pub fn rank(&self, offer: Offer) -> Option<u8> {
        match offer {
            Offer::NoEth => None,
            Offer::Unknown => Some(0),
            Offer::Eth { fork, has_snap } if self.knows(fork.checksum) => {
                Some(3 + u8::from(has_snap))
            }
            Offer::Eth { .. } if self.has_forks() => None,
            Offer::Eth { has_snap, .. } => Some(1 + u8::from(has_snap)),
        }
    }

    /// Says why a peer is of another chain, if it is. A named one is held only to the genesis.
    pub fn admit(&mut self, status: &Status, is_named: bool) -> Result<(), String> {
        let Status { genesis, network, fork, .. } = status;
        let given = self.chain.as_ref().map(Chain::genesis);
        let wanted = if is_named { given } else { given.or(self.named_genesis) };
        if let Some(wanted) = wanted.filter(|wanted| wanted != genesis) {
            return Err(format!(
                "it is on another chain: network {network}, whose genesis is {genesis}, not {wanted}"
            ));
        }
        if !is_named && self.has_forks() && !self.knows(fork.checksum) {
            return Err(format!("it is on another fork, with the id {}", fork.checksum));
        }
        if is_named {
            self.named_genesis.get_or_insert(*genesis);
        }
        if given.or(self.named_genesis) == Some(*genesis) && self.learned.len() < MAX_LEARNED {
            self.learned.insert(fork.checksum);
        }
        Ok(())
    }

    fn has_forks(&self) -> bool {
        self.chain.as_ref().is_some_and(|chain| !chain.checksums.is_empty())
    }

    fn knows(&self, checksum: Checksum) -> bool {
        let is_configured = self.chain.iter().any(|chain| chain.checksums.contains(&checksum));
        is_configured || self.learned.contains(&checksum)
    }
}
