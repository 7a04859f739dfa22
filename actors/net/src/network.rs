//! Starts reknit's own swarm.

use std::sync::Arc;

use actix::Addr;
use reknit_supervise::Scope;

use crate::admission::Admission;
use crate::behaviour::{StreamBehaviour, Streams};
use crate::config::NetConfig;
use crate::driver::SwarmDriver;
use crate::error::StartError;
use crate::identity::Identity;
use crate::swarm::{build_swarm, check_port_is_free, listen};
use crate::transport::{PeerAddr, Transport};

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
