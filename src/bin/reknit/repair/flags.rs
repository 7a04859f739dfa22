//! The flags of `repair`.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args};
use reknit::check::repair::Discard;
use reknit::devp2p::Bootnode;
use url::Url;

use crate::check::extent::Extent;
use crate::settings::Settings;
use crate::settings::peer::Peer;
use crate::settings::values::parse_endpoint;

const MENDING_FLAGS: [&str; 9] = [
    "rpc",
    "from",
    "peers",
    "follow",
    "rescan",
    "restore_pruned",
    "discover",
    "bootnodes",
    "discard",
];

#[derive(Args)]
#[command(group(ArgGroup::new("patient").args(["dir", "rpc"]).required(true)))]
#[command(group(ArgGroup::new("destination").args(["dir", "out"])))]
pub struct Flags {
    /// A stopped geth's or Fukuii's data directory, or any folder on the way to its database
    #[arg(value_name = "DIR")]
    pub dir: Option<PathBuf>,
    #[command(flatten)]
    pub extent: Extent,
    /// Carry out the plan without asking
    #[arg(long, conflicts_with = "rpc")]
    pub yes: bool,
    /// Give up readable data of this kind, where nothing else mends the database; --yes does not imply it
    #[arg(long, value_name = "KIND", num_args = 1.., value_delimiter = ',', value_parser = discard_parser(), conflicts_with = "rpc")]
    pub discard: Vec<Discard>,
    /// A backup, another node's files, a folder `ancient` or of era1 files, a genesis file or reknit's data directory, to take lost values from; repeat it for more
    #[arg(long, value_name = "DIR", conflicts_with = "rpc")]
    pub from: Vec<PathBuf>,
    /// Fetch the bodies and receipts of pruned blocks too
    #[arg(long, conflicts_with = "rpc")]
    pub restore_pruned: bool,
    /// Put back the files of before the last repair
    #[arg(long, conflicts_with_all = MENDING_FLAGS)]
    pub undo: bool,
    /// Delete the old files that all repairs have kept; none can be undone afterwards
    #[arg(long, conflicts_with = "undo", conflicts_with_all = MENDING_FLAGS)]
    pub clean: bool,
    /// In place of DIR: a running geth, started with --http --http.api eth,debug --maxpeers 0
    #[arg(long, value_name = "URL", value_parser = parse_endpoint, conflicts_with = "extent")]
    pub rpc: Option<Url>,
    /// A healthy peer: an enode:// URL or a multiaddr; repeat it for more
    #[arg(long = "peer", value_name = "PEER", requires = "destination")]
    pub peers: Vec<Peer>,
    /// Find peers, starting from those that geth knew and from any --bootnode
    #[arg(long, conflicts_with = "rpc")]
    pub discover: bool,
    /// Find peers, starting from this enode:// URL, enr: record or enrtree:// list; repeat it for more
    #[arg(long = "bootnode", value_name = "NODE", conflicts_with = "rpc")]
    pub bootnodes: Vec<Bootnode>,
    /// With --rpc: where to write the patch for `geth db import`; gzipped if it ends in .gz
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// A synced JSON-RPC endpoint, for when the peers no longer serve the root on disk; with DIR, only a multiaddr peer needs it
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    pub follow: Option<Url>,
    /// With --rpc: an error line from geth's log, to look only at the place that it names; see also `explain`
    #[arg(long, value_name = "LINE", allow_hyphen_values = true, conflicts_with = "dir")]
    pub error: Option<String>,
    /// Start afresh, even if an earlier check or walk could be resumed
    #[arg(long, conflicts_with = "error")]
    pub rescan: bool,
    /// List what is left once no peer has yielded anything for this long [default: 60s, or 10m on a public network]
    #[arg(long, value_name = "DURATION", value_parser = reknit::supervise::duration::parse)]
    pub give_up_after: Option<Duration>,
}

fn discard_parser() -> impl TypedValueParser<Value = Discard> {
    let values = Discard::ALL.map(|kind| PossibleValue::new(kind.name()).help(kind.to_string()));
    PossibleValuesParser::new(values).try_map(|name| {
        Discard::ALL.into_iter().find(|kind| kind.name() == name).ok_or("it is no kind of data")
    })
}

impl Flags {
    pub fn discovers(&self) -> bool {
        self.discover || !self.bootnodes.is_empty()
    }

    pub fn has_peers(&self) -> bool {
        self.discovers() || !self.peers.is_empty()
    }

    /// Takes from the file the peers that no flag names, and with `--rpc` the endpoint too.
    pub fn fill_from(&mut self, settings: &Settings) {
        if self.peers.is_empty() {
            self.peers = settings.peers.clone();
        }
        // A node that follows this very geth has it in its file, and it is no guide to itself.
        if self.follow.is_none() && self.rpc.is_some() && settings.follow != self.rpc {
            self.follow = settings.follow.clone();
        }
    }
}
