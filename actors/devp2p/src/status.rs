//! eth's Status: which chain a peer is on, and our answer to it.

use alloy_primitives::{B256, FixedBytes, U256};
use alloy_rlp::{Rlp, RlpDecodable, RlpEncodable};

use crate::error::Error;
use crate::message::{Eth, field, list};

/// The forks that a node has passed, and the next that it knows of (EIP-2124).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, RlpEncodable, RlpDecodable)]
pub struct ForkId {
    pub checksum: FixedBytes<4>,
    pub next: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Status {
    pub network: u64,
    pub genesis: B256,
    pub fork: ForkId,
    /// The hash of its newest block.
    pub head: B256,
    layout: Layout,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Layout {
    V68,
    V69,
    /// bor's eth/69 keeps the total difficulty, before the genesis hash.
    Bor,
}

impl Status {
    pub fn decode(eth: Eth, payload: &[u8]) -> Result<Self, Error> {
        let layout = match eth {
            Eth::V68 => Layout::V68,
            Eth::V69 => Layout::V69,
        };
        // The fork id is a list, and sits where bor has a hash, so no Status reads both ways.
        Self::decode_as(layout, eth, payload).or_else(|error| match eth {
            Eth::V69 => Self::decode_as(Layout::Bor, eth, payload).map_err(|_| error),
            Eth::V68 => Err(error),
        })
    }

    fn decode_as(layout: Layout, eth: Eth, payload: &[u8]) -> Result<Self, Error> {
        let fields = &mut Rlp::new(payload)?;
        if field::<u64>(fields)? != eth as u64 {
            return Err(Error::Breach("its Status names another version than was agreed"));
        }
        let network = field(fields)?;
        if layout != Layout::V69 {
            let _difficulty: U256 = field(fields)?;
        }
        if layout == Layout::V68 {
            let head = field(fields)?;
            return Ok(Self {
                network,
                genesis: field(fields)?,
                fork: field(fields)?,
                head,
                layout,
            });
        }
        let (genesis, fork) = (field(fields)?, field(fields)?);
        let _block_range: (u64, u64) = (field(fields)?, field(fields)?);
        Ok(Self { network, genesis, fork, head: field(fields)?, layout })
    }

    /// Our answer: the peer's own chain, of which we hold only the genesis block.
    pub fn echo(&self) -> Vec<u8> {
        let Self { network, genesis, fork, .. } = self;
        match self.layout {
            Layout::V68 => list(&[&68u8, network, &0u8, genesis, genesis, fork]),
            Layout::V69 => list(&[&69u8, network, genesis, fork, &0u8, &0u8, genesis]),
            Layout::Bor => list(&[&69u8, network, &0u8, genesis, fork, &0u8, &0u8, genesis]),
        }
    }
}
