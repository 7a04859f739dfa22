//! The flags of `repair`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use reknit::check::repair::Discard;
use reknit::devp2p::Bootnode;
use url::Url;

use crate::check::extent::Extent;
use crate::check::quick::Quick;
use crate::settings::Settings;
use crate::settings::peer::Peer;
use crate::settings::values::parse_endpoint;

const MENDING_FLAGS: [&str; 11] = [
    "quick",
    "from",
    "peers",
    "follow",
    "rescan",
    "restore_pruned",
    "discover",
    "bootnodes",
    "discard",
    "rpc",
    "to_height",
];

#[derive(Args)]
pub struct Flags {
    /// A stopped client's data directory, or any folder on the way to its database
    #[arg(value_name = "DIR")]
    pub dir: PathBuf,
    #[command(flatten)]
    pub extent: Extent,
    #[command(flatten)]
    pub quick: Quick,
    /// Carry out the plan without asking
    #[arg(long)]
    pub yes: bool,
    /// Give up readable data of this kind, where nothing else mends the database; --yes does not imply it
    #[arg(long, value_name = "KIND", num_args = 1.., value_delimiter = ',', value_parser = discard_parser())]
    pub discard: Vec<Discard>,
    /// A backup, another node's files, a folder `ancient` or of era1 files, a genesis file or reknit's data directory, to take lost values from; repeat it for more
    #[arg(long, value_name = "DIR")]
    pub from: Vec<PathBuf>,
    /// The RPC endpoint of another Cosmos node of the chain, to take lost values from; repeat it for more
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    pub rpc: Vec<Url>,
    /// Set a Cosmos node's app back to this height, so that it executes its later blocks again
    #[arg(long, value_name = "HEIGHT")]
    pub to_height: Option<u64>,
    /// Fetch the bodies and receipts of pruned blocks too
    #[arg(long)]
    pub restore_pruned: bool,
    /// Put back the files of before the last repair
    #[arg(long, conflicts_with_all = MENDING_FLAGS)]
    pub undo: bool,
    /// Delete the old files that all repairs have kept; none can be undone afterwards
    #[arg(long, conflicts_with = "undo", conflicts_with_all = MENDING_FLAGS)]
    pub clean: bool,
    /// A healthy peer: an enode:// URL or a multiaddr; repeat it for more
    #[arg(long = "peer", value_name = "PEER")]
    pub peers: Vec<Peer>,
    /// Find peers, starting from those that the client knew and from any --bootnode
    #[arg(long)]
    pub discover: bool,
    /// Find peers, starting from this enode:// URL, enr: record or enrtree:// list; repeat it for more
    #[arg(long = "bootnode", value_name = "NODE")]
    pub bootnodes: Vec<Bootnode>,
    /// A synced JSON-RPC endpoint, for when the peers no longer serve the root on disk; only a multiaddr peer needs it
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    pub follow: Option<Url>,
    /// Start afresh, even if an earlier check could be resumed
    #[arg(long)]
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

    /// Takes from the file the peers that no flag names.
    pub fn fill_from(&mut self, settings: &Settings) {
        if self.peers.is_empty() {
            self.peers = settings.peers.clone();
        }
    }
}
