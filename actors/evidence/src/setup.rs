//! What a host gives the evidence part.

use std::fmt;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

use crate::config::Config;
use crate::host::interface::Host;

/// All that a host gives the evidence part.
#[derive(Clone)]
#[non_exhaustive]
pub struct Setup {
    /// Limits and options.
    pub config: Config,
    /// Status, the active set, admission and delivery.
    pub host: Arc<dyn Host>,
    /// If false, the node serves what it holds and collects nothing, whatever its status.
    pub collect: bool,
    /// If false, the host drives the collector by sending it [`Tick`](crate::Tick).
    pub own_tick: bool,
    /// Fixes the choice of peers and the backoff, for simulations.
    #[cfg(feature = "testing")]
    #[doc(hidden)]
    pub seed: Option<u64>,
}

impl Setup {
    /// A part that collects, on its own tick.
    pub fn new(config: Config, host: Arc<dyn Host>) -> Self {
        Self {
            config,
            host,
            collect: true,
            own_tick: true,
            #[cfg(feature = "testing")]
            seed: None,
        }
    }

    pub(crate) fn rng(&self) -> Xoshiro256PlusPlus {
        #[cfg(feature = "testing")]
        if let Some(seed) = self.seed {
            return Xoshiro256PlusPlus::seed_from_u64(seed);
        }
        Xoshiro256PlusPlus::seed_from_u64(rand::random())
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup").field("config", &self.config).finish_non_exhaustive()
    }
}
