//! How long a peer is waited for.

use std::time::Duration;

use reknit_heal::FetchError;
use reknit_supervise::backoff::Backoff;
use tokio::time::{Instant, sleep, timeout};

pub const REPLY_TIME: Duration = Duration::from_secs(10);
const RETRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

/// Asks again while the peer is unavailable, until `patience` is up.
pub async fn patiently<T, F: Future<Output = Result<T, FetchError>>>(
    patience: Duration,
    ask: impl Fn() -> F,
) -> Result<T, FetchError> {
    let began = Instant::now();
    let mut failures = 0;
    loop {
        let reply = timeout(REPLY_TIME, ask()).await;
        let late = || Err(FetchError::Unavailable("it did not answer in time".into()));
        match reply.unwrap_or_else(|_| late()) {
            Err(FetchError::Unavailable(_)) if began.elapsed() < patience => failures += 1,
            result => return result,
        }
        sleep(RETRIES.after(failures)).await;
    }
}
