//! The limit on open files.

/// Enough for every connection that the default limits admit, and for a large database's files.
const WANTED: u64 = 65_536;

/// Raises the soft limit, which is often 1,024, as far as the hard one allows.
pub fn raise_limit() {
    raise_to(WANTED);
}

/// For a live check, which keeps every file of the client's open.
pub fn raise_limit_to_hard() {
    raise_to(u64::MAX);
}

fn raise_to(wanted: u64) {
    if let Err(error) = rlimit::increase_nofile_limit(wanted) {
        tracing::debug!("cannot raise the limit on open files: {error}");
    }
}
