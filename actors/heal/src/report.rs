//! What the healer is asked, and what it answers.

use std::time::Duration;

use actix::Message;
use reknit_trie::{B256, Item};
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// Asks for one root to be made whole, or only checked.
///
/// One walk runs at a time. A request that the running walk satisfies joins it and gets the same
/// report. A heal of another root is a pivot move: it takes over, and keeps the work done so far.
/// Any other request waits its turn.
#[derive(Debug, Clone, PartialEq, Eq, Message)]
#[rtype("Result<Report, Error>")]
pub struct Heal {
    pub(crate) root: B256,
    pub(crate) mode: Mode,
    pub(crate) patience: Option<Duration>,
    /// Whether the healer began it by itself, so that a host may be writing meanwhile.
    pub(crate) is_unasked: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Resume,
    Rescan,
    Verify,
    Below(Item),
}

impl Mode {
    /// Whether it sets out to make all of its root whole.
    pub fn is_whole_heal(self) -> bool {
        matches!(self, Self::Resume | Self::Rescan)
    }
}

impl Heal {
    /// Walks or resumes, and fetches what is missing. It waits for peers without limit.
    pub fn root(root: B256) -> Self {
        Self { root, mode: Mode::Resume, patience: None, is_unasked: false }
    }

    /// As [`Self::root`], but walks all of it even if it is recorded as complete. Only an
    /// interrupted rescan of the same root is resumed.
    pub fn rescan(root: B256) -> Self {
        Self { mode: Mode::Rescan, ..Self::root(root) }
    }

    /// Walks afresh and fetches nothing. The holes that it finds are kept for the next heal.
    pub fn verify(root: B256) -> Self {
        Self { mode: Mode::Verify, ..Self::root(root) }
    }

    /// Heals only `top` and what lies below it. It never marks `root` complete, and is not resumed.
    pub fn below(root: B256, top: Item) -> Self {
        Self { mode: Mode::Below(top), ..Self::root(root) }
    }

    /// Ends as [`Outcome::RootUnavailable`] once only fetching is left and no peer has yielded
    /// anything for this long. A walk that other requests share goes on for them.
    pub fn give_up_after(self, patience: Duration) -> Self {
        Self { patience: Some(patience), ..self }
    }

    /// Whether the report of this request also answers `other`.
    pub(crate) fn answers(&self, other: &Self) -> bool {
        let is_stricter = self.mode == Mode::Rescan && other.mode == Mode::Resume;
        !self.is_unasked && self.root == other.root && (self.mode == other.mode || is_stricter)
    }

    /// Whether `other` has to make way for this request.
    pub(crate) fn supersedes(&self, other: &Self) -> bool {
        self.mode.is_whole_heal() && (self.root != other.root || other.is_unasked)
    }
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// Every node and code under the root is held.
    Complete,
    /// All below the place that [`Heal::below`] named is held. The rest was not looked at.
    PartComplete,
    /// A verification found holes.
    Incomplete,
    /// No peer supplied what is left. Progress is kept.
    RootUnavailable,
    /// Another request took over. Progress is kept.
    Superseded,
    /// Cancelled on request. Progress is kept.
    Cancelled,
    /// Abandoned on request. The frontier and the queue are cleared; fetched nodes stay.
    Abandoned,
}

/// What one run did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Trie nodes read from the store.
    pub nodes_read: u64,
    /// Trie nodes fetched and stored.
    pub nodes_healed: u64,
    /// Codes fetched and stored.
    pub codes_healed: u64,
    /// Nodes and codes that the walk found absent.
    pub missing: u64,
    /// Nodes and codes that the walk found with the wrong hash.
    pub corrupt: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.nodes_read += other.nodes_read;
        self.nodes_healed += other.nodes_healed;
        self.codes_healed += other.codes_healed;
        self.missing += other.missing;
        self.corrupt += other.corrupt;
    }
}

/// The result of a run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The root that was asked for.
    pub root: B256,
    /// How it ended.
    pub outcome: Outcome,
    /// Whether it carried on from stored, unfinished work.
    pub resumed: bool,
    /// Whether it skipped some or all of the state because a root is recorded as complete.
    /// Damage done since then is found only by [`Heal::rescan`].
    pub relied_on_record: bool,
    /// What it did.
    #[serde(flatten)]
    pub counts: Counts,
    /// Places still in the frontier. After a pivot move, some may be the old root's.
    pub holes_left: u64,
    /// The first of them, up to [`crate::Config::report_limit`].
    pub holes: Vec<Item>,
}

impl Report {
    /// For a request that ended before it began.
    pub(crate) fn untouched(root: B256, outcome: Outcome) -> Self {
        Self {
            root,
            outcome,
            resumed: false,
            relied_on_record: false,
            counts: Counts::default(),
            holes_left: 0,
            holes: Vec::new(),
        }
    }

    /// Whether the whole state is held.
    pub fn is_complete(&self) -> bool {
        self.outcome == Outcome::Complete
    }
}

/// What the healer is doing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The root of the running request, or of the last one.
    pub root: Option<B256>,
    /// Whether a request is running.
    pub running: bool,
    /// How the last request ended, unless one is running or it failed.
    pub outcome: Option<Outcome>,
    /// While a request runs: the root that the one before it completed, unless damage was
    /// reported since.
    #[serde(default)]
    pub moved_from: Option<B256>,
    /// Why the last request failed, if it did.
    pub error: Option<String>,
    /// An estimate. For one root it never falls, and it is 100 only when complete.
    pub percent: f64,
    /// Nodes and codes checked or fetched per second, lately.
    pub rate: f64,
    /// An estimate, absent while nothing moves.
    pub seconds_left: Option<u64>,
    /// Entries in the walk queue.
    pub queued: u64,
    /// Entries in the frontier.
    pub holes: u64,
    /// What this healer has done since it started, over all requests.
    pub counts: Counts,
    /// Nodes and codes healed by this walk, across restarts and pivot moves.
    pub healed_by_walk: u64,
    /// Each source.
    pub peers: Vec<PeerStatus>,
}

/// How one source is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PeerStatus {
    /// Its name.
    pub name: String,
    /// Nodes and codes that it supplied.
    pub supplied: u64,
    /// Why its last request yielded nothing, or why it is banned.
    pub trouble: Option<String>,
    /// Whether it is no longer asked.
    pub banned: bool,
}

/// What subscribers are told.
#[derive(Debug, Clone, Message)]
#[rtype("()")]
#[non_exhaustive]
pub enum Event {
    /// A request for this root began.
    Started(B256),
    /// A request is running. Sent at most once a second, and only to a subscriber that has taken
    /// all earlier events.
    Progress(Status),
    /// A request ended.
    Finished(Report),
    /// A request failed on this node.
    Failed(Error),
}
