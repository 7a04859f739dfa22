//! `run`: the node, with its HTTP routes.

mod http;
pub mod metrics;
pub mod status;

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use reknit::Node;
use reknit::geth::Follower;
use reknit::heal::{GetStatus, Heal, Status, current_root, unfinished_root};
use reknit::net::Multiaddr;
use serde_json::json;

use crate::app::{App, Output};
use crate::settings::Settings;
use crate::settings::values::parse_http_address;
use crate::sources::{SourceFlags, add_enode_peers, keep_following, libp2p_peers};
use crate::{evidence, heal, signals};

const RETRY_FAILED_HEAL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Flags {
    /// Where to listen for peers; repeat it for more [default: /ip4/127.0.0.1/tcp/0]
    #[arg(long, value_name = "MULTIADDR")]
    listen: Vec<Multiaddr>,
    /// Where to serve /metrics, /status, /health and /ready [default: 127.0.0.1:0]
    #[arg(long, value_name = "ADDR", value_parser = parse_http_address)]
    http: Option<SocketAddr>,
    #[command(flatten)]
    sources: SourceFlags,
    #[command(flatten)]
    evidence: evidence::host::Flags,
    #[command(flatten)]
    guardian: crate::guardian::RunFlags,
}

impl Flags {
    /// Flags win over the file.
    pub fn apply(self, settings: &mut Settings) {
        if !self.listen.is_empty() {
            settings.net.listen = self.listen;
        }
        settings.http = self.http.unwrap_or(settings.http);
        self.sources.apply(settings);
        self.evidence.apply(&mut settings.evidence_host);
        settings.guardian.apply(&self.guardian);
    }
}

pub async fn run(app: &mut App, flags: Flags) -> Result<Output> {
    flags.apply(&mut app.settings);
    let signal = signals::first(0)?;
    let builder =
        app.node(true)?.peers(libp2p_peers(&app.settings.peers)).heal(heal::setup(app, true));
    let builder = builder.evidence(evidence::host::setup(app)?);
    let builder = crate::guardian::add_to(app, builder)?;
    let node = builder.start().await?;
    let served = tokio::select! {
        () = signal => Ok(()),
        failure = node.failed() => Err(failure.into()),
        served = serve(app, &node) => served,
    };
    let closed = node.shutdown().await;
    served.and(closed.map_err(Into::into)).map(|()| Output::silent())
}

/// Returns only if it fails.
async fn serve(app: &App, node: &Node) -> Result<()> {
    begin_healing(app, node)?;
    let (address, server) = http::bind(app.settings.http, node.monitor())?;
    status::remember_address(app, address);
    crate::guardian::remember_address(app, node)?;
    let listening: Vec<String> = node.listening().iter().map(ToString::to_string).collect();
    let text = format!("Listening on {}\nStatus on http://{address}/status", listening.join(", "));
    app.print(&Output::new(&json!({"listening": listening, "http": address}), text)?)?;
    tokio::select! {
        served = server => served.context("the HTTP server failed"),
        retried = retry_failed_heals(node) => retried,
    }
}

/// A heal that fails, say on a full disk, goes on once that is mended. The other parts run meanwhile.
async fn retry_failed_heals(node: &Node) -> Result<()> {
    let healer = node.healer().context("the heal part is not running")?;
    loop {
        tokio::time::sleep(RETRY_FAILED_HEAL).await;
        if let Ok(Status { root: Some(root), error: Some(_), running: false, .. }) =
            healer.send(GetStatus).await
        {
            healer.do_send(Heal::root(root));
        }
    }
}

/// Heals the configured root; with none, a heal that is stored unfinished; or else the current
/// root, which costs nothing if it is recorded as complete.
fn begin_healing(app: &App, node: &Node) -> Result<()> {
    let (store, healer) =
        node.store().zip(node.healer()).context("the heal part is not running")?;
    add_enode_peers(node, &app.settings.peers)?;
    let current = if app.settings.follow.is_none() { current_root(&**store)? } else { None };
    if let Some(root) = app.settings.root.or(unfinished_root(&**store)?).or(current) {
        healer.do_send(Heal::root(root));
    }
    if let Some(url) = &app.settings.follow {
        keep_following(node, Follower::start(node.scope(), url)?, Heal::root)?;
    }
    Ok(())
}
