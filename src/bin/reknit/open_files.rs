//! The limit on open files.

/// Enough for every connection that the default limits admit, and for a large database's files.
const WANTED: u64 = 65_536;

/// Raises the soft limit, which is often 1,024, as far as the hard one allows.
pub fn raise_limit() {
    if let Err(error) = rlimit::increase_nofile_limit(WANTED) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
