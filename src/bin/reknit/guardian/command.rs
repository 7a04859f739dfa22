//! The `guardian` subcommands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use reknit::guardian::{ChainId, Claim, Hash, PublicKey, Record, Scheme};
use reknit::net::PeerAddr;

use reknit::supervise::duration;

use super::key_forms::Form;

#[derive(Debug, clap::Args)]
#[group(id = "guardian-command")]
pub struct Args {
    /// The private key [default: guardian.key in the data directory]
    #[arg(long, global = true, value_name = "FILE")]
    pub key: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make a key if there is none, and print its public half
    Key,
    /// Write a roster's first record, for every guardian to sign
    Create {
        /// The coordinator's public key
        #[arg(long, value_name = "KEY")]
        coordinator: PublicKey,
        /// A guardian's public key; repeat, in roster order
        #[arg(long = "guardian", value_name = "KEY", required = true)]
        guardians: Vec<PublicKey>,
        /// A key that may sign for a validator's nodes beside the coordinator; repeat for more
        #[arg(long = "standby", value_name = "KEY")]
        standbys: Vec<PublicKey>,
        #[command(flatten)]
        values: Values,
        /// The file to write [default: roster.json, and an earlier one is renamed]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Make this data directory follow a roster whose first record all have signed
    Join {
        /// The roster file, or each guardian's signed copy
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The group id, as you were told it by another route
        #[arg(long, value_name = "HASH")]
        group: Option<Hash>,
        #[command(flatten)]
        floor: Floor,
    },
    /// Write a proposal to change the roster
    Propose {
        #[command(flatten)]
        members: Members,
        #[command(flatten)]
        spare: Spare,
        #[command(flatten)]
        values: Values,
        /// The file to write [default: proposal.json, and an earlier one is renamed]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Say in plain words what a file proposes, or what the stored roster is
    Show {
        /// A proposal, or several voters' copies of it
        files: Vec<PathBuf>,
    },
    /// Add your signature to a proposal or a first record, offline
    Sign {
        #[command(flatten)]
        vote: Vote,
        #[command(flatten)]
        spare: Spare,
        #[command(flatten)]
        floor: Floor,
    },
    /// Add your refusal to a proposal, offline
    Refuse {
        /// The proposal
        #[arg(required_unless_present = "open")]
        file: Option<PathBuf>,
        /// Write the result here, and leave the proposal as it is
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        /// Refuse all that the nodes hold and this guardian has not signed, to end a split vote
        #[arg(long, conflicts_with_all = ["file", "out"])]
        open: bool,
        #[command(flatten)]
        peers: Peers,
    },
    /// Store the records and votes in files, and send them to the roster's nodes
    Submit {
        /// Proposal, vote or freeze files
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        peers: Peers,
    },
    /// Vote to freeze the key
    Freeze {
        /// Take this guardian's vote back, unless the key is frozen by now
        #[arg(long)]
        withdraw: bool,
        /// Also write the vote to this file, to carry by hand
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        peers: Peers,
    },
    /// Write the proposal that unfreezes the key
    Unfreeze {
        /// The file to write [default: unfreeze.json, and an earlier one is renamed]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Settle a fork by choosing one of the rival records
    Pin {
        /// Its hash, as `guardian show` lists it
        record: Hash,
    },
    /// Write the stored roster to a file, for a newcomer or for checking receipts
    Export {
        /// The file to write
        out: PathBuf,
    },
    /// Catch up with the roster's nodes, and show how each is doing
    Status(Peers),
    /// Exit 0 only if the key is not frozen, enough shares can sign, and the news is fresh
    Check {
        /// How long a node may have been out of touch with the roster
        #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration::parse)]
        max_age: Duration,
        #[command(flatten)]
        peers: Peers,
    },
    /// Vote for a new coordinator; it takes over once a threshold of guardians have run this
    ReplaceCoordinator {
        /// The new coordinator's public key
        #[arg(value_name = "KEY")]
        heir: PublicKey,
        #[command(flatten)]
        peers: Peers,
    },
    /// On the coordinator: have the running guardians generate the roster's threshold key
    Keygen(Keygen),
    /// On the coordinator: deal the key of a stopped CometBFT validator to the running guardians
    Import(Import),
    /// Set a validator's mark by hand, when too few guardians remember theirs; stop the node first
    ///
    /// A guardian whose mark is missing or restored gets it from the others by itself. This is for when
    /// fewer than a threshold are left that remember. Too low a height lets the key sign twice, so stop the validator's
    /// nodes, and take the chain's present height from a node that is in sync, plus one.
    SetMark {
        /// The guardian signs nothing at this height or below
        #[arg(value_parser = clap::value_parser!(i64).range(0..))]
        height: i64,
        /// Also lower a mark that is above any height of the chain. Stop every node of the roster first.
        /// If a vote was signed at such a height, the key signs twice when the chain gets there
        #[arg(long)]
        lower: bool,
    },
    /// On the coordinator: have new shares dealt, so that copies of the old ones no longer fit
    Refresh(Wait),
    /// Ask for this guardian's share, after it was lost or the node has moved
    Claim(Peers),
    /// Vote to deal a share to a claim; it is dealt once a threshold of guardians have run this
    ///
    /// Whoever made the claim gets the share. Take it only from the guardian's owner, by a route that
    /// a thief of that guardian's key does not control.
    Redeal {
        /// What `guardian claim` printed; give all that are pending at once
        #[arg(value_name = "CLAIM", required = true)]
        claims: Vec<Claim>,
        #[command(flatten)]
        peers: Peers,
    },
    /// Vote to deal the key from older shares, when too few of the current ones are left
    Recover {
        /// Their generation, as `guardian status` names it
        generation: u64,
        #[command(flatten)]
        peers: Peers,
    },
    /// Mend this data directory's guardian files, keeping its share; stop its node first
    Rebuild {
        /// A file from `guardian export` on another node, if both copies of the roster are lost
        #[arg(long, value_name = "FILE")]
        roster: Option<PathBuf>,
    },
    /// Write this guardian's key, roster and share to a file that is encrypted with age
    Backup {
        /// The file to write
        out: PathBuf,
        /// Your own age public key, as `age-keygen` prints it
        #[arg(long, value_name = "AGE_KEY")]
        to: String,
    },
    /// Add a backup to this data directory, which may be new; stop its node first
    Restore {
        /// The file that `guardian backup` wrote
        backup: PathBuf,
        /// The file with your age private key
        #[arg(long, value_name = "FILE")]
        age_key: PathBuf,
    },
    /// Let a restored guardian vote on the next record, when too few others can
    ///
    /// It does not know what it signed after its backup. If it signed a proposal that is still going
    /// around, and now signs another, the roster may fork. So first start every node that is left,
    /// and have everyone run `guardian submit` on each proposal file that they hold. It then knows
    /// those votes again.
    ResumeVoting,
    /// List the votes that this guardian has cast, and the requests that it has signed
    Log {
        /// How many of the newest requests to show
        #[arg(long, value_name = "N", default_value_t = 100)]
        last: usize,
    },
    /// Print the public half of the roster's threshold key
    PublicKey {
        /// The form to print
        #[arg(long, value_enum, ignore_case = true, default_value = "hex")]
        format: Form,
        /// A roster file to read it from, in place of the stored roster
        #[arg(long, value_name = "FILE")]
        roster: Option<PathBuf>,
    },
    /// Collect each guardian's signed receipt for a request, and sign it with any threshold key
    Request(Request),
    /// Check a file of receipts, offline
    Verify {
        /// The file that `guardian request` wrote
        receipts: PathBuf,
        /// A roster file to check against, in place of the stored roster
        #[arg(long, value_name = "FILE")]
        roster: Option<PathBuf>,
    },
    /// Run the schedule over a file of timelines, in virtual time
    Simulate {
        /// The timelines
        file: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
pub struct Members {
    /// A guardian to seat, last in order; repeat for more
    #[arg(long, value_name = "KEY")]
    pub add: Vec<PublicKey>,
    /// A guardian or a standby to remove; repeat for more
    #[arg(long, value_name = "KEY")]
    pub remove: Vec<PublicKey>,
    /// A new coordinator
    #[arg(long, value_name = "KEY")]
    pub coordinator: Option<PublicKey>,
    /// A standby to add, which may sign for a validator's nodes; repeat for more
    #[arg(long = "standby", value_name = "KEY")]
    pub standbys: Vec<PublicKey>,
}

#[derive(Debug, clap::Args)]
pub struct Vote {
    /// The proposal
    pub file: PathBuf,
    /// Write the result here, and leave the proposal as it is
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct Floor {
    /// Sign nothing whose short window is below this, from now on [initially 30s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    pub floor: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub struct Peers {
    /// A node of the roster; repeat for more [default: guardian.peers in the config]
    #[arg(long = "peer", value_name = "MULTIADDR")]
    pub peers: Vec<PeerAddr>,
}

#[derive(Debug, clap::Args)]
pub struct Keygen {
    /// The kind of signature: ed25519 or bip340
    #[arg(long, default_value = "ed25519")]
    pub scheme: Scheme,
    /// Make a CometBFT validator's key, which signs this chain's votes and proposals and nothing else
    #[arg(long, value_name = "CHAIN_ID")]
    pub validator: Option<ChainId>,
    #[command(flatten)]
    pub spare: Spare,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Debug, clap::Args)]
pub struct Import {
    /// The validator's priv_validator_key.json
    pub key_file: PathBuf,
    /// Its priv_validator_state.json, as the stopped node left it
    pub state_file: PathBuf,
    /// The chain that it signs for
    #[arg(long, value_name = "CHAIN_ID")]
    pub validator: ChainId,
    #[command(flatten)]
    pub spare: Spare,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Debug, clap::Args)]
pub struct Spare {
    /// Accept that every guardian is needed, so that one lost share loses the key
    #[arg(long)]
    pub no_spare: bool,
    /// Accept that one guardian who lies, or forgets its mark, could make a validator sign twice
    #[arg(long)]
    pub trust_every_guardian: bool,
}

#[derive(Debug, clap::Args)]
pub struct Wait {
    /// Give up after this long, and say who is missing
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration::parse)]
    pub timeout: Duration,
    #[command(flatten)]
    pub peers: Peers,
}

#[derive(Debug, clap::Args)]
pub struct Request {
    /// The request
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    pub text: Option<String>,
    /// Take the request from this file, byte for byte
    #[arg(long, value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Stop at this many receipts [default: one from every guardian, or as many as a signature takes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub need: Option<u8>,
    /// Stop after this long, with the receipts so far
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = duration::parse)]
    pub timeout: Duration,
    /// The file to write the receipts to [default: receipts.json, and an earlier one is renamed]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Also write the threshold signature to this file, as its 64 bytes
    #[arg(long, value_name = "FILE")]
    pub signature_out: Option<PathBuf>,
    #[command(flatten)]
    pub peers: Peers,
}

