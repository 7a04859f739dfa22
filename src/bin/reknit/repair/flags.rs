//! The flags of `repair`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use url::Url;

use crate::settings::peer::Peer;
use crate::settings::values::parse_endpoint;

#[derive(Args)]
pub struct Flags {
    /// The damaged geth, started with --http --http.api eth,debug --maxpeers 0
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    pub rpc: Url,
    /// A healthy peer: an enode:// URL or a multiaddr; repeat it for more. With none, only diagnose
    #[arg(long = "peer", value_name = "PEER", requires = "out")]
    pub peers: Vec<Peer>,
    /// Where to write the patch for `geth db import`; gzipped if it ends in .gz
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// A synced JSON-RPC endpoint, for when the peers no longer serve the root on disk
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    pub follow: Option<Url>,
    /// An error line from geth's log: look only at the place that it names
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    pub error: Option<String>,
    /// Walk from the top, even if an earlier walk could be resumed
    #[arg(long, conflicts_with = "error")]
    pub rescan: bool,
    /// List what is left once no peer has yielded anything for this long [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = reknit::supervise::duration::parse)]
    pub give_up_after: Option<Duration>,
}
