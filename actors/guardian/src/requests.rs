//! Requests that wait for the guardians' turns.

use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::Stream;
use tokio::sync::mpsc;

use crate::call::Receipt;
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::limits::{MAX_GUARDIANS, MAX_REQUESTS};
use crate::payload::check_size;

/// Each guardian's signed result for one request, as the turns are taken. It ends when all have
/// given one, or the node stops coordinating. Dropping it withdraws the request.
#[derive(Debug)]
pub struct Receipts(mpsc::Receiver<Receipt>);

impl Stream for Receipts {
    type Item = Receipt;

    fn poll_next(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Receipt>> {
        self.0.poll_recv(task)
    }
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Requests(Vec<Waiting>);

struct Waiting {
    request: Vec<u8>,
    /// For a signature: the epoch outside which an approval is of no use.
    epoch: Option<u64>,
    served: BTreeSet<PublicKey>,
    receipts: mpsc::Sender<Receipt>,
}

impl Waiting {
    fn suits(&self, epoch: Option<u64>) -> bool {
        self.epoch.is_none() || self.epoch == epoch
    }
}

impl Requests {
    pub fn add(&mut self, request: Vec<u8>, epoch: Option<u64>) -> Result<Receipts, Error> {
        check_size("the request", &request)?;
        self.0.retain(|waiting| !waiting.receipts.is_closed());
        if self.0.len() >= MAX_REQUESTS {
            return Err(Rule::Busy.into());
        }
        let (receipts, stream) = mpsc::channel(MAX_GUARDIANS);
        self.0.push(Waiting { request, epoch, served: BTreeSet::new(), receipts });
        Ok(Receipts(stream))
    }

    pub fn count(&self) -> usize {
        self.live().count()
    }

    /// For a turn in a pass: the oldest request that `guardian` has not had, or the empty one.
    pub fn next_for(&self, guardian: &PublicKey, epoch: Option<u64>, may_sign: bool) -> Vec<u8> {
        let is_suitable =
            |waiting: &&Waiting| waiting.epoch.is_none() || may_sign && waiting.suits(epoch);
        let next = self.owed_to(guardian).find(is_suitable);
        next.map(|waiting| waiting.request.clone()).unwrap_or_default()
    }

    /// The oldest request for a signature that `guardian` has not had.
    pub fn next_to_sign(&self, guardian: &PublicKey, epoch: u64) -> Option<&[u8]> {
        let next = self.owed_to(guardian).find(|waiting| waiting.epoch == Some(epoch));
        next.map(|waiting| &waiting.request[..])
    }

    pub fn deliver(&mut self, receipt: &Receipt, epoch: Option<u64>) {
        let suitable = self.0.iter_mut().filter(|waiting| waiting.suits(epoch));
        for waiting in suitable.filter(|waiting| waiting.request == receipt.request()) {
            let is_first = waiting.served.insert(receipt.guardian());
            if is_first {
                let _ = waiting.receipts.try_send(receipt.clone());
            }
        }
    }

    /// Ends the requests that all of `guardians` have had.
    pub fn retire(&mut self, guardians: &[PublicKey]) {
        self.0.retain(|waiting| guardians.iter().any(|key| !waiting.served.contains(key)));
    }

    fn owed_to(&self, guardian: &PublicKey) -> impl Iterator<Item = &Waiting> + use<'_> {
        let guardian = *guardian;
        self.live().filter(move |waiting| !waiting.served.contains(&guardian))
    }

    fn live(&self) -> impl Iterator<Item = &Waiting> {
        self.0.iter().filter(|waiting| !waiting.receipts.is_closed())
    }
}
