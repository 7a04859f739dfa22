//! Warns of a private key that others can read.

use std::os::unix::fs::PermissionsExt;

use reknit::supervise::text::shell_word;
use std::path::Path;

const READABLE_BY_OTHERS: u32 = 0o044;

pub fn warn_if_exposed(path: &Path) {
    let Ok(metadata) = path.metadata() else { return };
    if metadata.is_file() && metadata.permissions().mode() & READABLE_BY_OTHERS != 0 {
        let word = shell_word(&path.to_string_lossy());
        tracing::warn!("other users can read the private key in {path:?}: run chmod 600 {word}");
    }
}
