//! What reknit asks of the node that hosts it.

pub(crate) mod active_set;
pub(crate) mod fixed;
pub(crate) mod interface;
pub(crate) mod thornode;
