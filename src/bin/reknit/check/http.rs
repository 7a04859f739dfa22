//! A check's progress as metrics.

use std::net::{SocketAddr, TcpListener};

use actix_web::web::{self, Data};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::{Context, Result};
use reknit::check::Progress;
use tokio::sync::watch::Receiver;

use crate::metrics::{CONTENT_TYPE, Metrics};

/// Few enough to leave the check its descriptors.
const MAX_CONNECTIONS: usize = 64;

/// Listens at once, and serves while the future is polled.
pub fn serve(
    address: SocketAddr,
    progress: Receiver<Progress>,
) -> Result<impl Future<Output = ()>> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot serve HTTP on {address}"))?;
    tracing::info!("serving http://{}/metrics", listener.local_addr()?);
    let progress = Data::new(progress);
    let routes =
        move || App::new().app_data(progress.clone()).route("/metrics", web::get().to(scrape));
    let server =
        HttpServer::new(routes).workers(1).max_connections(MAX_CONNECTIONS).disable_signals();
    let server = server.listen(listener)?.run();
    Ok(async move {
        if let Err(error) = server.await {
            tracing::warn!(%error, "the check goes on without metrics");
        }
    })
}

async fn scrape(progress: Data<Receiver<Progress>>) -> HttpResponse {
    let progress = *progress.borrow();
    let mut metrics = Metrics::new();
    metrics.gauge("check_percent", "How much of the check is done", progress.percent);
    if let Some(seconds) = progress.seconds_left {
        metrics.gauge("check_seconds_left", "An estimate of the time left", seconds as f64);
    }
    metrics.counter("check_nodes_read", "Trie nodes read in this run", progress.nodes_read);
    let faults = progress.faults.by_kind().map(|(kind, count)| (kind, count as f64));
    metrics.gauges("check_faults", "Faults found so far", "kind", faults);
    HttpResponse::Ok().content_type(CONTENT_TYPE).body(metrics.encode())
}