#[derive(Debug, clap::Args)]
pub struct Values {
    /// How many guardians make a vote pass [default: a majority, or as it was]
    #[arg(long, value_name = "N")]
    threshold: Option<usize>,
    /// The longest turn, and the budget for waiting in a pass [initially 2m]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    turn_limit: Option<Duration>,
    /// How long a silent guardian is waited for [initially 60s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    grace_window: Option<Duration>,
    /// The same, for one that was skipped or lapsed before [initially 30s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    short_window: Option<Duration>,
    /// The time between roll calls [initially 10s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    probe_interval: Option<Duration>,
    /// The time between passes [initially 10s]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    pause: Option<Duration>,
    /// Let turns run side by side, so that a slow one holds up no other [initially true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    overlap: Option<bool>,
    /// How old the key's shares may get before new ones are dealt; 0s for no limit [initially 30days]
    #[arg(long, value_name = "TIME", value_parser = duration::parse)]
    refresh_interval: Option<Duration>,
}

impl Values {
    pub fn apply(&self, record: &mut Record) {
        // Raised if need be, but never lowered unasked.
        let majority = record.guardians.len() / 2 + 1;
        record.threshold = self.threshold.unwrap_or(record.threshold.max(majority));
        record.refresh_interval = self.refresh_interval.or(record.refresh_interval);
        let timing = &mut record.timing;
        timing.turn_limit = self.turn_limit.unwrap_or(timing.turn_limit);
        timing.grace_window = self.grace_window.unwrap_or(timing.grace_window);
        timing.short_window = self.short_window.unwrap_or(timing.short_window);
        timing.probe_interval = self.probe_interval.unwrap_or(timing.probe_interval);
        timing.pause = self.pause.unwrap_or(timing.pause);
        timing.overlap = self.overlap.unwrap_or(timing.overlap);
    }
}
