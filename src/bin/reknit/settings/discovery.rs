//! The table `[discovery]`.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use reknit::devp2p::{Bootnode, PeerSetup};
use serde::{Deserialize, Serialize};

const MAX_TARGET_PEERS: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub bootnodes: Vec<Bootnode>,
    pub target_peers: usize,
    pub dns_server: Option<SocketAddr>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { bootnodes: Vec::new(), target_peers: PeerSetup::default().target, dns_server: None }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        ensure!(
            (1..=MAX_TARGET_PEERS).contains(&self.target_peers),
            "discovery.target_peers must be from 1 to {MAX_TARGET_PEERS}"
        );
        Ok(())
    }
}
