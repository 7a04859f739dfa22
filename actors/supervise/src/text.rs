//! Text for logs and messages.

use std::error::Error;

/// The innermost cause of `error`, which is the one that tells what happened.
pub fn innermost_cause(error: &dyn Error) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// `text` with its control characters escaped, so that it cannot drive a terminal.
pub fn printable(text: impl IntoIterator<Item = char>) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.into_iter().map(escape).collect()
}

/// `text`, or the two ends of a long one. A peer or a file decides how long it is.
pub fn clipped(text: &str) -> String {
    const END_BYTES: usize = 600;
    if text.len() <= 2 * END_BYTES {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(END_BYTES)];
    let end = &text[text.ceil_char_boundary(text.len() - END_BYTES)..];
    format!("{start} … {end}")
}
