//! Puts whole states into a [`ParityStore`], prunes them, and damages them for drills. Everything
//! here blocks.

mod damage;
mod prune;
mod writer;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

#[doc(hidden)]
pub use damage::damage;
pub use prune::{PruneError, Pruned, prune};
use reknit_state::ImportError as Cause;
pub use reknit_state::{Generated, Imported};

use self::writer::Writer;
use crate::error::Error;
use crate::parity::ParityStore;
use crate::store::NodeStore;

/// Why an import failed. The store's roots are as they were.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ImportError {
    /// The file is malformed, partial, or not what its stated root says.
    #[error("{0}")]
    File(String),
    /// This node failed.
    #[error(transparent)]
    Local(#[from] Error),
}

/// Stores the genesis or geth dump in `input`, plain or gzip, and makes it the current root.
///
/// What does not fit in memory is sorted in unnamed files in `scratch`.
pub fn import(
    store: &Arc<ParityStore>,
    input: impl Read,
    scratch: &Path,
) -> Result<Imported, ImportError> {
    import_into(&(store.clone() as _), input, scratch)
}

/// `store` must be keyed by hash, or a bad file would overwrite part of its root.
pub(crate) fn import_into(
    store: &Arc<dyn NodeStore>,
    input: impl Read,
    scratch: &Path,
) -> Result<Imported, ImportError> {
    let mut writer = Writer::new(store)?;
    let sink = &mut |item, value: &[u8]| writer.put(item, value).map_err(Cause::Sink);
    let imported = reknit_state::import(input, scratch, sink).map_err(|cause| match cause {
        Cause::File(reason) => ImportError::File(reason),
        Cause::Scratch(reason) => Error::Scratch(reason).into(),
        Cause::Sink(error) => Error::store(error).into(),
    })?;
    writer.finish(imported.root)?;
    Ok(imported)
}

/// Stores the state of `accounts` accounts that `seed` gives, and makes it the current root.
///
/// With `changed` above 0 it is the same state with that many accounts changed, every other one
/// in its storage too. `progress` is told how many accounts are done.
pub fn generate(
    store: &Arc<ParityStore>,
    accounts: u64,
    seed: u64,
    changed: u64,
    progress: &mut dyn FnMut(u64),
) -> Result<Generated, Error> {
    let mut writer = Writer::new(&(store.clone() as _))?;
    store.expect_nodes(accounts.saturating_mul(3)).map_err(Error::store)?;
    let sink = &mut |item, value: &[u8]| writer.put(item, value).map_err(Error::store);
    let generated = reknit_state::generate(accounts, seed, changed, sink, progress)?;
    writer.finish(generated.root)?;
    Ok(generated)
}
