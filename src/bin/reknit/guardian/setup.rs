//! The guardian part of a node, from the settings and the flags that override them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reknit::Builder;
use reknit::guardian::{Bundle, Error, GuardianStore, PrivvalAddr, Setup};
use reknit::net::PeerAddr;
use reknit::supervise::duration;

use super::own_key::load_key;
use super::program::Program;
use super::validator;
use crate::app::App;
use crate::settings::guardian::Settings;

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
    /// On the coordinator or a standby: a CometBFT node to sign for, as tcp://HOST:PORT or unix://PATH;
    /// repeat for more
    #[arg(long, value_name = "ADDR")]
    pub privval: Vec<PrivvalAddr>,
}

impl RunFlags {
    /// Flags win over the file.
    pub fn apply(self, settings: &mut Settings) {
        if self.guardian_key.is_some() {
            settings.key = self.guardian_key;
        }
        settings.floor = self.guardian_floor.or(settings.floor);
        if !self.guardian_peer.is_empty() {
            settings.peers = self.guardian_peer;
        }
        if !self.privval.is_empty() {
            settings.privval = self.privval;
        }
    }
}

/// Adds the guardian part, unless this node has nothing to do with a roster.
pub fn add_to(app: &App, builder: Builder) -> Result<Builder> {
    let settings = &app.settings.guardian;
    let datadir = app.datadir()?;
    let is_unjoined = matches!(GuardianStore::open(&datadir), Err(Error::NotJoined(_)));
    if is_unjoined && *settings == Settings::default() {
        return Ok(builder);
    }
    let mut setup = Setup::default();
    setup.key = load_key(app, settings)?;
    let path = settings.key_path(datadir.path());
    match (&setup.key, &settings.key) {
        (None, Some(_)) => bail!("there is no guardian key in {path:?}"),
        (None, None) if !is_unjoined => tracing::warn!(
            "this node has joined a roster, but has no key in {path:?} and signs nothing"
        ),
        // Its owner keeps the key apart from the share on purpose.
        (Some(key), Some(_)) if !Settings::default().key_path(datadir.path()).exists() => {
            if let Ok(store) = GuardianStore::open(&datadir) {
                store.drop_spare_key(&key.public())?;
            }
        }
        _ => {}
    }
    if let Some(program) = Program::new(&settings.program).context("guardian.program")? {
        setup.turn = Arc::new(program);
    }
    setup.roster = settings.roster.as_deref().map(Bundle::load).transpose()?;
    setup.floor = settings.floor;
    setup.peers = settings.peers.clone();
    setup.requesters = settings.requesters.clone();
    setup.privval = settings.privval.clone();
    if !setup.privval.is_empty() {
        validator::check_can_serve(&datadir, &setup)?;
    }
    // A `--peer` is not contacted until something has to be fetched from it.
    Ok(builder.separate_guardian_peers().guardian(setup))
}
