//! `status`: one screen about a running node.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::Args;
use indicatif::HumanCount;
use reknit::Status;

use crate::app::{App, Output};
use crate::settings::values::parse_http_address;
use crate::{evidence, guardian, heal, http_address};

const TIMEOUT: Duration = Duration::from_secs(10);
const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct Flags {
    /// The node's HTTP address [default: that of the node in the data directory]
    #[arg(long, value_name = "ADDR", value_parser = parse_http_address)]
    http: Option<SocketAddr>,
    /// Ask again every second, until interrupted
    #[arg(long)]
    watch: bool,
}

pub async fn run(app: &App, flags: Flags) -> Result<Output> {
    let client = reqwest::Client::builder().no_proxy().timeout(TIMEOUT).build()?;
    let ask = async || {
        let address = flags.http.map_or_else(|| http_address::find(app), Ok)?;
        let fetch = async {
            client
                .get(format!("http://{address}/status"))
                .send()
                .await?
                .error_for_status()?
                .json()
                .await
        };
        let status: Status = fetch.await.map_err(|error| {
            let error = anyhow::Error::from(error);
            anyhow!("no reknit node answers on {address}: {}", error.root_cause())
        })?;
        Output::new(&status, screen(&status))
    };
    if !flags.watch {
        return ask().await;
    }
    loop {
        let output = match ask().await {
            Ok(output) => output,
            Err(error) => Output::new(
                &serde_json::json!({"error": format!("{error:#}")}),
                format!("{error:#}"),
            )?,
        };
        let mut stdout = std::io::stdout();
        write!(stdout, "{}", if stdout.is_terminal() && !app.json { CLEAR_SCREEN } else { "" })?;
        if !app.print(&output)? {
            return Ok(Output::silent());
        }
        tokio::time::sleep(REFRESH).await;
    }
}

fn screen(status: &Status) -> String {
    let state = match (status.healthy, status.ready) {
        (false, _) => "UNHEALTHY: a part does not answer",
        _ if !status.damaged.is_empty() => "DAMAGED",
        (true, false) => "not ready yet",
        (true, true) => "ready",
    };
    let restarts = status.actors.restarts.iter().filter(|(_, count)| **count > 0);
    let restarts: Vec<String> = restarts.map(|(actor, count)| format!("{actor} {count}")).collect();
    let serving = |server: &reknit::heal::ServerStatus| {
        vec![format!(
            "{} streams open, {} nodes and codes sent",
            server.streams,
            HumanCount(server.values)
        )]
    };
    let sections = [
        (
            "node",
            Some(vec![format!("{state} (reknit {})", status.version), status.peer_id.to_string()]),
        ),
        ("damaged", Some(status.damaged.values().cloned().collect())),
        ("heal", status.heal.as_ref().map(heal::observe::lines)),
        ("follow", status.follow.as_ref().map(heal::follow::lines)),
        ("guardian", status.guardian.as_ref().map(guardian::observe::lines)),
        ("serving", status.node_server.as_ref().map(serving)),
        ("evidence", status.evidence.as_ref().map(evidence::observe::lines)),
        (
            "restarts",
            Some(vec![if restarts.is_empty() { "none".into() } else { restarts.join(", ") }]),
        ),
    ];
    let mut text = String::new();
    for (title, lines) in sections {
        for (index, line) in lines.into_iter().flatten().enumerate() {
            // Some of this is peers' text, which must not drive the terminal.
            let line = line.replace(char::is_control, " ");
            text += &format!("{:10}{line}\n", if index == 0 { title } else { "" });
        }
    }
    text
}
