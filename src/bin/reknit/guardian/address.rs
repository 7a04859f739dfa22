//! Where a data directory's guardian node listens.

use anyhow::Result;
use reknit::Node;
use reknit::net::PeerAddr;
use reknit::store::file;

use crate::app::App;

/// In the data directory: where its node last listened.
const ADDRESS_FILE: &str = "guardian-address";

/// Lets the commands find this data directory's node.
pub fn remember(app: &App, node: &Node) -> Result<()> {
    if let Some(address) = node.guardians().and(node.listening().first()) {
        file::replace(&app.datadir_path()?.join(ADDRESS_FILE), address.to_string().as_bytes())?;
    }
    Ok(())
}

/// The address last remembered, if there is one.
pub fn find(app: &App) -> Result<Option<PeerAddr>> {
    let text = file::read_text(&app.datadir_path()?.join(ADDRESS_FILE)).ok();
    Ok(text.and_then(|text| text.parse().ok()))
}
