//! Where geth's forks differ from it, as one table. The facts are from each fork's source.

use std::collections::BTreeMap;

use alloy_primitives::{B256, b256};
use reknit_freezer::{Codec, Layout};
use reknit_kv::{Snapshot, StoreError};

use crate::config::ChainConfig;
use crate::part::Part;

/// How a fork stores a receipt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReceiptForm {
    /// Status, gas and logs, or one of the longer forms from before 2020.
    Ethereum,
    /// The logs may be followed by a deposit's nonce and version, or by the L1 fee fields of a
    /// block from before Bedrock.
    Optimism,
    /// The L1 gas comes before the logs, and further fields may follow them.
    Arbitrum,
}

/// What a check must know of one client.
#[derive(Debug, PartialEq, Eq)]
pub struct Profile {
    /// The client's name, in JSON and in messages.
    pub name: &'static str,
    /// The section of the chain's configuration that only this client has.
    config_section: Option<&'static str>,
    /// The part of a block that it adds, with a freezer table of its own.
    pub own_part: Option<Part>,
    /// Whether it still stores total difficulties, as geth did before v1.15.
    pub keeps_difficulty: bool,
    /// Whether it prunes headers and hashes along with bodies and receipts.
    pub prunes_headers: bool,
    /// Keys that hold the number of the freezer's item 0. The highest counts.
    offset_keys: &'static [&'static str],
    /// The age at which it freezes a block.
    pub immutable_age: u64,
    /// How far it looks back for a state, in the hash scheme.
    pub rewind_limit: u64,
    /// Whether it may settle for a state that is newer than its flat state.
    pub may_stop_rewind_early: bool,
    /// Whether an archive of its may leave out the states of some blocks.
    pub may_skip_states: bool,
    /// Whether a genesis of its may name a state that it never stores.
    pub may_lack_genesis_state: bool,
    /// Whether it freezes a block as soon as that is finalized.
    pub freezes_finalized: bool,
    /// Whether its indexes of transactions and logs are known to follow geth's rules.
    pub has_geths_indexes: bool,
    /// A second database that must stay in step with the chain, so no block may be added to it.
    pub companion_database: Option<&'static str>,
    /// Its own types of transaction, whose bodies and receipts can be judged here.
    pub(crate) own_types: &'static [u8],
    pub(crate) receipts: ReceiptForm,
    /// Whether a body or receipts that do not match their header may just follow unknown rules.
    pub(crate) has_unknown_rules: bool,
    /// The starts of its own keys.
    pub(crate) own_keys: &'static [&'static str],
}

/// go-ethereum itself.
pub static GETH: Profile = GETH_RULES;

const GETH_RULES: Profile = Profile {
    name: "geth",
    config_section: None,
    own_part: None,
    keeps_difficulty: false,
    prunes_headers: false,
    offset_keys: &[],
    immutable_age: 90_000,
    rewind_limit: 90_000,
    may_stop_rewind_early: false,
    may_skip_states: false,
    may_lack_genesis_state: false,
    freezes_finalized: true,
    has_geths_indexes: true,
    companion_database: None,
    own_types: &[],
    receipts: ReceiptForm::Ethereum,
    has_unknown_rules: false,
    own_keys: &[],
};

/// A fork whose configuration has a section that is not known here.
static OTHER_FORK: Profile =
    Profile { has_unknown_rules: true, has_geths_indexes: false, ..GETH_RULES };

static FORKS: [Profile; 4] = [
    Profile {
        name: "bsc",
        config_section: Some("parlia"),
        own_part: Some(Part::Blobs),
        keeps_difficulty: true,
        prunes_headers: true,
        offset_keys: &["offSetOfCurrentAncientFreezer", "FrozenOfAncientDB"],
        immutable_age: 600_000,
        rewind_limit: 600_000,
        freezes_finalized: false,
        own_keys: &["blobs", "parlia-", "offSetOf", "FrozenOfAncientDB", "PruneAncientFlag"],
        ..GETH_RULES
    },
    Profile {
        name: "bor",
        config_section: Some("bor"),
        own_part: Some(Part::BorReceipts),
        keeps_difficulty: true,
        offset_keys: &["offsetOfCurrentAncientFreezer"],
        freezes_finalized: false,
        has_geths_indexes: false,
        own_keys: &[
            "matic-",
            "bor-",
            "witness-",
            "offsetOf",
            "LastCheckpoint",
            "LastMilestone",
            "LockField",
            "FutureMilestoneField",
        ],
        ..GETH_RULES
    },
    Profile {
        name: "op-geth",
        config_section: Some("optimism"),
        may_lack_genesis_state: true,
        own_types: &[0x7d, 0x7e],
        receipts: ReceiptForm::Optimism,
        ..GETH_RULES
    },
    Profile {
        name: "nitro",
        config_section: Some("arbitrum"),
        has_geths_indexes: false,
        rewind_limit: 2_419_200,
        may_stop_rewind_early: true,
        may_skip_states: true,
        companion_database: Some("arbitrumdata"),
        own_types: &[0x64, 0x65, 0x66, 0x68, 0x69, 0x6a],
        receipts: ReceiptForm::Arbitrum,
        own_keys: &["\0w", "WasmSchemaVersion", "WasmerSerializeVersion"],
        ..GETH_RULES
    },
];

