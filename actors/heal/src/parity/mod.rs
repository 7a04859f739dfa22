//! reknit's own node store on parity-db, and how it is rebuilt after corruption.

mod salvage;
mod store;

pub use self::store::ParityStore;
