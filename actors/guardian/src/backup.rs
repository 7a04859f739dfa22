//! A guardian's key, roster and shares in one file, encrypted with age to its owner's own key.
//!
//! Nonces are never stored, so no backup has one. The votes that were cast after it are unknown, so
//! a restored guardian sits out the vote that may be under way.

use std::io::Read;
use std::path::Path;

use age::{Decryptor, IdentityFile};
use reknit_store::{DataDir, file};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::error::{Error, Rule};
use crate::folder::Folder;
use crate::json;
use crate::private_key::Key;
use crate::rebuild::{Rebuilt, rebuild};
use crate::roster::ballot::Doubt;
use crate::roster_file::RosterFile;
use crate::secret::Secret;
use crate::store::{FOLDER, GuardianStore};
use crate::threshold::shares::Shares;

#[derive(Serialize, Deserialize)]
struct Backup {
    key: Secret,
    roster: RosterFile,
    shares: Shares,
}

impl GuardianStore {
    /// The bytes of a backup that only the owner of `recipient`, an age public key, can open.
    pub fn back_up(&self, key: &Key, recipient: &str) -> Result<Vec<u8>, Error> {
        // In this order, the roster cannot be so much newer that it has replaced the shares.
        let roster = RosterFile::read(&self.folder)?;
        let shares = Shares::read(&self.folder)?;
        if shares.lacks_current(&roster.roster(), &key.public()) {
            return Err(Rule::NoShare.into());
        }
        let text = json::pretty_secret(&Backup { key: key.secret(), roster, shares });
        let recipient = recipient.trim();
        let encrypted = if let Ok(recipient) = recipient.parse::<age::pq::Recipient>() {
            age::encrypt(&recipient, &text)
        } else {
            // The text is not repeated, since it may be the private key.
            let cause = "the recipient is not an age public key, which begins with `age1`";
            #[expect(deprecated, reason = "it is the kind that `age-keygen` makes by default")]
            let recipient: age::x25519::Recipient =
                recipient.parse().map_err(|_| Error::Invalid(cause.into()))?;
            age::encrypt(&recipient, &text)
        };
        encrypted.map_err(|cause| Error::Invalid(format!("cannot encrypt the backup: {cause}")))
    }

    /// Adds the file `backup` to the data directory at `path`, which loses nothing by it. Its node must
    /// be stopped. `age_key` is the file with the private key, and the guardian's goes to `key_file`.
    pub fn restore(
        path: &Path,
        key_file: &Path,
        backup: &Path,
        age_key: &Path,
    ) -> Result<Rebuilt, Error> {
        let Backup { key, roster, shares: restored } = decrypt(backup, age_key)?;
        let key = Key::from_stored(&key).ok_or_else(|| not_a_backup(backup))?;
        let present = Key::load(key_file).ok().as_ref().map(Key::public);
        if let Some(other) = present.filter(|present| *present != key.public()) {
            return Err(Error::Invalid(format!(
                "{key_file:?} holds {other}, and this is the backup of {}: restore it into a new \
                 data directory",
                key.public()
            )));
        }
        let folder = Folder::locked(DataDir::reclaim(path)?.lock(FOLDER)?)?;
        if present.is_none() {
            if key_file.exists() {
                file::set_aside(key_file, "replaced")?;
            }
            key.save(key_file)?;
        }
        // The roster goes first, so that the shares are never here with no doubt about the votes.
        let given = RosterFile { doubt: Doubt::Anything, ..roster };
        let mut written = rebuild(&folder, key_file, Some(given))?.written;
        let mut shares = Shares::read(&folder)?;
        shares.restore(restored, &RosterFile::read(&folder)?.roster());
        folder.write(&shares)?;
        let rebuilt = rebuild(&folder, key_file, None)?;
        written.extend(rebuilt.written);
        Ok(Rebuilt { written, ..rebuilt })
    }
}

fn decrypt(backup: &Path, age_key: &Path) -> Result<Backup, Error> {
    let text = Zeroizing::new(file::read_text(age_key)?);
    let identities = IdentityFile::from_buffer(text.as_bytes()).ok();
    let identities = identities.and_then(|file| file.into_identities().ok());
    let identities = identities.filter(|all| !all.is_empty()).ok_or_else(|| {
        Error::Invalid(format!("{age_key:?} holds no age private key, as `age-keygen` writes one"))
    })?;

    let encrypted = std::fs::read(backup).map_err(reknit_store::Error::io(backup))?;
    let decryptor = Decryptor::new_buffered(&encrypted[..]).map_err(|_| not_a_backup(backup))?;
    let unopened = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!("{backup:?} does not open with the key in {age_key:?}: {cause}"))
    };
    let identities = identities.iter().map(|identity| &**identity as &dyn age::Identity);
    let mut reader = decryptor.decrypt(identities).map_err(|cause| unopened(&cause))?;
    let mut plain = Zeroizing::new(Vec::with_capacity(encrypted.len()));
    reader.read_to_end(&mut plain).map_err(|cause| unopened(&cause))?;
    // The parser's own message might quote a secret.
    let mut opened: Backup = serde_json::from_slice(&plain).map_err(|_| not_a_backup(backup))?;
    // Anyone can encrypt to a public key, so the roster is checked like any file from outside.
    opened.roster.roster = opened.roster.roster().verified()?.0;
    Ok(opened)
}

fn not_a_backup(path: &Path) -> Error {
    Error::Invalid(format!("{path:?} is not a file that `reknit guardian backup` wrote"))
}
