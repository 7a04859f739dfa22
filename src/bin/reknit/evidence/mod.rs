//! The commands of the evidence part.

pub mod observe;
mod pool;
mod recover;
pub mod setup;
mod waiting;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Subcommand;
use reknit::net::PeerAddr;

use crate::app::{App, Output};

#[derive(Subcommand)]
pub enum Command {
    /// Make one bounded collection, with these peers as the active set
    Recover {
        /// A multiaddr ending in /p2p/<id>; repeat it for more
        #[arg(long = "peer", value_name = "PEER")]
        peers: Vec<PeerAddr>,
        /// End with the result so far after this long, such as 90s [default: 50 attempts or 2h]
        #[arg(long, value_name = "DURATION", value_parser = reknit::supervise::duration::parse)]
        timeout: Option<Duration>,
    },
    /// Verify and keep the attestations of one protobuf QuorumState
    Import {
        /// The file to read
        file: PathBuf,
    },
    /// Write the pool as one protobuf QuorumState
    Export {
        /// The file to write
        file: PathBuf,
    },
    /// List what the pool holds
    List,
}

pub async fn run(app: &mut App, command: Command) -> Result<Output> {
    match command {
        Command::Recover { peers, timeout } => recover::run(app, peers, timeout).await,
        Command::Import { file } => pool::import(app, &file).await,
        Command::Export { file } => pool::export(app, &file).await,
        Command::List => pool::list(app).await,
    }
}
