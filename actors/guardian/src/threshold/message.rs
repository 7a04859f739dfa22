//! What the coordinator asks of a guardian about the threshold key, and what comes back.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::scheme::Scheme;
use super::sharing::Sharing;
use crate::call::Receipt;
use crate::error::Error;
use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::payload::Payload;
use crate::roster::chain::Roster;
use crate::validator::chain::Validator;
use crate::validator::testimony::Testimony;

/// The record and the sharing that a call assumes. Both sides must know the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Basis {
    pub record: Hash,
    pub sharing: Option<Hash>,
}

impl Basis {
    pub fn of(roster: &Roster) -> Self {
        Self { record: roster.head().hash(), sharing: roster.sharing_hash() }
    }

    /// The hash that names a signing session.
    pub fn session_id(&self, group: Hash, request: &[u8], commitments: &Commitments) -> Hash {
        let start = self.statement("session", group).bytes(request);
        let add = |statement: Statement, (signer, commitment): (&PublicKey, &Commitment)| {
            statement.bytes(signer).bytes(&commitment.points)
        };
        commitments.iter().fold(start.number(commitments.len() as u64), add).hash()
    }

    /// What a signer signs of its commitment to nonces for the request with this hash.
    pub fn commitment_statement(&self, group: Hash, request: Hash, points: &Payload) -> Statement {
        self.statement("commitment", group).bytes(request).bytes(points)
    }

    fn statement(&self, kind: &str, group: Hash) -> Statement {
        Statement::new(kind, Some(group)).bytes(self.record).hash_or_empty(self.sharing)
    }
}

/// A signer's commitment to its nonces.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Commitment {
    pub points: Payload,
    /// By its guardian key. Otherwise a coordinator could name honest guardians as signers, and
    /// make their parts itself from the shares of others.
    pub signature: Signature,
}

impl Commitment {
    pub fn verify(&self, roster: &Roster, signer: &PublicKey, request: Hash) -> Result<(), Error> {
        let statement =
            Basis::of(roster).commitment_statement(roster.group(), request, &self.points);
        signer.verify(&statement, &self.signature)
    }

    /// Whether the other signers would take it.
    pub fn is_sound(&self, roster: &Roster, signer: &PublicKey, request: Hash) -> bool {
        roster.sharing().is_some_and(|sharing| sharing.scheme.suite().is_commitment(&self.points))
            && self.verify(roster, signer, request).is_ok()
    }
}

pub(crate) type Commitments = BTreeMap<PublicKey, Commitment>;

/// A share of a sharing that has been replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OlderShare {
    pub generation: u64,
    pub sharing: Hash,
    pub threshold: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum KeyStep {
    /// Does it have its share?
    Check,
    Open(CeremonyPlan),
    /// `openings` are in roster order.
    Deal {
        plan: CeremonyPlan,
        openings: Vec<Opening>,
    },
    Confirm {
        plan: CeremonyPlan,
        openings: Vec<Opening>,
        parcels: BTreeMap<PublicKey, Parcel>,
    },
    /// Asks for a commitment, and shows the guardian its own approval.
    Commit(Box<Receipt>),
    Sign {
        request: Payload,
        commitments: Commitments,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum KeyReply {
    Holds(bool),
    /// It lacks its share, and has these.
    HoldsOlder(BTreeSet<OlderShare>),
    /// It has its share, and these from a backup.
    HoldsAlso(BTreeSet<OlderShare>),
    Opened(Opening),
    Dealt(Dealing),
    Confirmed {
        sharing: Box<Sharing>,
        signature: Signature,
    },
    /// What this guardian sent is not sound, so the ceremony cannot go on.
    Accuses(PublicKey),
    Committed(Commitment),
    Signed(SignatureShare),
    /// It holds the key to be frozen, or has voted so.
    Withheld,
}

impl KeyReply {
    /// Whether this reply to a check says that the guardian has its share of the current sharing.
    pub fn has_current_share(&self) -> bool {
        matches!(self, Self::Holds(true) | Self::HoldsAlso(_))
    }

    /// The shares of replaced sharings that this reply to a check lists.
    pub fn older_shares(&self) -> impl Iterator<Item = &OlderShare> {
        let shares = match self {
            Self::HoldsOlder(shares) | Self::HoldsAlso(shares) => Some(shares),
            _ => None,
        };
        shares.into_iter().flatten()
    }
}

/// One ceremony. It makes a new key if the roster has none, and otherwise deals the same again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CeremonyPlan {
    pub nonce: Hash,
    pub scheme: Scheme,
    /// What a new key is for. A key that is dealt again stays what it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub validator: Option<Validator>,
}

impl CeremonyPlan {
    /// The sharing whose holders deal. None for a key that is generated.
    pub fn source<'a>(&self, roster: &'a Roster) -> Option<Cow<'a, Sharing>> {
        roster.source().map(Cow::Borrowed).or_else(|| {
            Some(Cow::Owned(Sharing::whole(self.validator?.imported?, roster.head().coordinator)))
        })
    }

    /// What the key is for once it is dealt.
    pub fn purpose(&self, roster: &Roster) -> Option<Validator> {
        roster.sharing().map_or(self.validator, |sharing| sharing.validator)
    }

    /// Whether the dealers' marks cover all that the key has signed. Those of older shares don't.
    pub fn moves_marks(&self, roster: &Roster) -> bool {
        self.purpose(roster).is_some()
            && self.source(roster).is_some()
            && roster.recovering_from().is_none()
    }

    pub fn id(&self, roster: &Roster) -> Hash {
        let statement = Basis::of(roster).statement("plan", roster.group());
        let mut statement = statement.bytes(self.nonce).number(self.scheme as u64);
        if let Some(validator) = self.validator {
            statement = validator.append_to(statement);
        }
        statement.hash()
    }

    /// The hash of all that was opened. Whoever has the same has seen the same first round.
    pub fn transcript(&self, roster: &Roster, openings: &[Opening]) -> Hash {
        let start = Statement::new("transcript", Some(roster.group())).bytes(self.id(roster));
        let add = |statement: Statement, opening: &Opening| {
            statement.bytes(&opening.channel).bytes(&opening.package)
        };
        openings.iter().fold(start.number(openings.len() as u64), add).hash()
    }

    /// Checks that each seated guardian made its opening, and returns the transcript.
    pub fn verify_openings(&self, roster: &Roster, openings: &[Opening]) -> Result<Hash, Error> {
        let guardians = &roster.head().guardians;
        if openings.len() != guardians.len() {
            return Err(Error::Invalid("a ceremony needs an opening from every guardian".into()));
        }
        let id = self.id(roster);
        for (guardian, opening) in guardians.iter().zip(openings) {
            opening.verify(roster.group(), id, guardian)?;
        }
        Ok(self.transcript(roster, openings))
    }
}

