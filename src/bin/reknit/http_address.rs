//! Where a data directory's node serves HTTP.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use reknit::store::file;

use crate::app::App;

/// In the data directory: where its node last served HTTP.
const ADDRESS_FILE: &str = "http-address";

/// Lets `status` find a node whose port was picked for it.
pub fn remember(app: &App, address: SocketAddr) {
    if let Err(error) = write(app, address) {
        tracing::warn!(%error, "`reknit status` will need --http");
    }
}

fn write(app: &App, address: SocketAddr) -> Result<()> {
    let path = app.datadir_path()?.join(ADDRESS_FILE);
    Ok(file::replace(&path, address.to_string().as_bytes())?)
}

/// The configured address, or else the one last remembered.
pub fn find(app: &App) -> Result<SocketAddr> {
    if app.settings.http.port() != 0 {
        return Ok(app.settings.http);
    }
    let datadir = app.datadir_path()?;
    let address =
        file::read_text(&datadir.join(ADDRESS_FILE)).ok().and_then(|text| text.parse().ok());
    address.with_context(|| format!("no node has run in {datadir:?}: give --http or --datadir"))
}
