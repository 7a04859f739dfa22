//! The heal part of a node, from the settings.

use reknit::HealSetup;

use crate::app::App;

/// The heal part as configured. Only `run` serves peers.
pub fn configured(app: &App, serve: bool) -> HealSetup {
    let mut setup = HealSetup::default();
    setup.config = app.settings.heal.clone();
    setup.server = serve.then(|| app.settings.node_server.clone());
    setup.awaits_root = app.settings.follow.is_some();
    setup
}
