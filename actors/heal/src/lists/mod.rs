//! The stored lists of one walk: its queue, its frontier, and what a pivot move sets aside.

mod block;
mod frontier;
mod queue;
mod records;
mod sorting;

pub use self::block::{Block, Blocks, Entry};
pub use self::frontier::Window;
pub use self::queue::QueueCursor;
pub use self::records::{List, Lists, Page, purge, seal, unseal};
#[cfg(feature = "state")]
pub use self::records::{RECORDS_PER_READ, key_after};
pub use self::sorting::Sizes;
