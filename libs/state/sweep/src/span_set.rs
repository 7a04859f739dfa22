//! Remembers where any number of faults lie, in bounded memory.

use serde::{Deserialize, Serialize};

use crate::span::Span;

/// Spans in a set. Beyond this many, the nearest are joined, with the sound stretches between them.
const MAX_SPANS: usize = 4096;

/// A set of spans that covers every span that was added, and perhaps more.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SpanSet(Vec<Span>);

impl SpanSet {
    /// Adds a span.
    pub fn add(&mut self, span: Span) {
        // A sweep meets the faults below a node right after that node's own.
        if self.0.last().is_some_and(|last| last.encloses(&span)) {
            return;
        }
        self.0.push(span);
        if self.0.len() >= 2 * MAX_SPANS {
            self.0 = self.spans();
        }
    }

    /// Adds all of another set.
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|span| self.add(*span));
    }

    /// Whether nothing was added.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The spans, sorted and without overlaps.
    pub fn spans(&self) -> Vec<Span> {
        let mut spans = self.0.clone();
        spans.sort_unstable_by_key(|span| span.first);
        join(&mut spans, |earlier, later| later.first <= earlier.last);
        let Some(excess) = spans.len().checked_sub(MAX_SPANS + 1) else { return spans };

        let gap = |earlier: &Span, later: &Span| later.first.number() - earlier.last.number();
        let mut gaps: Vec<_> = spans.windows(2).map(|pair| gap(&pair[0], &pair[1])).collect();
        let widest_closed = *gaps.select_nth_unstable(excess).1;
        join(&mut spans, |earlier, later| gap(earlier, later) <= widest_closed);
        spans
    }
}

fn join(spans: &mut Vec<Span>, belong_together: impl Fn(&Span, &Span) -> bool) {
    spans.dedup_by(|later, earlier| {
        let is_joined = belong_together(earlier, later);
        if is_joined {
            earlier.last = earlier.last.max(later.last);
        }
        is_joined
    });
}

#[cfg(test)]
mod tests {
    use alloy_primitives::keccak256;

    use super::*;
    use crate::span::Position;

    #[test]
    fn a_full_set_still_covers_every_span_and_keeps_its_widest_gaps() {
        let position = |number: u32| {
            let mut account = keccak256(number.to_be_bytes());
            account[0] &= 0x8f;
            Position { account, ..Position::MIN }
        };
        let mut set = SpanSet::default();
        (0..50_000).map(position).for_each(|first| set.add(Span { first, last: first }));
        let spans = set.spans();
        assert!((MAX_SPANS / 2..=MAX_SPANS).contains(&spans.len()));
        let covers = |position: Position| {
            let place = spans.partition_point(|span| span.last < position);
            spans.get(place).is_some_and(|span| span.holds(position))
        };
        assert!((0..50_000).map(position).all(covers));
        assert!(!covers(Position { account: [0x40; 32].into(), ..Position::MIN }));
    }
}
