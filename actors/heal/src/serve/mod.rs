//! snap/1 over libp2p streams: the server, and the source that asks it.

mod frame;
pub(crate) mod lookup;
mod range;
mod server;
mod source;

pub use server::{GetServerStatus, NodeServer, ServerConfig, ServerStatus};
pub use source::Libp2pSource;
