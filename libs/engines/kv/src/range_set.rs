//! Any number of ranges of keys, which answer quickly whether they meet another.

use serde::Serialize;

use crate::range::KeyRange;

/// Ranges in order, of which no two overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct KeyRanges(Vec<KeyRange>);

impl KeyRanges {
    /// Whether there is no range.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The ranges, in order.
    pub fn iter(&self) -> impl Iterator<Item = &KeyRange> {
        self.0.iter()
    }

    /// Whether any range shares a key with `other`.
    pub fn overlaps(&self, other: &KeyRange) -> bool {
        self.first_ending_after(&other.from).is_some_and(|own| own.overlaps(&other.from, &other.to))
    }

    /// Whether any range has a key that starts with `prefix`.
    pub fn overlaps_prefix(&self, prefix: &[u8]) -> bool {
        self.overlaps(&KeyRange::under(prefix))
    }

    /// Whether `key` lies in any range.
    pub fn contains(&self, key: &[u8]) -> bool {
        self.first_ending_after(key).is_some_and(|own| own.contains(key))
    }

    fn first_ending_after(&self, key: &[u8]) -> Option<&KeyRange> {
        self.0.get(self.0.partition_point(|own| !own.to.is_empty() && own.to.as_slice() <= key))
    }
}

impl FromIterator<KeyRange> for KeyRanges {
    fn from_iter<I: IntoIterator<Item = KeyRange>>(ranges: I) -> Self {
        let mut ranges: Vec<KeyRange> = ranges.into_iter().collect();
        ranges.sort_unstable_by(|a, b| a.from.cmp(&b.from));
        ranges.dedup_by(|later, earlier| {
            let is_joined = earlier.contains(&later.from);
            if is_joined {
                earlier.widen(later);
            }
            is_joined
        });
        Self(ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_answers_as_its_ranges_would_one_by_one() {
        let range = |from: &str, to: &str| KeyRange { from: from.into(), to: to.into() };
        let ranges =
            [range("x", ""), range("c", "f"), range("d", "e"), range("f", "g"), range("k", "m")];
        let set: KeyRanges = ranges.iter().cloned().collect();
        for first in b'a'..=b'z' {
            assert_eq!(set.contains(&[first]), ranges.iter().any(|own| own.contains(&[first])));
            for to in (first + 1..=b'z').map(|last| vec![last]).chain([Vec::new()]) {
                let expected = ranges.iter().any(|own| own.overlaps(&[first], &to));
                assert_eq!(set.overlaps(&KeyRange { from: vec![first], to }), expected);
            }
        }
    }
}
