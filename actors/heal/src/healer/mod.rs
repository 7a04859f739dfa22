//! The healer's actors, their messages, and the handle that hosts hold.

mod actor;
mod handle;
mod messages;
mod subscribers;
mod workers;

pub use self::actor::Healer;
pub use self::handle::Healing;
pub use self::messages::{
    Abandon, AddSource, Cancel, GetStatus, RemoveSource, ReportFault, Subscribe,
};
