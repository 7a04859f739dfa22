//! Talks to a roster's nodes from outside, as the commands do.

use std::cell::RefCell;
use std::sync::Arc;

use reknit_net::{PeerAddr, PeerId, Transport};

use crate::call::Receipt;
use crate::error::Error;
use crate::keys::{Hash, PublicKey};
use crate::limits::{EXCHANGE_TIMEOUT, LINK_TIMEOUT};
use crate::payload::{Payload, check_size};
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::status::Status;
use crate::store::GuardianStore;
use crate::sync;
use crate::threshold::scheme::{Scheme, ThresholdKey};
use crate::threshold::signing::SigningStep;
use crate::validator::chain::ChainId;
use crate::validator::import;
use crate::validator::original::FileSigner;
use crate::wire::{self, Hello, Reply, Request};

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
        sync::level(&*self.transport, self.peer, None, roster, merge).await.map(drop)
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
        self.follow(&request, |reply| match reply {
            Reply::Receipt(receipt) => {
                take(*receipt);
                Ok(())
            }
            other => Err(other.unwelcome()),
        })
        .await
    }

    /// As [`Client::submit`], and has the request signed with the threshold key. The steps are the
    /// coordinator's word, so check a signature with [`ThresholdKey::verify`].
    pub async fn sign(
        &self,
        group: Hash,
        requester: &Key,
        request: &[u8],
        mut take: impl FnMut(SigningStep),
    ) -> Result<(), Error> {
        check_size("the request", request)?;
        let hello = Hello::new(requester, group, self.transport.local_peer());
        let request = Request::Sign { hello, request: Payload(request.into()) };
        self.follow(&request, |reply| match reply {
            Reply::Signing(step) => {
                take(step);
                Ok(())
            }
            other => Err(other.unwelcome()),
        })
        .await
    }

    /// Asks the coordinator's node, with its own key, for [`Guardians::generate_key`]. The result
    /// is that node's word: [`Client::sync`] fetches the guardians' proof.
    ///
    /// [`Guardians::generate_key`]: crate::Guardians::generate_key
    pub async fn generate_key(
        &self,
        group: Hash,
        coordinator: &Key,
        scheme: Scheme,
    ) -> Result<ThresholdKey, Error> {
        self.generate(group, coordinator, scheme, None).await
    }

    /// As [`Client::generate_key`], for [`Guardians::generate_validator_key`].
    ///
    /// [`Guardians::generate_validator_key`]: crate::Guardians::generate_validator_key
    pub async fn generate_validator_key(
        &self,
        group: Hash,
        coordinator: &Key,
        chain: ChainId,
    ) -> Result<ThresholdKey, Error> {
        self.generate(group, coordinator, Scheme::Ed25519, Some(chain)).await
    }

    /// Deals the key and the mark of `original` to the guardians, through the coordinator's node, which
    /// sees only sealed pieces. `store` is the coordinator's, and gets the guardians' proof.
    ///
    /// It waits for every guardian, so give it a timeout. `waiting_for` is told who is missing. Then
    /// [`Client::generate_validator_key`] returns once a threshold of them have the proof too.
    pub async fn import_validator_key(
        &self,
        store: &GuardianStore,
        coordinator: &Key,
        original: FileSigner,
        waiting_for: impl FnMut(Vec<PublicKey>),
    ) -> Result<(), Error> {
        let roster = on_disk(store, |store| store.roster()).await?;
        let hello = Hello::new(coordinator, roster.group(), self.transport.local_peer());
        let call = async |guardian, step| {
            let request = Request::Relay { hello: hello.clone(), guardian, step: Box::new(step) };
            let ask = wire::ask(&*self.transport, self.peer, &request);
            match wire::within(LINK_TIMEOUT, ask).await?.0 {
                Reply::Key(reply) => Ok(reply),
                other => Err(other.unwelcome()),
            }
        };
        let dealt = import::deal(roster.clone(), coordinator, &original, call, waiting_for).await?;
        let publish = move |store: GuardianStore| {
            original.check_is_stopped()?;
            if let Some(last) = &original.last {
                store.folder.overwrite(last)?;
            }
            store.merge(&roster.bundle_of_key(dealt))
        };
        on_disk(store, publish).await?;
        self.sync(store).await
    }

    async fn generate(
        &self,
        group: Hash,
        coordinator: &Key,
        scheme: Scheme,
        chain: Option<ChainId>,
    ) -> Result<ThresholdKey, Error> {
        let hello = Hello::new(coordinator, group, self.transport.local_peer());
        let request = Request::Keygen { hello, scheme, chain };
        match wire::ask(&*self.transport, self.peer, &request).await?.0 {
            Reply::Generated(key) => Ok(key),
            other => Err(other.unwelcome()),
        }
    }

    /// As [`Client::generate_key`], for [`Guardians::refresh_shares`].
    ///
    /// [`Guardians::refresh_shares`]: crate::Guardians::refresh_shares
    pub async fn refresh_shares(&self, group: Hash, coordinator: &Key) -> Result<u64, Error> {
        let hello = Hello::new(coordinator, group, self.transport.local_peer());
        match wire::ask(&*self.transport, self.peer, &Request::Refresh { hello }).await?.0 {
            Reply::Refreshed(generation) => Ok(generation),
            other => Err(other.unwelcome()),
        }
    }

    /// Gives the node the vote of `guardian` to freeze, with no write to `store`: for a disk that
    /// has failed. It returns the roster as the node then has it.
    pub async fn freeze(&self, store: &GuardianStore, guardian: &Key) -> Result<Roster, Error> {
        let known = RefCell::new(on_disk(store, |store| store.roster()).await?);
        let merge = async |_, bundle| {
            let merged = Arc::new(known.borrow().merged(&bundle)?);
            known.replace(merged.clone());
            Ok(merged)
        };
        // A vote is for one epoch, so the first round only learns the newest.
        let stored = known.borrow().clone();
        sync::level(&*self.transport, self.peer, None, stored, merge).await?;
        let vote = known.borrow().freeze_vote(guardian)?;
        let voted = merge(None, vote).await?;
        sync::level(&*self.transport, self.peer, None, voted, merge).await?;
        Ok(Roster::clone(&known.borrow()))
    }

    /// Sends a request that is accepted, and then answered bit by bit.
    async fn follow(
        &self,
        request: &Request,
        mut take: impl FnMut(Reply) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let ask = wire::ask(&*self.transport, self.peer, request);
        let (mut reply, mut stream) = wire::within(EXCHANGE_TIMEOUT, ask).await?;
        loop {
            match reply {
                Reply::Accepted => {}
                Reply::Finished => return Ok(()),
                other => take(other)?,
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
