//! Takes off what terminals, log collectors and pasting do to a line.

/// Enough for a line with two hashes and a path.
const EXCERPT_CHARS: usize = 400;

/// How the escape character looks after JSON, syslog, a pager or a shell has had it.
const ESCAPES: [&str; 8] = ["\x1b", r"\u001b", r"\x1b", r"\033", "#033", "^[", "ESC", "␛"];

/// `line` without its colour codes. Pasting may have dropped their escape character.
pub fn plain(line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    let mut pieces = line.split('[');
    plain.push_str(pieces.next().unwrap_or_default());
    for piece in pieces {
        let after_numbers = piece.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';');
        let has_numbers = after_numbers.len() < piece.len();
        match after_numbers.strip_prefix('m') {
            Some(rest) if has_numbers => {
                let kept = ESCAPES.iter().find_map(|escape| plain.strip_suffix(escape));
                plain.truncate(kept.map_or(plain.len(), str::len));
                plain.push_str(rest);
            }
            _ => {
                plain.push('[');
                plain.push_str(piece);
            }
        }
    }
    plain
}

/// `text` in lower case, with no spaces, quotes or backslashes. It is then the same in every log
/// format and however it was wrapped, even within a word.
pub fn squeeze(text: &str) -> Vec<u8> {
    let mut squeezed = text.as_bytes().to_ascii_lowercase();
    squeezed.retain(|byte| is_significant(*byte));
    squeezed
}

fn is_significant(byte: u8) -> bool {
    byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\'' | b'\\')
}

/// `record` on one line. Of a long one, the part around `position` of its squeezed text.
pub fn excerpt(record: &str, position: usize) -> String {
    let words: Vec<&str> = record.split_whitespace().collect();
    let chars: Vec<char> = words.join(" ").chars().collect();
    let is_counted = |at: &usize| u8::try_from(chars[*at]).is_ok_and(is_significant);
    let centre = (0..chars.len()).filter(is_counted).nth(position).unwrap_or(0);
    let end = chars.len().min(centre.saturating_sub(EXCERPT_CHARS / 2) + EXCERPT_CHARS);
    let start = end.saturating_sub(EXCERPT_CHARS);
    let shown: String = chars[start..end].iter().collect();
    let ellipsis = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{shown}{}", ellipsis(start > 0), ellipsis(end < chars.len()))
}
