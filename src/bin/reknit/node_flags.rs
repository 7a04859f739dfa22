//! The flags that configure a node, which `run` and `config show` share.

use std::net::SocketAddr;

use anyhow::Result;
use clap::Args;
use reknit::net::Multiaddr;

use crate::settings::Settings;
use crate::settings::values::parse_http_address;
use crate::sources::SourceFlags;
use crate::{evidence, guardian};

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
    evidence: evidence::setup::Flags,
    #[command(flatten)]
    guardian: guardian::setup::RunFlags,
}

impl Flags {
    /// Flags win over the file.
    pub fn apply(self, settings: &mut Settings) -> Result<()> {
        if !self.listen.is_empty() {
            settings.net.listen = self.listen;
        }
        settings.http = self.http.unwrap_or(settings.http);
        self.evidence.apply(&mut settings.evidence_host);
        self.guardian.apply(&mut settings.guardian);
        self.sources.apply(settings)
    }
}
