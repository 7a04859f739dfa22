//! Reads back the items that a repair has copied to new data files of the chain's freezer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use reknit_chain::{Chain, ItemDigests, Part};
use reknit_driver::{Error, Job, Session};
use reknit_freezer::Numbers;
use reknit_kv::CancellationToken;

/// The blocks whose items were copied, for each table.
pub type CopiedItems = BTreeMap<Part, Numbers>;

#[derive(Clone)]
struct ConfirmJob {
    chain: Arc<Chain>,
    digests: Arc<ItemDigests>,
    part: Part,
    stripe: Range<u64>,
}

impl Job for ConfirmJob {
    type Output = (Part, Numbers);

    fn run(&self, cancel: &CancellationToken) -> Result<Self::Output, Error> {
        Ok((self.part, self.digests.confirm(&self.chain, self.part, self.stripe.clone(), cancel)?))
    }
}

/// The blocks that must be checked in full, since `chain` does not have an item of theirs as the
/// check has proved it.
pub async fn unconfirmed_blocks(
    session: &Session,
    chain: &Chain,
    copied: &CopiedItems,
    digests: &ItemDigests,
) -> Result<Numbers, Error> {
    let (chain, digests) = (Arc::new(chain.clone()), Arc::new(digests.clone()));
    let mut jobs = Vec::new();
    for (part, numbers) in copied {
        for stripe in ItemDigests::stripes(numbers) {
            let (chain, digests) = (chain.clone(), digests.clone());
            jobs.push(ConfirmJob { chain, digests, part: *part, stripe });
        }
    }
    let mut left = copied.clone();
    let remove = async |(part, confirmed): (Part, Numbers)| {
        left.entry(part).and_modify(|numbers| *numbers = numbers.without(&confirmed));
    };
    session.run_jobs(jobs, remove).await?;
    let mut blocks = Numbers::default();
    left.values().for_each(|numbers| blocks.merge(numbers));
    Ok(blocks)
}
