//! Settings of a genesis under which its `alloc` alone does not give the chain's root.

use alloy_primitives::U256;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::values::{Parsed, Scalar};

/// Where subnet-evm installs its Warp precompile.
pub const WARP_ADDRESS: &str = "0x0200000000000000000000000000000000000005";

/// What matters of `config`, by names in lower case.
#[derive(Default, Deserialize)]
pub struct ChainRules {
    scroll: Option<Scroll>,
    arbitrum: Option<Arbitrum>,
    enableverkleatgenesis: Option<bool>,
    enableubtatgenesis: Option<bool>,
    warpconfig: Option<Precompile>,
    contractdeployerallowlistconfig: Option<Precompile>,
    contractnativeminterconfig: Option<Precompile>,
    txallowlistconfig: Option<Precompile>,
    feemanagerconfig: Option<Precompile>,
    rewardmanagerconfig: Option<Precompile>,
}

#[derive(Deserialize)]
struct Scroll {
    usezktrie: Option<bool>,
}

#[derive(Deserialize)]
struct Arbitrum {
    enablearbos: Option<bool>,
}

#[derive(Deserialize)]
struct Precompile {
    blocktimestamp: Option<u64>,
}

impl ChainRules {
    pub fn parse(config: &RawValue) -> Parsed<Self> {
        if !config.get().starts_with('{') {
            return Ok(Self::default());
        }
        serde_json::from_str(&config.get().to_ascii_lowercase()).map_err(|error| {
            format!("within its `config`: {}", crate::values::quote(&error.to_string()))
        })
    }

    /// Refuses a genesis whose root we would get wrong.
    pub fn check(&self, timestamp: Option<&Scalar>) -> Parsed<()> {
        let other_tries = [
            ("useZktrie", self.scroll.as_ref().and_then(|scroll| scroll.usezktrie)),
            ("enableVerkleAtGenesis", self.enableverkleatgenesis),
            ("enableUBTAtGenesis", self.enableubtatgenesis),
        ];
        if let Some((name, _)) = other_tries.iter().find(|(_, is_set)| *is_set == Some(true)) {
            return Err(format!(
                "it sets `{name}`, so the chain's state is not a Merkle Patricia trie, which is the \
                 only kind that reknit stores"
            ));
        }
        if self.arbitrum.as_ref().is_some_and(|chain| chain.enablearbos == Some(true)) {
            return Err(adds_accounts("EnableArbOS"));
        }
        for (name, precompile) in [
            ("contractDeployerAllowListConfig", &self.contractdeployerallowlistconfig),
            ("contractNativeMinterConfig", &self.contractnativeminterconfig),
            ("txAllowListConfig", &self.txallowlistconfig),
            ("feeManagerConfig", &self.feemanagerconfig),
            ("rewardManagerConfig", &self.rewardmanagerconfig),
        ] {
            if is_active(precompile, timestamp)? {
                return Err(adds_accounts(name));
            }
        }
        Ok(())
    }

    /// Whether the genesis has the Warp precompile, which is an account with no storage.
    pub fn has_warp(&self, timestamp: Option<&Scalar>) -> Parsed<bool> {
        is_active(&self.warpconfig, timestamp)
    }
}

fn is_active(precompile: &Option<Precompile>, timestamp: Option<&Scalar>) -> Parsed<bool> {
    let Some(start) = precompile.as_ref().and_then(|precompile| precompile.blocktimestamp) else {
        return Ok(false);
    };
    let timestamp = timestamp.map(Scalar::number).transpose();
    let timestamp = timestamp.map_err(|cause| format!("its timestamp {cause}"))?;
    Ok(U256::from(start) <= timestamp.unwrap_or_default())
}

pub fn adds_accounts(setting: &str) -> String {
    format!(
        "it sets `{setting}`, so its client adds to the state what the file does not list: import \
         a dump of block 0, or heal that block's root from a peer"
    )
}
