//! Where the binary's evidence part gets its status and its active set.

use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use reknit::evidence::{ActiveSet, Setup, Signer, StaticHost, Thornode};
use reknit::net::Identity;
use url::Url;

use crate::app::App;
use crate::settings::evidence_host::Settings;
use crate::settings::peer::libp2p_peers;
use crate::settings::values;

#[derive(Args)]
#[group(id = "status_source", multiple = false)]
pub struct Flags {
    /// Take this node as an active validator, and collect evidence from its --peer
    #[arg(long)]
    active: bool,
    /// Take status and the active set from this THORNode, such as http://127.0.0.1:1317
    #[arg(long, value_name = "URL", value_parser = values::parse_endpoint)]
    thornode: Option<Url>,
}

impl Flags {
    /// Either flag wins over both keys of the file.
    pub fn apply(self, settings: &mut Settings) {
        if self.active || self.thornode.is_some() {
            settings.active = self.active;
            settings.thornode = self.thornode;
        }
    }
}

/// The evidence part as configured.
pub fn configured(app: &App) -> Result<Setup> {
    let Settings { active, thornode, peer_port, validators } = app.settings.evidence_host.clone();
    let config = app.settings.evidence.clone();
    let peers = libp2p_peers(&app.settings.peers);
    if let Some(url) = thornode {
        let host = Thornode::new(url, own_key(app)?, config.network)?;
        let host = host.with_peer_port(peer_port).with_addresses(peers);
        return Ok(Setup::new(config, Arc::new(host)));
    }
    let mut set = ActiveSet::default().with_peers(peers.clone());
    if !validators.is_empty() {
        set = set.with_signers(validators);
    } else if active && !peers.is_empty() {
        let others = peers.iter().filter_map(|peer| Signer::of_peer(peer.id()));
        set = set.with_assumed_signers(others.chain([own_key(app)?]));
    }
    let mut setup = Setup::new(config, Arc::new(StaticHost::new(set)));
    setup.collect = active;
    Ok(setup)
}

/// libp2p sends a new stream over any open connection to a peer id, whichever process holds it.
pub fn warn_of_shared_key(app: &App) {
    let host = &app.settings.evidence_host;
    if host.thornode.is_some() || host.active && app.settings.identity.is_some() {
        tracing::warn!(
            "if a Bifrost is running with this node's key, stop one of them: other validators may \
             send its signing streams here, where they fail, and the validator is blamed"
        );
    }
}

pub fn own_key(app: &App) -> Result<Signer> {
    Ok(Signer::from(&match &app.settings.identity {
        Some(path) => Identity::load(path)?,
        None => Identity::load_or_create(&app.datadir()?)?,
    }))
}
