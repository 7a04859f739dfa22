//! What every guardian command has: its key, its stored roster and its nodes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use reknit::guardian::{GuardianStore, Key};
use reknit::net::PeerAddr;

use super::address;
use crate::app::App;
use crate::settings::guardian::Settings;

pub struct Context<'a> {
    pub app: &'a App,
    pub settings: Settings,
}

impl Context<'_> {
    pub fn key_path(&self) -> Result<PathBuf> {
        // With a key file named, no data directory is made just to look at it.
        match &self.settings.key {
            Some(path) => Ok(path.clone()),
            None => Ok(self.settings.key_path(&self.app.datadir()?)),
        }
    }

    pub fn key(&self) -> Result<Key> {
        let path = self.key_path()?;
        ensure!(path.exists(), "there is no key in {path:?}: make one with `reknit guardian key`");
        crate::key_file::warn_if_exposed(&path);
        Ok(Key::load(&path)?)
    }

    pub fn store(&self) -> Result<GuardianStore> {
        Ok(GuardianStore::open(&self.app.datadir()?)?)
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
