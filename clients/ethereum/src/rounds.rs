//! Runs rounds until a state has no fault left that any source can mend.

use std::collections::HashSet;

use alloy_primitives::map::B256Map;
use reknit_driver::{Error, FaultCounts, Session};
use reknit_mend::Supply;
use reknit_trie::B256;
use tracing::info;

use crate::fault_ranges::FaultRanges;
use crate::round::RoundResult;
use crate::suppliers::Suppliers;

/// The repair of one state.
pub trait Rounds {
    /// Where its values come from.
    fn suppliers(&mut self) -> &mut Suppliers;

    /// Runs a round on `ranges`, and makes its writes show to the next.
    fn run(
        &mut self,
        ranges: FaultRanges,
        supply: Supply,
    ) -> impl Future<Output = Result<RoundResult, Error>>;
}

/// Asks the peers between rounds. Gives the last round, which found all that is left, with the
/// places that any of them touched.
pub async fn mend_in_rounds(
    session: &Session,
    rounds: &mut impl Rounds,
    root: B256,
    mut ranges: FaultRanges,
) -> Result<RoundResult, Error> {
    // These come first and alone, so that no sweep mends them once more.
    let mut touched =
        FaultRanges { rebuilt: std::mem::take(&mut ranges.rebuilt), ..FaultRanges::default() };
    if !touched.is_empty() {
        ranges.merge(&rounds.run(touched.clone(), Supply::default()).await?.open);
    }
    let (mut fetched, mut hopeless) = (B256Map::default(), HashSet::new());
    let mut written = FaultCounts::default();
    loop {
        let had_fetched = !fetched.is_empty();
        let supply = Supply { sources: rounds.suppliers().copies.clone(), fetched, hopeless };
        let result = rounds.run(ranges, supply).await?;
        touched.merge(&result.touched);
        let peers = &mut rounds.suppliers().peers;
        fetched = peers.fetch(&session.scope, root, &result.wanted, &result.bare).await?;
        // If this round could not write what was fetched for it, the next cannot either.
        let has_news = !fetched.is_empty() && !had_fetched;
        let is_stuck = result.written.is_zero() && !has_news;
        if is_stuck || result.open.is_empty() {
            return Ok(RoundResult { touched, ..result });
        }
        written += result.written;
        let FaultCounts { nodes, codes, flat, .. } = written;
        info!(nodes, codes, flat, fetched = fetched.len(), "values found so far");
        hopeless = result.wanted.into_iter().collect();
        ranges = result.open;
    }
}
