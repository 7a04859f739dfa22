//! The `guardian` subcommands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use reknit::guardian::{Hash, PublicKey, Record, Scheme};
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
        #[command(flatten)]
        values: Values,
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "roster.json")]
        out: PathBuf,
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
        /// A guardian to seat, last in order; repeat for more
        #[arg(long, value_name = "KEY")]
        add: Vec<PublicKey>,
        /// A guardian to unseat; repeat for more
        #[arg(long, value_name = "KEY")]
        remove: Vec<PublicKey>,
        /// A new coordinator
        #[arg(long, value_name = "KEY")]
        coordinator: Option<PublicKey>,
        #[command(flatten)]
        values: Values,
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "proposal.json")]
        out: PathBuf,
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
        floor: Floor,
    },
    /// Add your refusal to a proposal, offline
    Refuse(Vote),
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
        /// Also write the vote to this file, to carry by hand
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        peers: Peers,
    },
    /// Write the proposal that unfreezes the key
    Unfreeze {
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "unfreeze.json")]
        out: PathBuf,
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
    /// Exit 0 only if the key is not frozen and a node's word on that is fresh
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
    /// Print the public half of the roster's threshold key
    PublicKey {
        /// The form to print; a BIP-340 key has only hex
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
    /// The file to write the receipts to
    #[arg(long, value_name = "FILE", default_value = "receipts.json")]
    pub out: PathBuf,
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
    /// Let turns run side by side, so that a slow one holds up no other [initially false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    overlap: Option<bool>,
}

impl Values {
    pub fn apply(&self, record: &mut Record) {
        // Raised if need be, but never lowered unasked.
        let majority = record.guardians.len() / 2 + 1;
        record.threshold = self.threshold.unwrap_or(record.threshold.max(majority));
        let timing = &mut record.timing;
        timing.turn_limit = self.turn_limit.unwrap_or(timing.turn_limit);
        timing.grace_window = self.grace_window.unwrap_or(timing.grace_window);
        timing.short_window = self.short_window.unwrap_or(timing.short_window);
        timing.probe_interval = self.probe_interval.unwrap_or(timing.probe_interval);
        timing.pause = self.pause.unwrap_or(timing.pause);
        timing.overlap = self.overlap.unwrap_or(timing.overlap);
    }
}
