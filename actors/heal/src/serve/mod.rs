//! snap/1 over libp2p streams: the server, and the source that asks it.

mod config;
mod frame;
pub(crate) mod lookup;
mod range;
mod server;
mod source;

pub use config::ServerConfig;
pub use server::{GetServerStatus, NodeServer, ServerStatus};
pub use source::Libp2pSource;
