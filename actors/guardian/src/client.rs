//! Talks to a roster's nodes from outside, as the commands do.

use std::sync::Arc;

use reknit_net::{PeerAddr, PeerId, Transport};

use crate::call::{Payload, check_size};
use crate::limits::EXCHANGE_TIMEOUT;
use crate::wire::{self, Hello, Reply, Request};
use crate::{Error, GuardianStore, Hash, Key, Receipt, Status, sync};

/// A line to one node.
#[derive(Clone)]
pub struct Client {
    transport: Arc<dyn Transport>,
    peer: PeerId,
}

impl Client {
    /// A client of the node at `peer`.
    pub fn new(transport: Arc<dyn Transport>, peer: PeerAddr) -> Self {
        let id = peer.id();
        transport.add_peer(peer);
        Self { transport, peer: id }
    }

    /// Gives the node the records and votes of `store`, and takes those that it holds.
    pub async fn sync(&self, store: &GuardianStore) -> Result<(), Error> {
        let roster = on_disk(store, |store| store.roster()).await?;
        let merge = async |_, bundle| on_disk(store, move |store| store.merge(&bundle)).await;
        sync::level(&*self.transport, self.peer, None, roster, merge).await
    }

    /// The node's own word on how it is doing. It leaves out the floor.
    pub async fn status(&self, group: Hash) -> Result<Status, Error> {
        let request = Request::Status { group };
        let ask = wire::ask(&*self.transport, self.peer, &request);
        match wire::within(EXCHANGE_TIMEOUT, ask).await?.0 {
            Reply::Status(status) => Ok(*status),
            other => Err(other.unwelcome()),
        }
    }

    /// Submits `request` to the coordinator as `requester`, and gives each receipt, unverified, to
    /// `take`. It returns once every guardian has had a turn. Dropping it withdraws the request.
    pub async fn submit(
        &self,
        group: Hash,
        requester: &Key,
        request: &[u8],
        mut take: impl FnMut(Receipt),
    ) -> Result<(), Error> {
        check_size("the request", request)?;
        let hello = Hello::new(requester, group, self.transport.local_peer());
        let request = Request::Submit { hello, request: Payload(request.into()) };
        let ask = wire::ask(&*self.transport, self.peer, &request);
        let (mut reply, mut stream) = wire::within(EXCHANGE_TIMEOUT, ask).await?;
        loop {
            match reply {
                Reply::Accepted => {}
                Reply::Receipt(receipt) => take(*receipt),
                Reply::Finished => return Ok(()),
                other => return Err(other.unwelcome()),
            }
            reply = wire::read(&mut stream).await?;
        }
    }
}

async fn on_disk<T: Send + 'static>(
    store: &GuardianStore,
    job: impl FnOnce(GuardianStore) -> Result<T, Error> + Send + 'static,
) -> Result<Arc<T>, Error> {
    let store = store.clone();
    let done = tokio::task::spawn_blocking(move || job(store)).await;
    done.map_err(|_| Error::Interrupted)?.map(Arc::new)
}
