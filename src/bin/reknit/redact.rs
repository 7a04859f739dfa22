//! Keeps the passwords and API keys of URLs out of what is printed.

use reknit::supervise::text::{clipped, printable};
use url::Url;

/// Stands for what was left out. A URL that holds it is refused.
pub const MARK: &str = "REDACTED";

/// `url` with only its origin, because providers put keys in any other part.
pub fn url(url: &Url) -> Url {
    text(url.as_str()).parse().unwrap_or_else(|_| url.clone())
}

/// An error as it may be shown: no secret, no control character but line ends, no huge line.
pub fn message(message: &str) -> String {
    let lines = message.lines().map(|line| printable(clipped(&text(line)).chars()));
    lines.collect::<Vec<String>>().join("\n")
}

fn text(text: &str) -> String {
    let mut shown = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        let word = after.split(char::is_whitespace).next().unwrap_or_default();
        let address = word.trim_end_matches(['"', '\'', '`', ',', ':', ')', '.']);
        rest = &after[address.len()..];
        shown.extend([before, "://"]);
        // An enode's user is its public key.
        if before.to_ascii_lowercase().ends_with("enode") {
            shown.push_str(address);
        } else {
            push_origin(&mut shown, address);
        }
    }
    shown + rest
}

fn push_origin(shown: &mut String, address: &str) {
    let located = match address.rsplit_once('@') {
        Some((_, located)) => {
            shown.extend([MARK, "@"]);
            located
        }
        None => address,
    };
    let (host, path) = located.split_at(located.find(['/', '?', '#']).unwrap_or(located.len()));
    shown.push_str(host);
    match path {
        "" | "/" => shown.push_str(path),
        _ => shown.extend(["/", MARK]),
    }
}

#[cfg(test)]
mod tests {
    use super::message;

    #[test]
    fn only_the_origin_of_a_url_is_left() {
        for (text, expected) in [
            (
                "value 'htps://me:p/w@host:1/v3/key' is",
                "value 'htps://REDACTED@host:1/REDACTED' is",
            ),
            ("\"wss://host?key=1\", http://a/b", "\"wss://host/REDACTED\", http://a/REDACTED"),
            ("such as http://127.0.0.1:8545", "such as http://127.0.0.1:8545"),
            ("enode://ab@1.2.3.4:5?discport=6", "enode://ab@1.2.3.4:5?discport=6"),
            ("start with http:// or https://, not", "start with http:// or https://, not"),
            ("a\x1b[2J\nb", "a\\u{1b}[2J\nb"),
        ] {
            assert_eq!(message(text), expected);
        }
    }
}
