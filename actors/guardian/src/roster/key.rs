//! The threshold key's certificate, which travels with the roster.

use super::Roster;
use crate::threshold::sharing::{Certificate, Sharing};
use crate::{Bundle, Error, Hash, ThresholdKey};

impl Roster {
    /// The key that the guardians share, if they have generated one.
    pub fn threshold_key(&self) -> Option<ThresholdKey> {
        self.sharing().map(Sharing::key)
    }

    /// Whether the key's shares have yet to follow a change of members or threshold. Until they
    /// have, a removed guardian's share still fits the others.
    pub fn is_key_moving(&self) -> bool {
        self.sharing().is_some_and(|sharing| !sharing.fits(self.head()))
    }

    pub(crate) fn sharing(&self) -> Option<&Sharing> {
        self.0.key.as_ref().map(|key| &key.sharing)
    }

    pub(crate) fn sharing_hash(&self) -> Option<Hash> {
        self.sharing().map(|sharing| sharing.rank(self.group()).hash)
    }

    /// A page for a peer that has the sharing `theirs`.
    pub(crate) fn page_for(&self, from: u64, theirs: Option<Hash>) -> Bundle {
        let mut page = self.page(from);
        page.key.take_if(|_| self.sharing_hash() == theirs);
        page
    }

    pub(crate) fn bundle_of_key(&self, certificate: Certificate) -> Bundle {
        Bundle { key: Some(certificate.into()), ..self.bundle_of(Vec::new()) }
    }

    /// The first key is kept for good, and gives way only to a later sharing of itself.
    pub(super) fn wants_key(&self, certificate: &Certificate) -> bool {
        let theirs = &certificate.sharing;
        self.sharing().is_none_or(|ours| {
            ours != theirs
                && ours.key() == theirs.key()
                && ours.rank(self.group()) < theirs.rank(self.group())
        })
    }

    pub(super) fn take_key(&mut self, certificate: &Certificate) -> Result<(), Error> {
        // Its record may come with a later page.
        let record = self.record(certificate.sharing.record);
        if let Some(record) = record.filter(|_| self.wants_key(certificate)) {
            certificate.verify(record)?;
            self.0.key = Some(certificate.clone().into());
        }
        Ok(())
    }
}
