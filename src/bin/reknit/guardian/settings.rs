//! The `[guardian]` section, and the flags that override it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use reknit::guardian::{Bundle, Error, Home, Key, PublicKey, Setup};
use reknit::net::PeerAddr;
use reknit::store::DataDir;
use serde::{Deserialize, Deserializer, Serialize};

use reknit::supervise::duration;

use super::program::Program;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub key: Option<PathBuf>,
    pub roster: Option<PathBuf>,
    pub peers: Vec<PeerAddr>,
    #[serde(serialize_with = "humantime_serde::serialize", deserialize_with = "some_duration")]
    pub floor: Option<Duration>,
    pub program: Vec<String>,
    pub requesters: Vec<PublicKey>,
}

#[derive(Debug, Clone, Default, clap::Args)]
#[group(id = "guardian-flags")]
#[command(next_help_heading = "Guardian")]
pub struct RunFlags {
    /// The node's guardian or coordinator key [default: guardian.key in the data directory]
    #[arg(long, value_name = "FILE")]
    pub guardian_key: Option<PathBuf>,
    /// A node of the roster to dial; repeat for more
    #[arg(long, value_name = "MULTIADDR")]
    pub guardian_peer: Vec<PeerAddr>,
    /// Sign nothing whose short window is below this, such as 45s
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    pub guardian_floor: Option<Duration>,
}

fn some_duration<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration::deserialize(from).map(Some)
}

impl Settings {
    pub fn apply(&mut self, flags: &RunFlags) {
        self.key = flags.guardian_key.clone().or(self.key.take());
        self.floor = flags.guardian_floor.or(self.floor);
        if !flags.guardian_peer.is_empty() {
            self.peers = flags.guardian_peer.clone();
        }
    }

    /// Makes paths relative to the config file's `folder`. A bare program name is looked up in PATH.
    pub fn resolve_paths(&mut self, folder: &Path) {
        [&mut self.key, &mut self.roster]
            .into_iter()
            .flatten()
            .for_each(|path| *path = folder.join(&path));
        if let Some(program) = self.program.first_mut().filter(|name| name.contains('/')) {
            *program = folder.join(&program).to_string_lossy().into();
        }
    }

    pub fn key_path(&self, datadir: &DataDir) -> PathBuf {
        self.key.clone().unwrap_or_else(|| datadir.path().join("guardian.key"))
    }

    /// What to start the part with, unless this node has nothing to do with a roster.
    pub fn setup(&self, datadir: &DataDir) -> anyhow::Result<Option<Setup>> {
        if matches!(Home::open(datadir), Err(Error::NotJoined(_))) && *self == Self::default() {
            return Ok(None);
        }
        let (mut setup, key) = (Setup::default(), self.key_path(datadir));
        if self.key.is_some() || key.exists() {
            setup.key = Some(Key::load(&key)?);
        }
        if let Some(program) = Program::new(&self.program).context("guardian.program")? {
            setup.turn = Arc::new(program);
        }
        setup.roster = self.roster.as_deref().map(Bundle::load).transpose()?;
        setup.floor = self.floor;
        setup.peers = self.peers.clone();
        setup.requesters = self.requesters.clone();
        Ok(Some(setup))
    }
}
