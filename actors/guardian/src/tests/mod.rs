//! Tests that need the crate's private parts.

mod actors;
mod coordination;
mod coordinator_watchdog;
mod formats;
mod properties;
mod replication;
mod roster;
mod strangers;
mod threshold;
mod timelines;

use std::sync::Arc;
use std::time::Duration;

use reknit_supervise::{Recorder, RestartPolicy, Scope};
use tempfile::TempDir;

use crate::testing::cluster::founded;
use crate::view::View;
use crate::{Roster, Timing};

/// The default timing, with turns one at a time.
fn serial() -> Timing {
    Timing { overlap: false, ..Timing::default() }
}

/// The view of a new roster with that timing. Node 0 coordinates.
fn view(guardians: usize) -> View {
    let roster = Roster::from_bundle(&founded(guardians, serial())).unwrap();
    View::new(roster, secs(30))
}

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Runs `test` on a paused clock.
fn paused<T>(test: impl AsyncFnOnce(Scope, Arc<Recorder>, &std::path::Path) -> T) -> T {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let (recorder, dir) = (Arc::new(Recorder::default()), TempDir::new().unwrap());
    let scope = Scope::simulated(RestartPolicy::default(), Some(recorder.clone()));
    tokio::task::LocalSet::new().block_on(&runtime.unwrap(), async {
        let result = test(scope.clone(), recorder, dir.path()).await;
        scope.shutdown().await;
        result
    })
}

/// The first `count` seeds, or the range in `REKNIT_SEEDS`, such as `0..10000`.
fn seeds(count: u64) -> std::ops::Range<u64> {
    reknit_supervise::seeds::or(0..count)
}
