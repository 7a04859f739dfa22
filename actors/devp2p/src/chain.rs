//! A chain, as peers name it: by its genesis and its fork ids (EIP-2124).

use std::collections::BTreeSet;

use alloy_primitives::{B256, FixedBytes};
use crc32fast::Hasher;
use serde_json::{Map, Value};

/// Far more than any chain has. It bounds the work on a damaged configuration.
const MAX_FORKS: usize = 128;

/// A fork id's hash of the genesis and the forks that a node has passed.
pub(crate) type Checksum = FixedBytes<4>;

/// The chain whose peers are wanted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chain {
    pub(crate) genesis: B256,
    /// Empty if the forks are not known.
    pub(crate) checksums: BTreeSet<Checksum>,
    /// A peer with fewer blocks may not yet have what is wanted. 0 if it is not known.
    pub(crate) height: u64,
}

impl Chain {
    /// The chain whose first block has this hash, on any fork.
    pub fn new(genesis: B256) -> Self {
        Self { genesis, checksums: BTreeSet::new(), height: 0 }
    }

    /// The same chain, of which peers with fewer than `height` blocks are not wanted.
    pub fn at_height(self, height: u64) -> Self {
        Self { height, ..self }
    }

    /// The hash of its first block.
    pub fn genesis(&self) -> B256 {
        self.genesis
    }

    /// `config` is geth's chain configuration, as JSON. One that cannot be read names no forks.
    pub fn with_config(genesis: B256, config: &[u8]) -> Self {
        let Ok(config) = serde_json::from_slice(config) else { return Self::new(genesis) };
        let mut checksums = BTreeSet::new();
        let mut hasher = Hasher::new();
        hasher.update(genesis.as_slice());
        pass(&mut hasher, &forks(&config, "Block"), &mut checksums);
        // Forks up to the genesis block's own time do not count. Trying each start needs no header.
        let times = forks(&config, "Time");
        for start in 0..times.len() {
            pass(&mut hasher.clone(), &times[start..], &mut checksums);
        }
        Self { checksums, ..Self::new(genesis) }
    }
}

/// geth takes every setting whose name ends in this way for a fork.
fn forks(config: &Map<String, Value>, suffix: &str) -> Vec<u64> {
    let settings = config.iter().filter(|(name, _)| name.ends_with(suffix));
    let sorted: BTreeSet<u64> = settings.filter_map(|(_, value)| value.as_u64()).collect();
    sorted.into_iter().filter(|fork| *fork > 0).take(MAX_FORKS).collect()
}

/// Adds the checksums before and after each of `forks`.
fn pass(hasher: &mut Hasher, forks: &[u64], checksums: &mut BTreeSet<Checksum>) {
    checksums.insert(hasher.clone().finalize().into());
    for fork in forks {
        hasher.update(&fork.to_be_bytes());
        checksums.insert(hasher.clone().finalize().into());
    }
}

#[cfg(test)]
mod tests {
    use alloy_primitives::b256;

    use super::*;

    #[test]
    fn gives_mainnets_published_fork_ids() {
        let genesis = b256!("d4e56740f876aef8c010b86a40d5f56745a118d0906a34e69aec8c0db1cb8fa3");
        let config = r#"{"chainId": 1, "homesteadBlock": 1150000, "daoForkBlock": 1920000,
            "daoForkSupport": true, "eip150Block": 2463000, "eip155Block": 2675000,
            "eip158Block": 2675000, "byzantiumBlock": 4370000, "constantinopleBlock": 7280000,
            "petersburgBlock": 7280000, "istanbulBlock": 9069000, "muirGlacierBlock": 9200000,
            "berlinBlock": 12244000, "londonBlock": 12965000, "arrowGlacierBlock": 13773000,
            "grayGlacierBlock": 15050000, "shanghaiTime": 1681338455, "cancunTime": 1710338135,
            "terminalTotalDifficulty": 58750000000000000000000, "ethash": {}}"#;
        let chain = Chain::with_config(genesis, config.as_bytes());
        let has = |checksum: u32| chain.checksums.contains(&Checksum::from(checksum));
        // Frontier, Petersburg, Shanghai and Cancun; then Ethereum Classic, of the same genesis.
        assert!([0xfc64ec04, 0x668db0af, 0xdce96c2d, 0x9f3d2254].into_iter().all(has));
        assert!(!has(0xbe46d57c));
        assert_eq!(Chain::with_config(genesis, b"{\"chainId"), Chain::new(genesis));
    }
}
