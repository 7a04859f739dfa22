//! The chain's configuration, which geth stores as JSON under the hash of the genesis.

use alloy_primitives::B256;
use reknit_kv::{KeyRange, Snapshot, StoreError};
use serde_json::{Map, Value};

use crate::header::Header;
use crate::keys;

/// The sections that geth itself writes.
const GETHS_SECTIONS: [&str; 3] = ["ethash", "clique", "blobSchedule"];

/// Consensus rules that leave the validators' seals out of a header's hash.
const OTHER_HEADER_RULES: [&str; 4] = ["qbft", "ibft", "istanbul", "XDPoS"];

/// The ids of Ethereum, BSC and Polygon, and of their test networks. op-geth has a whole registry.
const PUBLIC_CHAINS: [u64; 8] = [1, 17_000, 560_048, 11_155_111, 56, 97, 137, 80_002];

/// Each fork that added a field to the header: its setting, and the fields from then on.
const HEADER_FORKS: [(&str, usize); 4] =
    [("londonBlock", 16), ("shanghaiTime", 17), ("cancunTime", 19), ("pragueTime", 21)];

/// A chain's configuration.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChainConfig(Map<String, Value>);

impl ChainConfig {
    /// Decodes a stored configuration. `None` unless it is a JSON object with a chain id.
    pub fn decode(stored: &[u8]) -> Option<Self> {
        let settings: Map<String, Value> = serde_json::from_slice(stored).ok()?;
        if settings.contains_key("chainId") { Some(Self(settings)) } else { None }
    }

    /// The configuration that geth will read for the chain of `genesis`.
    pub fn read(store: &dyn Snapshot, genesis: B256) -> Result<Option<Self>, StoreError> {
        Ok(store.get(&keys::config(genesis))?.and_then(|stored| Self::decode(&stored)))
    }

    /// Any stored configuration, for when the genesis is not known yet.
    pub fn first_in(store: &dyn Snapshot) -> Result<Option<Self>, StoreError> {
        let mut cursor = store.cursor(&KeyRange::under(keys::CONFIG_PREFIX));
        Ok(cursor.next()?.and_then(|(_, stored)| Self::decode(stored)))
    }

    pub(crate) fn has(&self, section: &str) -> bool {
        self.0.get(section).is_some_and(Value::is_object)
    }

    /// The sections that geth does not have.
    pub fn unknown_sections(&self) -> Vec<&str> {
        let is_unknown = |name: &&str| self.has(name) && !GETHS_SECTIONS.contains(name);
        self.0.keys().map(String::as_str).filter(is_unknown).collect()
    }

    /// Whether it names a consensus that hashes headers by a rule of its own.
    pub fn has_other_header_rule(&self) -> bool {
        OTHER_HEADER_RULES.into_iter().any(|section| self.has(section))
    }

    /// Whether it has every setting that `other` has. A configuration only gains settings.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.keys().all(|setting| self.0.contains_key(setting))
    }

    /// Whether the client may have a newer one built in, as it has for public networks. It then
    /// goes back to the first fork that the stored one lacks.
    pub fn may_be_built_in(&self) -> bool {
        let id = self.0.get("chainId").and_then(Value::as_u64);
        id.is_some_and(|id| PUBLIC_CHAINS.contains(&id)) || self.has("optimism")
    }

    /// Whether it plans a fork after `head`, and so surely has those before.
    pub fn reaches_beyond(&self, head: &Header) -> bool {
        let mut forks = self.0.iter().filter(|(setting, _)| setting.ends_with("Time"));
        forks.any(|(_, time)| time.as_u64().is_some_and(|time| time > head.time))
    }

    /// The block whose state a chain starts from. Only Nitro's may be another than 0.
    pub fn genesis_number(&self) -> u64 {
        let arbitrum = self.0.get("arbitrum");
        arbitrum.and_then(|section| section.get("GenesisBlockNum")?.as_u64()).unwrap_or(0)
    }

    /// Whether `head` has the fields of a fork that this configuration has not reached by then.
    ///
    /// Forks of geth add fields by rules of their own. So this is judged only where geth's rules
    /// give the genesis the fields that it has.
    pub fn is_outdated_by(&self, genesis: &Header, head: &Header) -> bool {
        let has_reached = |header: &Header, setting: &str| {
            let now = if setting.ends_with("Time") { header.time } else { header.number };
            self.0.get(setting).and_then(Value::as_u64).is_some_and(|start| start <= now)
        };
        let fits_genesis = |(setting, fields): &(&str, usize)| {
            has_reached(genesis, setting) == (genesis.field_count >= *fields)
        };
        let is_lacking = |(setting, fields): &(&str, usize)| {
            head.field_count >= *fields && !has_reached(head, setting)
        };
        self.unknown_sections().is_empty()
            && HEADER_FORKS.iter().all(fits_genesis)
            && HEADER_FORKS.iter().any(is_lacking)
    }
}
