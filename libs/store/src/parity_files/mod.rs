//! parity-db's files, read with plain bounds-checked reads.
//!
//! parity-db maps its files and trusts every number in them. Damage makes it panic, loop or die of
//! SIGBUS, so whatever looks at files that may be damaged goes through this module instead.

pub mod index;
pub mod key;
pub mod listing;
pub mod node;
pub mod sparse;
pub mod table;
