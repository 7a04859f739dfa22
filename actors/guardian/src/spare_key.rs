//! A second copy of a key that is kept in the data directory. Without its key, a guardian can neither
//! sign nor deal with its share.

use crate::error::Error;
use crate::folder::Folder;
use crate::keys::PublicKey;
use crate::private_key::Key;
use crate::roster::chain::Roster;
use crate::store::GuardianStore;
use crate::threshold::shares::Shares;

const PREFIX: &str = "key-";

impl GuardianStore {
    /// Keeps a second copy of `key`, for [`GuardianStore::rebuild`].
    pub fn keep_spare_key(&self, key: &Key) -> Result<(), Error> {
        let path = self.folder.path_of(&format!("{PREFIX}{:.18}", key.public()));
        if Key::load(&path).is_ok_and(|spare| spare.public() == key.public()) {
            return Ok(());
        }
        if path.exists() {
            self.folder.remove(&path)?;
        }
        key.save(&path)
    }

    /// Removes the second copy of a key that is now kept elsewhere.
    pub fn drop_spare_key(&self, key: &PublicKey) -> Result<(), Error> {
        let spares = self.folder.list(&format!("{PREFIX}{key:.18}"))?;
        spares.iter().try_for_each(|path| self.folder.remove(path))
    }

    /// The key that this directory belongs to, if a second copy shows that it is not `present`.
    pub fn displaced_key(&self, present: Option<&PublicKey>) -> Result<Option<Key>, Error> {
        displaced_key(&self.folder, &self.roster()?, present)
    }
}

pub(crate) fn displaced_key(
    folder: &Folder,
    roster: &Roster,
    present: Option<&PublicKey>,
) -> Result<Option<Key>, Error> {
    let shares = Shares::read(folder).unwrap_or_default();
    let fit = |key: &PublicKey| {
        let has_part = roster.head().seats(key) || roster.head().coordinator == *key;
        (has_part, shares.has_current(roster, key))
    };
    let spares = spare_keys(folder)?;
    let present = present.map(|key| (fit(key), spares.iter().any(|it| it.public() == *key)));
    let best = spares.into_iter().max_by_key(|key| fit(&key.public()));
    // Between keys with no part, the operator's choice stands.
    Ok(best.filter(|best| match present {
        None => true,
        Some(present) => fit(&best.public()).0 && (fit(&best.public()), true) > present,
    }))
}

pub(crate) fn spare_keys(folder: &Folder) -> Result<Vec<Key>, Error> {
    Ok(folder.list(PREFIX)?.iter().filter_map(|path| Key::load(path).ok()).collect())
}
