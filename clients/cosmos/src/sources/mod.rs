//! Where a repair finds what the databases lack. Nothing from a source is used unproved.

mod copy;
mod messages;
mod rpc;
mod rpc_json;
mod source;
mod wal;

pub use copy::NodeCopy;
pub use rpc::Rpc;
pub use source::Source;
pub use wal::Wal;
