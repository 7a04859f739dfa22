//! Which seeds a seeded test runs.

use std::ops::Range;

/// The range in `REKNIT_SEEDS`, such as `7..8`, or else `default`.
pub fn or(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("REKNIT_SEEDS") else { return default };
    parse(&text).unwrap_or_else(|| panic!("REKNIT_SEEDS is {text:?}, not a range such as 0..100"))
}

/// A bare count means that many from 0. An empty range would pass any test.
fn parse(text: &str) -> Option<Range<u64>> {
    let (from, to) = text.split_once("..").unwrap_or(("0", text));
    let seeds = from.parse().ok()?..to.parse().ok()?;
    (!seeds.is_empty()).then_some(seeds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_a_range_or_a_count_and_never_an_empty_one() {
        let parsed = ["7..8", "3", "8..7", "7..", "seven"].map(parse);
        assert_eq!(parsed, [Some(7..8), Some(0..3), None, None, None]);
    }
}
