//! Durations as people write them, for flags and for `#[serde(with)]` in every part's settings.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serializer, de};

/// Reads a time such as `90s` or `2m`, in any letter case.
pub fn parse(text: &str) -> Result<Duration, String> {
    // Lower case first: to humantime, `2M` is two months.
    humantime::parse_duration(&text.to_ascii_lowercase())
        .map_err(|_| format!("{text:?} is not a time with its unit, such as 500ms, 90s or 2m"))
}

/// Writes what [`parse`] reads.
pub fn serialize<S: Serializer>(duration: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_duration(*duration))
}

/// Reads a string with [`parse`].
pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Duration, D::Error> {
    parse(&String::deserialize(from)?).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_capital_m_is_minutes_and_a_bare_number_is_refused() {
        assert_eq!(parse("2M"), Ok(Duration::from_secs(120)));
        assert_eq!(parse("1H 30S"), Ok(Duration::from_secs(3630)));
        assert!(parse("90").unwrap_err().contains("\"90\" is not a time with its unit"));
    }
}
