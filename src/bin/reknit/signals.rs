//! SIGINT and SIGTERM: the first asks for a clean end, a second ends the process at once.

use std::time::Duration;

use anyhow::Result;
use futures::FutureExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

/// Leaves a margin within the five seconds that an operator is promised.
const GRACE: Duration = Duration::from_millis(4500);
/// What a shell reports for a process that SIGINT ended.
const EXIT_INTERRUPTED: i32 = 130;

/// Resolves on the first signal. If the process is still there after the grace time, it exits
/// with `exit_code`: every store is safe against that, as it is against kill -9.
pub fn first(exit_code: u8) -> Result<impl Future<Output = ()> + Unpin> {
    // Its own thread, so that a busy node still hears the second signal.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut interrupt, mut terminate) = {
        let _inside = runtime.enter();
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    let (tell, told) = oneshot::channel();
    let watch = async move {
        let mut next =
            async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        next().await;
        tracing::info!("shutting down; a second signal exits at once");
        tell.send(()).ok();
        if tokio::time::timeout(GRACE, next()).await.is_ok() {
            std::process::exit(EXIT_INTERRUPTED);
        }
        tracing::warn!("exiting before the store has closed; the next start replays its log");
        std::process::exit(exit_code.into());
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(watch))?;
    Ok(told.map(drop))
}
