//! A guardian's signed word on its mark.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::mark::Mark;
use crate::error::Error;
use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::private_key::Key;
use crate::roster::chain::Roster;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Testimony {
    pub mark: Mark,
    /// Whether the witness takes the mark to cover every share that it has given.
    pub remembers: bool,
    signature: Signature,
}

pub(crate) type Testimonies = BTreeMap<PublicKey, Testimony>;

impl Testimony {
    /// `challenge` shows the asker that this was said after it asked.
    pub fn new(key: &Key, roster: &Roster, challenge: Hash, mark: Mark, remembers: bool) -> Self {
        let signature = key.sign(&statement(roster, challenge, &mark, remembers));
        Self { mark, remembers, signature }
    }

    pub fn verify(
        &self,
        roster: &Roster,
        witness: &PublicKey,
        challenge: Hash,
    ) -> Result<(), Error> {
        witness.verify(&statement(roster, challenge, &self.mark, self.remembers), &self.signature)
    }

    /// The mark that comes with a dealer's pieces in the ceremony `transcript`.
    pub fn of_dealer<'a>(
        testimony: Option<&'a Self>,
        roster: &Roster,
        dealer: &PublicKey,
        transcript: Hash,
    ) -> Result<&'a Mark, Error> {
        let testimony = testimony.filter(|testimony| testimony.remembers).ok_or_else(|| {
            Error::Invalid(format!("{dealer:.10} cannot deal until its mark is confirmed"))
        })?;
        testimony.verify(roster, dealer, transcript)?;
        Ok(&testimony.mark)
    }
}

/// It names the record and the sharing, so a witness that knows of later ones confirms nobody.
fn statement(roster: &Roster, challenge: Hash, mark: &Mark, remembers: bool) -> Statement {
    let statement = Statement::new("mark", Some(roster.group()))
        .bytes(roster.head().hash())
        .hash_or_empty(roster.sharing_hash())
        .bytes(challenge)
        .number(remembers.into());
    mark.append_to(statement)
}
