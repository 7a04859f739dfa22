//! The status and the events of all parts together.

use std::collections::BTreeMap;
use std::time::Duration;

use actix::{Addr, Message};
use futures::stream::{self, BoxStream, StreamExt};
use reknit_evidence::Evidence;
use reknit_follow::{FollowStatus, Follower};
use reknit_guardian::Guardians;
use reknit_heal::{GetServerStatus, GetStatus, Healer, NodeServer, Outcome, Subscribe};
use reknit_net::{PeerAddr, PeerId};
use reknit_store::DataDir;
use reknit_supervise::{Census, Scope};
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::{self, error::RecvError};

/// An actor that is waiting out a restart must not hang a status page.
const ANSWER_WITHIN: Duration = Duration::from_secs(3);

/// What a node is doing. A part that was not started is absent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// reknit's version.
    pub version: String,
    /// The node's libp2p id.
    pub peer_id: PeerId,
    /// Where it listens.
    pub listening: Vec<PeerAddr>,
    /// Whether every part that was started answered.
    pub healthy: bool,
    /// The parts whose stored files are damaged, each with the cause and what to do.
    #[serde(default)]
    pub damaged: BTreeMap<String, String>,
    /// Whether it is healthy and undamaged, any heal is complete and any collection has ended.
    /// With a follower, that must not be stale, and one move from a complete root leaves the node
    /// ready.
    pub ready: bool,
    /// The healer.
    pub heal: Option<reknit_heal::Status>,
    /// The block that is followed. See [`Monitor::following`].
    #[serde(default)]
    pub follow: Option<FollowStatus>,
    /// The serving of state to peers.
    pub node_server: Option<reknit_heal::ServerStatus>,
    /// Collecting, holding and serving evidence.
    pub evidence: Option<reknit_evidence::Status>,
    /// The guardian part.
    pub guardian: Option<reknit_guardian::Status>,
    /// Live actors and restarts.
    pub actors: Census,
}

/// Something that happened in one of the parts.
#[derive(Debug, Clone, Message)]
#[rtype("()")]
#[non_exhaustive]
pub enum Event {
    /// From the healer.
    Heal(reknit_heal::Event),
    /// From the evidence part.
    Evidence(reknit_evidence::Event),
    /// From the guardian part.
    Guardian(reknit_guardian::Event),
    /// The subscriber fell behind, and missed this many events. Ask for the [`Status`].
    Missed(u64),
}

/// Reads a node's status and events from any thread. It keeps no store open.
#[derive(Clone)]
pub struct Monitor {
    pub(crate) scope: Scope,
    peer_id: PeerId,
    pub(crate) listening: Vec<PeerAddr>,
    pub(crate) healer: Option<Addr<Healer>>,
    pub(crate) awaits_root: bool,
    follower: Option<Follower>,
    pub(crate) server: Option<Addr<NodeServer>>,
    pub(crate) evidence: Option<Evidence>,
    pub(crate) guardians: Option<Guardians>,
    /// The data directory, and the parts that were left out for damage.
    pub(crate) stores: Option<(DataDir, BTreeMap<String, String>)>,
}

impl Monitor {
    pub(crate) fn new(scope: Scope, peer_id: PeerId, listening: Vec<PeerAddr>) -> Self {
        Self {
            scope,
            peer_id,
            listening,
            healer: None,
            awaits_root: false,
            follower: None,
            server: None,
            evidence: None,
            guardians: None,
            stores: None,
        }
    }

    /// The same, for a node whose healer gets its roots from `follower`.
    #[must_use]
    pub fn following(self, follower: Follower) -> Self {
        Self { follower: Some(follower), ..self }
    }

    /// What every part is doing.
    pub async fn status(&self) -> Status {
        let (heal, node_server, evidence, guardian) = futures::join!(
            ask(&self.healer, async |healer| healer.send(GetStatus).await.ok()),
            ask(&self.server, async |server| server.send(GetServerStatus).await.ok()),
            ask(&self.evidence, Evidence::status),
            ask(&self.guardians, Guardians::status),
        );
        let healthy = heal.is_ok() && node_server.is_ok() && evidence.is_ok() && guardian.is_ok();
        let damaged = self.find_damage().await;
        let mut heal = heal.unwrap_or_default();
        if let Some((heal, cause)) = heal.as_mut().zip(damaged.get("heal")) {
            heal.outcome = None;
            heal.error = Some(cause.clone());
        }
        let evidence = evidence.unwrap_or_default();
        let collecting = evidence.iter().any(reknit_evidence::Status::collecting);
        let follow = self.follower.as_ref().map(Follower::status);
        let is_stale = follow.iter().any(|follow| follow.stale);
        let is_healed = |heal: &reknit_heal::Status| {
            let is_idle = heal.root.is_none() && !self.awaits_root;
            let is_moving = follow.is_some() && heal.moved_from.is_some();
            is_idle || is_moving || heal.outcome == Some(Outcome::Complete)
        };
        let is_caught_up = heal.iter().all(is_healed) && !is_stale && !collecting;
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            peer_id: self.peer_id,
            listening: self.listening.clone(),
            healthy,
            ready: healthy && damaged.is_empty() && is_caught_up,
            damaged,
            heal,
            follow,
            node_server: node_server.unwrap_or_default(),
            evidence,
            guardian: guardian.unwrap_or_default(),
            actors: self.scope.census(),
        }
    }

    async fn find_damage(&self) -> BTreeMap<String, String> {
        let Some((datadir, mut damaged)) = self.stores.clone() else { return BTreeMap::new() };
        let look = tokio::task::spawn_blocking(move || datadir.find_damage());
        let found = tokio::time::timeout(ANSWER_WITHIN, look).await.ok().and_then(Result::ok);
        damaged.extend(found.into_iter().flatten().map(|(part, error)| (part, error.to_string())));
        damaged
    }

    /// The events of every part, from now until the node shuts down.
    ///
    /// Give them to an actor with [`Scope::forward`]. `add_stream` would end at its first restart.
    pub async fn subscribe(&self) -> BoxStream<'static, Event> {
        let mut streams = Vec::new();
        streams
            .extend(self.guardians.iter().map(|part| forward(part.subscribe(), Event::Guardian)));
        if let Some(healer) = &self.healer {
            streams.extend(healer.send(Subscribe).await.map(|events| forward(events, Event::Heal)));
        }
        streams.extend(self.evidence.iter().map(|part| forward(part.subscribe(), Event::Evidence)));
        let scope = self.scope.clone();
        stream::select_all(streams).take_until(async move { scope.cancelled().await }).boxed()
    }
}

struct NoAnswer;

async fn ask<'a, P, T, F>(
    part: &'a Option<P>,
    question: impl FnOnce(&'a P) -> F,
) -> Result<Option<T>, NoAnswer>
where
    F: Future<Output = Option<T>>,
{
    let Some(part) = part else { return Ok(None) };
    tokio::time::timeout(ANSWER_WITHIN, question(part))
        .await
        .ok()
        .flatten()
        .map(Some)
        .ok_or(NoAnswer)
}

fn forward<E: Clone + Send + 'static>(
    events: broadcast::Receiver<E>,
    wrap: fn(E) -> Event,
) -> BoxStream<'static, Event> {
    let next = move |mut events: broadcast::Receiver<E>| async move {
        match events.recv().await {
            Ok(event) => Some((wrap(event), events)),
            Err(RecvError::Lagged(missed)) => Some((Event::Missed(missed), events)),
            Err(RecvError::Closed) => None,
        }
    };
    stream::unfold(events, next).boxed()
}
