#![doc = include_str!("../README.md")]

mod builder;
mod monitor;
mod node;
mod skipped;

pub use actix;
pub use builder::{Builder, HealSetup};
pub use bytesize::ByteSize;
pub use monitor::{Event, Monitor, Status};
pub use node::{Error, Node};
pub use reknit_check as check;
pub use reknit_check::geth;
pub use reknit_devp2p as devp2p;
pub use reknit_evidence as evidence;
pub use reknit_follow as follow;
pub use reknit_guardian as guardian;
pub use reknit_heal as heal;
pub use reknit_net as net;
pub use reknit_store as store;
pub use reknit_supervise as supervise;
pub use url::Url;
