//! Text for commands that people paste into a shell.

/// `text` as one word that is safe to show and to paste into a shell.
pub fn shell_word(text: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        return text.into();
    }
    let quoted = text.chars().map(|c| match c {
        '\'' => r"'\''".into(),
        _ if c.is_control() => format!("'$'\\u{:04x}''", u32::from(c)),
        _ => c.to_string(),
    });
    format!("'{}'", quoted.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::shell_word;

    #[test]
    fn a_path_stays_one_word_of_the_printed_command() {
        assert_eq!(shell_word("/tmp/é/patch.rlp"), "/tmp/é/patch.rlp");
        assert_eq!(shell_word("/a b/$(c)'s\x1b"), r"'/a b/$(c)'\''s'$'\u001b'''");
    }
}
