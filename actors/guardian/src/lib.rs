//! Guardian probes, the skip schedule, the signed roster and the threshold key.
//!
//! A key is protected by guardians who take turns, offered by one coordinator in passes. Waiting
//! for guardians who are cut off costs a pass less than one turn limit plus one grace window,
//! however many they are, and nobody loses a turn by being away. Turns that start and then lapse
//! are outside that bound, unless the roster lets them [overlap](Timing::overlap).
//!
//! - [`Guardians`] runs a node, and [`Turn`] is what its guardian does with a turn.
//! - [`Guardians::generate_key`] has the guardians share a key, and [`Guardians::sign`] uses it.
//! - [`Guardians::generate_validator_key`] makes one that signs for the CometBFT nodes in
//!   [`Setup::privval`], and [`Client::import_validator_key`] moves an existing validator in.
//! - [`GuardianStore`] proposes, signs, refuses, freezes and pins, offline or beside a node. It also
//!   backs a data directory up, restores it and rebuilds it.
//! - [`Bundle`] is the file in which records and votes travel, and [`Roster`] their checked form.
//! - [`Client`] talks to a node from outside, and [`Timeline`] runs the schedule in virtual time.

mod actors;
mod backup;
mod call;
mod client;
mod coordination;
mod coordinator_watchdog;
mod duty;
mod error;
mod folder;
mod handle;
mod json;
mod keys;
mod limits;
mod parse;
mod payload;
mod private_key;
mod prompts;
mod rebuild;
mod replication;
mod requests;
mod roster;
mod roster_file;
mod schedule;
mod secret;
mod spare_key;
mod start;
mod status;
mod store;
mod store_error;
mod sync;
#[cfg(any(test, feature = "testing"))]
#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;
mod threshold;
mod timing;
mod turn;
mod validator;
mod view;
mod whereabouts;
mod wire;

pub use actors::coordinator::{Coordinator, Submit};
pub use call::Receipt;
pub use client::Client;
pub use error::{Error, Rule};
pub use handle::Guardians;
pub use keys::{Hash, PublicKey, Signature};
pub use limits::{MAX_GUARDIANS, MAX_PAYLOAD};
pub use private_key::Key;
pub use rebuild::Rebuilt;
pub use requests::Receipts;
pub use roster::bundle::Bundle;
pub use roster::chain::Roster;
pub use roster::claim::Claim;
pub use roster::conflict::Conflict;
pub use roster::record::{Proposal, Record, Votes};
pub use roster_file::DEFAULT_FLOOR;
pub use schedule::machine::Step;
pub use schedule::progress::{Seat, SeatState};
pub use schedule::timeline::{SimulatedPass, SimulatedStep, Simulation, Timeline};
pub use start::Setup;
pub use status::{CeremonyStatus, CoordinatorAlert, Counts, Event, KeyStatus, PassStatus, Status};
pub use store::GuardianStore;
pub use threshold::census::{KeyAlert, ShareCount};
pub use threshold::journal::SignedRequest;
pub use threshold::scheme::{Scheme, ThresholdKey, ThresholdSignature};
pub use threshold::signing::{Signing, SigningStep};
pub use timing::Timing;
pub use turn::{CheckIn, Offer, Outcome, Turn, Verdict};
pub use validator::address::PrivvalAddr;
pub use validator::chain::ChainId;
pub use validator::original::FileSigner;
pub use validator::refusal::Unsigned;
pub use validator::signable::Place;
pub use validator::status::{MarkStatus, SignerStatus, ValidatorStatus};
pub use whereabouts::Sighting;