/// The blocks at which `geth prune-history` ends, by the hash of the network's genesis.
const PRUNE_POINTS: [(B256, &[u64]); 3] = [
    (
        b256!("d4e56740f876aef8c010b86a40d5f56745a118d0906a34e69aec8c0db1cb8fa3"),
        &[15_537_393, 22_431_084, 23_935_694],
    ),
    (
        b256!("25a5cc106eea7138acab33231d7160d69cb777ee0c2c553fcddf5138993e6dd9"),
        &[1_450_409, 7_836_331, 9_408_577],
    ),
    (
        b256!("bbe312868b376a3001692a646dd2d7d1e4406380dfd86b98aa8a34d1557c971b"),
        &[60_412, 1_507_304],
    ),
];

/// The blocks that geth has built in as places to prune the chain of `genesis` at.
pub(crate) fn prune_points(genesis: Option<B256>) -> &'static [u64] {
    PRUNE_POINTS.iter().find(|(own, _)| Some(*own) == genesis).map_or(&[], |(_, blocks)| blocks)
}

impl Profile {
    /// The client that a chain's configuration is for, if it has one of the forks' sections.
    pub fn of_config(config: &ChainConfig) -> Option<&'static Self> {
        let has_section = |fork: &&Self| fork.config_section.is_some_and(|own| config.has(own));
        FORKS.iter().find(has_section)
    }

    /// The client that wrote a database. The configuration may be lost, so its own keys and the
    /// files of its freezer tell too.
    pub fn detect(
        store: Option<&dyn Snapshot>,
        freezer_files: &BTreeMap<String, u64>,
    ) -> Result<&'static Self, StoreError> {
        let config = store.map(ChainConfig::first_in).transpose()?.flatten();
        if let Some(fork) = config.as_ref().and_then(Self::of_config) {
            return Ok(fork);
        }
        for fork in &FORKS {
            let layout = fork.own_part.map(|part| fork.layout(part));
            let has_table = layout
                .flatten()
                .is_some_and(|layout| freezer_files.keys().any(|name| layout.has_file(name)));
            if has_table || fork.freezer_offset(store)? > 0 {
                return Ok(fork);
            }
        }
        let is_other = config.is_some_and(|config| !config.unknown_sections().is_empty());
        Ok(if is_other { &OTHER_FORK } else { &GETH })
    }

    /// The table for `part` in this client's freezer, if it has one.
    pub(crate) fn layout(&self, part: Part) -> Option<Layout> {
        let (name, codec) = match part {
            Part::Hash => ("hashes", Codec::Fixed(32)),
            Part::Header => ("headers", Codec::Snappy),
            Part::Body => ("bodies", Codec::Snappy),
            Part::Receipts => ("receipts", Codec::Snappy),
            Part::Number => return None,
            Part::Difficulty => ("diffs", Codec::Number),
            Part::AccessList => ("bals", Codec::Snappy),
            Part::Blobs => ("blobs", Codec::Snappy),
            Part::BorReceipts => ("matic-bor-receipts", Codec::Snappy),
        };
        let is_prunable = match part {
            Part::Hash | Part::Header => self.prunes_headers,
            Part::Difficulty => self.keeps_difficulty,
            _ => true,
        };
        Some(Layout { name, codec, is_prunable, is_optional: part == Part::BorReceipts })
    }

    /// The number of the block that the freezer's files call item 0.
    pub(crate) fn freezer_offset(&self, store: Option<&dyn Snapshot>) -> Result<u64, StoreError> {
        let Some(store) = store else { return Ok(0) };
        let mut offset = 0;
        for key in self.offset_keys {
            let stored = store.get(key.as_bytes())?.unwrap_or_default();
            offset = offset.max(crate::keys::big_endian(&stored).unwrap_or(0));
        }
        Ok(offset)
    }

    /// Whether a mismatch in a block with transactions of these types is surely damage.
    pub(crate) fn can_judge(&self, types: &[u8]) -> bool {
        const NEWEST_ETHEREUM_TYPE: u8 = 4;
        let is_known = |kind: &u8| *kind <= NEWEST_ETHEREUM_TYPE || self.own_types.contains(kind);
        !self.has_unknown_rules && types.iter().all(is_known)
    }
}

#[cfg(test)]
pub(crate) fn named(name: &str) -> &'static Profile {
    FORKS.iter().find(|fork| fork.name == name).unwrap_or(&GETH)
}
