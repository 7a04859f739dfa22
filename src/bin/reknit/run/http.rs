//! The read-only HTTP routes.

use std::net::{SocketAddr, TcpListener};

use actix_web::dev::Server;
use actix_web::web::{self, Data};
use actix_web::{App, HttpResponse, HttpServer};
use anyhow::{Context, Result};
use reknit::Monitor;

use super::metrics;
use crate::heal::follow;
use crate::metrics::CONTENT_TYPE;

/// Far more than scrapers and people need, and few enough to leave the node its descriptors.
const MAX_CONNECTIONS: usize = 256;

/// The address that was bound, and the server, which runs while it is awaited.
pub fn bind(address: SocketAddr, monitor: Monitor) -> Result<(SocketAddr, Server)> {
    let listener =
        TcpListener::bind(address).with_context(|| format!("cannot serve HTTP on {address}"))?;
    let bound = listener.local_addr()?;
    let monitor = Data::new(monitor);
    let routes = move || {
        let read = |path| {
            web::resource(path)
                .guard(actix_web::guard::Any(actix_web::guard::Get()).or(actix_web::guard::Head()))
        };
        App::new()
            .app_data(monitor.clone())
            .service(read("/metrics").to(metrics))
            .service(read("/status").to(status))
            .service(read("/health").to(health))
            .service(read("/ready").to(ready))
    };
    let server =
        HttpServer::new(routes).workers(1).max_connections(MAX_CONNECTIONS).disable_signals();
    Ok((bound, server.listen(listener)?.run()))
}

async fn metrics(monitor: Data<Monitor>) -> HttpResponse {
    HttpResponse::Ok().content_type(CONTENT_TYPE).body(metrics::render(&monitor.status().await))
}

async fn status(monitor: Data<Monitor>) -> HttpResponse {
    HttpResponse::Ok().json(monitor.status().await)
}

async fn health(monitor: Data<Monitor>) -> HttpResponse {
    verdict(monitor.status().await.healthy, "healthy", "")
}

async fn ready(monitor: Data<Monitor>) -> HttpResponse {
    let status = monitor.status().await;
    let lines = status.follow.iter().flat_map(follow::lines);
    let detail: String = lines.map(|line| format!("follow: {line}\n")).collect();
    verdict(status.ready, "ready", &detail)
}

fn verdict(holds: bool, word: &str, detail: &str) -> HttpResponse {
    if holds {
        HttpResponse::Ok().body(format!("{word}\n{detail}"))
    } else {
        HttpResponse::ServiceUnavailable().body(format!("not {word}\n{detail}"))
    }
}
