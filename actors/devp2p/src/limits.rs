//! Every limit of size, time and rate on a connection.

use std::time::Duration;

use reknit_supervise::backoff::Backoff;

/// The peer's half of the key exchange. Real ones have about 400 bytes; geth has the same limit.
pub const HANDSHAKE_PACKET: usize = 2048;
/// A Hello, and a Status too. Real ones have about 200 bytes; geth has the same limit.
pub const GREETING: usize = 2048;
/// Any other message, before and after inflating: geth's limit for eth and snap.
pub const MESSAGE: usize = 10 * 1024 * 1024;
/// Requests that await a reply. The healer keeps only a few in flight.
pub const REQUESTS_IN_FLIGHT: usize = 64;
/// Messages that wait to be written. A peer that asks but does not read is dropped at this point.
pub const SEND_QUEUE: usize = 256;

/// From the dial to the peer's Status.
pub const HANDSHAKE_TIME: Duration = Duration::from_secs(15);
/// How often we ping.
pub const PING_INTERVAL: Duration = Duration::from_secs(15);
/// How long a peer may go without a whole message, though it is pinged.
pub const SILENCE: Duration = Duration::from_secs(45);

/// The wait before a neighbour is redialled.
pub const LOCAL_REDIAL: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(4));
/// geth hangs up on an address outside its LAN that connects twice within 30 seconds.
pub const DISTANT_REDIAL: Duration = Duration::from_secs(31);
/// Nethermind refuses any address that has connected in the last five minutes, even a local one.
pub const NETHERMIND_REDIAL: Duration = Duration::from_secs(301);
