//! The threshold key: FROST shares that the guardians hold, and the coordinator only relays.
//!
//! A *ceremony* gives every seated guardian a share, either of a new key or of the same key again.
//! Its result, a *sharing*, counts once all of them have stored their share and signed it. That
//! *certificate* travels with the roster.
//!
//! One invariant keeps the key from being lost: **a share that was confirmed is erased only for a
//! stored certificate of a later sharing of the same key.** So whatever crashes, and whatever a
//! coordinator shows to whom, every honest holder of the latest certified sharing has its share.

pub(crate) mod census;
pub(crate) mod ceremony;
pub(crate) mod certificate;
pub(crate) mod entitlement;
pub(crate) mod holder;
pub(crate) mod journal;
pub(crate) mod message;
pub(crate) mod participant;
pub(crate) mod reshare_scheduler;
pub(crate) mod roast;
pub(crate) mod salvage;
pub(crate) mod scheme;
pub(crate) mod seal;
pub(crate) mod shares;
pub(crate) mod sharing;
pub(crate) mod signer;
pub(crate) mod signing;
pub(crate) mod suite;
