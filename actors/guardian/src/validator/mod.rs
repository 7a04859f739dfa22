//! The threshold key as a CometBFT validator's. A coordinator takes a node's requests, and each
//! guardian decides for itself whether to give its share.
//!
//! One invariant keeps the validator from being slashed: **the key signs at most one message at each
//! height, round and step.** It holds whatever coordinators and nodes do, while fewer than 2t − n
//! guardians lie or forget unnoticed. Any two signing sets have that many in common, so one honest
//! guardian is asked for both messages, and its *mark* lets it give only one share. That rests on
//! five rules:
//!
//! 1. A mark only rises, and is synced before a share leaves. The key signs nothing but the votes and
//!    proposals of one chain, and the extension of a precommit that the mark allows.
//! 2. A mark may be old after any start, so it signs nothing until a threshold of holders that
//!    *remember* have given *testimony* of theirs to a fresh challenge. It becomes the highest of
//!    them. A guardian whose file is missing, damaged or a copy does not remember.
//! 3. A guardian that testifies drops its nonces. So a session to which the asker gave a share that it
//!    has forgotten is in some testimony, or can never finish.
//! 4. Each dealer of new shares testifies, and each holder stores the highest mark before its share.
//!    From then on the dealers know the new record, so old shares sign only among a threshold of its
//!    guardians, which meets every set that signs with new ones. While shares are due, no record
//!    passes whose thresholds could miss those of the records before it.
//! 5. A nonce belongs to one stream from one coordinator, is never stored, and is removed before it
//!    is used.

pub(crate) mod address;
pub(crate) mod chain;
pub(crate) mod confirmations;
pub(crate) mod cosigner;
pub(crate) mod import;
pub(crate) mod mark;
pub(crate) mod mark_keeper;
pub(crate) mod message;
pub(crate) mod original;
pub(crate) mod privval;
pub(crate) mod proto;
pub(crate) mod refusal;
pub(crate) mod round;
pub(crate) mod router;
pub(crate) mod signable;
pub(crate) mod signer;
pub(crate) mod skip_queue;
pub(crate) mod socket;
pub(crate) mod status;
pub(crate) mod testimony;
