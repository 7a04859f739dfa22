//! Shares the bare holes out among the peers that serve ranges.

use reknit_trie::Item;
use tokio::time::Instant;

use super::bare::{FetchedRange, RangeParams, Verdict};
use super::planner::{Assignment, Planner};
use super::reply::Answer;
use super::table::SourceId;

/// Bytes of leaves that all range requests in flight may ask for together.
/// Limits memory: the nodes built from leaves take about eight times their size.
const MAX_BYTES_ASKED: u64 = 4 << 20;

impl Planner {
    /// Tells a new run what its walk has done before. See [`super::bare::BareHoles::resume`].
    pub fn resume(&mut self, healed: u64, done: u64) {
        self.bare.resume(healed, done);
    }

    /// As [`Self::want`], for holes that may have whole subtrees missing below them.
    pub fn want_subtrees(&mut self, items: Vec<Item>, now: Instant) {
        if !items.is_empty() {
            self.starved_since.get_or_insert(now);
        }
        let may_range = self.uses_ranges && self.peers.any_takes_ranges(now);
        let singles = if may_range { self.bare.sift(items) } else { items };
        self.want(singles, now);
    }

    /// Notes how much of a range the store lacked, and takes back the holes that it did not reach.
    pub fn learn(&mut self, verdict: Verdict, now: Instant) {
        let singles = self.bare.judge(verdict);
        self.want(singles, now);
        if !self.bare.is_empty() {
            self.starved_since.get_or_insert(now);
        }
    }

    /// Queues the holes that no range is going to fill, to be fetched as single nodes.
    pub(super) fn give_up_ranges(&mut self, source: SourceId, now: Instant) {
        if self.has_fresh() || self.bare.is_empty() {
            return;
        }
        let takes_ranges = self.peers.get_mut(source).is_some_and(|peer| peer.takes_ranges(now));
        let singles = if takes_ranges || self.peers.any_takes_ranges(now) {
            self.bare.take_unprobed()
        } else {
            self.bare.take_all()
        };
        self.want(singles, now);
    }

    pub(super) fn assign_range(&mut self, source: SourceId, now: Instant) -> Option<Assignment> {
        let peer = self.peers.get_mut(source)?;
        if !peer.takes_ranges(now) || self.range_bytes_asked >= MAX_BYTES_ASKED {
            return None;
        }
        let (items, params) = self.bare.next_range(peer.range_bytes)?;
        self.range_bytes_asked += params.max_bytes;
        Some(Assignment { source, items, range: Some(params), tried: Vec::new(), sent: now })
    }

    /// Handles the answer to a range request. If it fills no hole, the holes are taken back.
    /// Otherwise the caller must store the range, and pass its verdict to [`Self::learn`].
    pub fn settle_range(
        &mut self,
        assignment: Assignment,
        params: RangeParams,
        answer: Answer,
        now: Instant,
    ) -> Option<FetchedRange> {
        self.range_bytes_asked -= params.max_bytes;
        self.judge(assignment.source, assignment.sent, &answer, now);
        match answer {
            Answer::Ranged(result) if !result.subtrees.is_empty() => {
                if let Some(peer) = self.peers.get_mut(assignment.source) {
                    let took = now - assignment.sent;
                    peer.supplied_range(&result, took, self.request_timeout / 3);
                }
                self.note_progress(now);
                Some(FetchedRange { result, is_probe: params.is_probe })
            }
            _ => {
                // The peer may still serve single nodes. An older reknit does, and so does a geth
                // whose flat state is still being built.
                if let Some(peer) = self.peers.get_mut(assignment.source) {
                    peer.rest_from_ranges(assignment.sent, now);
                }
                self.bare.put_back(assignment.items, params);
                None
            }
        }
    }
}
