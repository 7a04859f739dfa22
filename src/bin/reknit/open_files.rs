//! The limit on open files.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Enough for every connection that the default limits admit, and for a large database's files.
const WANTED: u64 = 65_536;

/// Raises the soft limit, which is often 1,024, as far as the hard one allows.
pub fn raise_limit() {
    let raised = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(soft, hard)| {
        setrlimit(Resource::RLIMIT_NOFILE, hard.min(WANTED).max(soft), hard)
    });
    if let Err(error) = raised {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