/// A guardian's entry into a ceremony.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Opening {
    /// The key to seal its pieces to, for this ceremony only.
    pub channel: Payload,
    /// FROST's first-round package for a new key, and otherwise empty.
    pub package: Payload,
    pub signature: Signature,
    /// That it is [entitled](super::entitlement) to a share.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Payload>,
}

impl Opening {
    pub fn statement(group: Hash, plan: Hash, channel: &Payload, package: &Payload) -> Statement {
        Statement::new("opening", Some(group)).bytes(plan).bytes(channel).bytes(package)
    }

    pub fn verify(&self, group: Hash, plan: Hash, guardian: &PublicKey) -> Result<(), Error> {
        let statement = Self::statement(group, plan, &self.channel, &self.package);
        guardian.verify(&statement, &self.signature)
    }
}

/// What one dealer gives out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Dealing {
    /// The commitment to its polynomial. For a new key it is empty, being in the opening.
    pub commitment: Payload,
    /// One for each seated guardian, in roster order.
    pub pieces: Vec<Piece>,
    /// For a validator's key: the dealer's mark, which moves with the shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Testimony>,
}

impl Dealing {
    pub fn parcel(&self, place: usize) -> Option<Parcel> {
        let piece = self.pieces.get(place)?.clone();
        Some(Parcel { commitment: self.commitment.clone(), piece, mark: self.mark.clone() })
    }
}

/// A dealer's polynomial at one guardian's place, which only that guardian can read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Piece {
    pub sealed: Payload,
    pub signature: Signature,
}

/// The part of a dealing that one guardian needs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parcel {
    pub commitment: Payload,
    pub piece: Piece,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Testimony>,
}

/// Where a piece belongs. Its seal and its signature both cover this.
pub(crate) struct Route {
    pub group: Hash,
    pub transcript: Hash,
    pub dealer: PublicKey,
    pub recipient: PublicKey,
}

impl Route {
    pub fn label(&self) -> Statement {
        let statement = Statement::new("piece", Some(self.group));
        statement.bytes(self.transcript).bytes(self.dealer).bytes(self.recipient)
    }

    pub fn statement(&self, commitment: &Payload, sealed: &Payload) -> Statement {
        self.label().bytes(commitment).bytes(sealed)
    }

    pub fn verify(&self, commitment: &Payload, piece: &Piece) -> Result<(), Error> {
        self.dealer.verify(&self.statement(commitment, &piece.sealed), &piece.signature)
    }
}

/// A guardian's part of one signature.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignatureShare {
    pub share: Payload,
    /// A fresh commitment, so that it can join another session at once.
    pub next: Commitment,
    /// By its guardian key, so that nobody can be blamed for another's bytes.
    pub signature: Signature,
}

impl SignatureShare {
    pub fn statement(group: Hash, session: Hash, share: &Payload, next: &Commitment) -> Statement {
        Statement::new("share", Some(group)).bytes(session).bytes(share).bytes(&next.points)
    }
}
