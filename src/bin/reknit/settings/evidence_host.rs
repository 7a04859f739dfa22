//! The `[evidence_host]` section.

use anyhow::{Result, ensure};
use reknit::evidence::{Signer, Thornode};
use serde::{Deserialize, Serialize};
use url::Url;

use super::values;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub active: bool,
    #[serde(deserialize_with = "values::endpoint")]
    pub thornode: Option<Url>,
    pub peer_port: u16,
    pub validators: Vec<Signer>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { active: false, thornode: None, peer_port: Thornode::PEER_PORT, validators: vec![] }
    }
}

impl Settings {
    pub fn check(&self) -> Result<()> {
        ensure!(
            !self.active || self.thornode.is_none(),
            "evidence_host.active and evidence_host.thornode are both set: choose one"
        );
        ensure!(self.peer_port > 0, "evidence_host.peer_port must be at least 1");
        Ok(())
    }

    pub fn always_active(&mut self) {
        self.active = true;
        self.thornode = None;
    }
}
