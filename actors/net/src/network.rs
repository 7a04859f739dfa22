//! Starts reknit's own swarm.

use std::error::Error;
use std::sync::Arc;

use actix::Addr;
use reknit_supervise::Scope;
use reknit_supervise::text::innermost_cause;

use crate::admission::Admission;
use crate::driver::SwarmDriver;
use crate::swarm::{build_swarm, check_port_is_free, listen};
use crate::{Identity, NetConfig, PeerAddr, StreamBehaviour, Streams, Transport};

/// The network could not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct StartError {
    action: String,
    cause: String,
}

impl StartError {
    pub(crate) fn new(action: impl Into<String>, error: &dyn Error) -> Self {
        Self::because(action, innermost_cause(error))
    }

    pub(crate) fn because(action: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { action: action.into(), cause: cause.into() }
    }
}

/// A running swarm: TCP, DNS, noise, yamux, identify and ping. It stops with its scope.
#[derive(Debug, Clone)]
pub struct Network {
    streams: Streams,
    listening: Vec<PeerAddr>,
    pub(crate) _actor: Addr<SwarmDriver>,
}

impl Network {
    /// Starts the swarm, and returns once it listens on every configured address.
    pub async fn start(
        scope: &Scope,
        identity: &Identity,
        config: &NetConfig,
    ) -> Result<Self, StartError> {
        config.check()?;
        let (behaviour, streams) = StreamBehaviour::new(identity.peer_id());
        config.listen.iter().try_for_each(check_port_is_free)?;
        let mut swarm = build_swarm(identity, config, behaviour)?;
        let bound = listen(&mut swarm, &config.listen).await?;
        let listening =
            bound.iter().map(|at| PeerAddr::new(identity.peer_id(), at.clone())).collect();
        let driver = SwarmDriver {
            swarm,
            bound,
            // The swarm limits each peer's connections itself.
            strangers: Admission::new(usize::MAX, config.max_inbound_connections as usize),
            identity: identity.clone(),
            config: config.clone(),
        };
        Ok(Self { streams, listening, _actor: scope.supervise(driver) })
    }

    /// The transport to give the parts.
    pub fn transport(&self) -> Arc<dyn Transport> {
        Arc::new(self.streams.clone())
    }

    /// The addresses at which peers can dial this node.
    pub fn listening(&self) -> &[PeerAddr] {
        &self.listening
    }
}
