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

/// `text` as one word that is safe to show and to paste into a shell.
pub fn shell_word(text: &str) -> String {
    // os_display does not always protect a `!`, which an interactive shell expands from its history.
    let quote = |part| os_display::Quoted::unix(part).force(false).to_string();
    text.split('!').map(quote).collect::<Vec<_>>().join(r"\!")
}

#[cfg(test)]
mod tests {
    use super::shell_word;

    #[test]
    fn a_path_stays_one_word_of_the_printed_command() {
        assert_eq!(shell_word("/tmp/é/patch.rlp"), "/tmp/é/patch.rlp");
        assert_eq!(shell_word("/it's!here"), r#""/it's"\!here"#);
        assert_eq!(shell_word("/a b/$(c)"), "'/a b/$(c)'");
        assert_eq!(shell_word("/a b/$(c)'s\x1b"), r"$'/a b/$(c)\'s\x1B'");
    }
}
