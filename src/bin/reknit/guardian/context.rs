//! What every guardian command has: its key, its stored roster and its nodes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use reknit::guardian::{GuardianStore, Key};
use reknit::net::PeerAddr;

use super::address;
use super::command::Spare;
use super::own_key::load_key;
use crate::app::App;
use crate::settings::guardian::Settings;

pub struct Context<'a> {
    pub app: &'a App,
    pub settings: Settings,
}

impl Context<'_> {
    pub fn key_path(&self) -> Result<PathBuf> {
        Ok(self.settings.key_path(self.app.datadir_path()?))
    }

    pub fn key(&self) -> Result<Key> {
        load_key(self.app, &self.settings)?.with_context(|| {
            let path = self.key_path().unwrap_or_default();
            format!("there is no key in {path:?}: make one with `reknit guardian key`")
        })
    }

    pub fn store(&self) -> Result<GuardianStore> {
        Ok(GuardianStore::open(&self.app.datadir()?)?)
    }

    pub fn store_with(&self, spare: &Spare) -> Result<GuardianStore> {
        let mut store = self.store()?;
        if spare.trust_every_guardian {
            store = store.trusting_every_guardian();
        }
        Ok(if spare.no_spare { store.allowing_no_spare() } else { store })
    }

    pub fn store_floor(&self, store: &GuardianStore, flag: Option<Duration>) -> Result<()> {
        if let Some(floor) = flag.or(self.settings.floor) {
            store.set_floor(floor)?;
        }
        Ok(())
    }

    /// The data directory's own node, and the configured ones.
    pub fn known_nodes(&self) -> Result<Vec<PeerAddr>> {
        let own = address::find(self.app)?;
        let own = own.filter(|own| self.settings.peers.iter().all(|peer| peer.id() != own.id()));
        Ok(own.into_iter().chain(self.settings.peers.clone()).collect())
    }
}
