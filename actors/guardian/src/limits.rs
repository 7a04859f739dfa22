//! Every fixed bound, with what it protects. docs/dev/guardians.md lists them.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The most guardians in a record.
pub const MAX_GUARDIANS: usize = 255;
/// The largest request, and the largest output of a turn, in bytes.
pub const MAX_PAYLOAD: usize = 64 * 1024;

/// Holds a page of full-size records, with every open proposal and rival beside it.
pub(crate) const MAX_FRAME: usize = 4 << 20;
/// Certified records in one message.
pub(crate) const PAGE: usize = 8;
/// Proposals whose votes a node gathers. Votes on any other can still be gathered in files.
pub(crate) const MAX_OPEN: usize = 8;
/// One rival is enough to freeze a node; the rest only widen its owner's choice.
pub(crate) const MAX_RIVALS: usize = 4;
/// All records in one message. Each costs its receiver time, while freeze votes wait behind it.
pub(crate) const MAX_RECORDS: usize = PAGE + MAX_OPEN + MAX_RIVALS;
/// Requests that wait for turns.
pub(crate) const MAX_REQUESTS: usize = 64;
/// Unanswered probes and offers to one guardian. The default timing never has more than 14.
pub(crate) const MAX_CALLS: usize = 16;
/// Inbound streams of a configured or introduced peer.
pub(crate) const MAX_STREAMS_PER_MEMBER: usize = 24;
/// Inbound streams of any other peer.
pub(crate) const MAX_STREAMS_PER_STRANGER: usize = 4;
/// Inbound streams of all other peers together, so that a flood leaves room for members.
pub(crate) const MAX_STRANGER_STREAMS: usize = 32;
/// The time to send a request, to take a reply, or to fetch a record that a probe names.
pub(crate) const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(30);
/// Rosters are compared every probe interval, within these bounds.
pub(crate) const SYNC_INTERVAL: (Duration, Duration) =
    (Duration::from_millis(500), Duration::from_secs(20));
/// How soon a node sees what a command stored beside it, or retries a write that failed.
pub(crate) const DISK_INTERVAL: Duration = Duration::from_secs(1);

/// Guardians that can share a key. FROST needs two, and a ceremony's traffic grows as the cube.
pub(crate) const HOLDERS: RangeInclusive<usize> = 2..=100;
/// A sealed piece, or a channel's key, in bytes.
pub(crate) const MAX_PIECE: usize = 128;
/// Unused nonces of one guardian: two for each request that can wait. The oldest is dropped.
pub(crate) const MAX_NONCES: usize = 2 * MAX_REQUESTS;
/// Shares kept from ceremonies under one record that were confirmed and never certified.
pub(crate) const MAX_SHARES_PER_RECORD: usize = 256;
/// A round of a ceremony, after the first. A call that hangs can be made once more within it.
pub(crate) const ROUND_TIMEOUT: Duration = EXCHANGE_TIMEOUT.saturating_mul(2);
/// The pause between ceremonies doubles up to this.
pub(crate) const LONGEST_CEREMONY_PAUSE: Duration = Duration::from_secs(600);
/// Replaced sharings that a roster remembers. At the default interval that is five years.
pub(crate) const MAX_FORMER_SHARINGS: usize = 64;
/// Dropped records that travel with a certificate after a pin.
pub(crate) const MAX_BRANCH: usize = 32;
/// The time between refreshes of the shares, unless the roster sets it.
pub(crate) const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(30 * 86_400);
pub(crate) const REFRESH_INTERVALS: RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3653 * 86_400);
/// How long the alert lasts after a key last spoke from another peer id.
pub(crate) const ELSEWHERE_ALERT: Duration = Duration::from_secs(86_400);
/// The first wait before a request is offered again out of turn. It doubles up to the probe interval.
pub(crate) const FIRST_PROMPT_RETRY: Duration = Duration::from_millis(250);

/// Standbys in a record. Each keeps a stream, and nonces, on every guardian.
pub(crate) const MAX_STANDBYS: usize = 8;
/// A vote's extension, as CometBFT's `MaxVoteExtensionSize`.
pub(crate) const MAX_EXTENSION: usize = 1 << 20;
/// A node's message on a Unix socket. One with too long an extension is still read, and told so.
pub(crate) const MAX_PRIVVAL_MESSAGE: usize = 4 * MAX_EXTENSION;
/// The most commitments that one session takes: a vote's, and its extension's.
pub(crate) const SESSION_PARTS: usize = 2;
/// Commitments that a guardian makes ahead for each coordinator.
pub(crate) const STOCK: usize = 3 * SESSION_PARTS;
/// The time to sign a vote. A node waits 5 s, and does nothing else meanwhile.
pub(crate) const SIGN_TIMEOUT: Duration = Duration::from_secs(2);
/// The time between probes on a stream for votes.
pub(crate) const LINK_PROBE_INTERVAL: Duration = Duration::from_millis(500);
/// Such a stream is opened anew after this long without an answer.
pub(crate) const LINK_TIMEOUT: Duration = Duration::from_secs(3);
