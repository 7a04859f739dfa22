//! Finds a share in a damaged file. A share proves itself, so it needs no checksum.

use zeroize::Zeroizing;

use super::shares::Shares;
use super::sharing::Sharing;
use crate::error::Error;
use crate::folder::Folder;
use crate::keys::PublicKey;
use crate::roster::chain::Roster;
use crate::secret::Secret;

/// A share in hex.
const DIGITS: usize = 64;
const HEX: &[u8] = b"0123456789abcdef";
/// Bounds the work on a file that is full of hex.
const MAX_CANDIDATES: usize = 1024;
/// The candidates in which one digit may be wrong. Each costs a thousand multiplications.
const MAX_MENDED_CANDIDATES: usize = 8;

/// Reads the shares, with whatever the damaged files still hold of those that `roster` knows.
///
/// A damaged file is set aside, not removed: it may hold a share whose certificate is yet to come.
pub(crate) fn read_or_salvage(
    folder: &Folder,
    roster: &Roster,
    guardian: &PublicKey,
) -> Result<Shares, Error> {
    let mut shares = match Shares::read(folder) {
        Err(Error::DamagedShares(_)) => {
            let aside = folder.set_aside::<Shares>()?;
            tracing::warn!("the file of shares is damaged, and is kept as {aside:?}");
            Shares::default()
        }
        other => other?,
    };
    let Some(current) = roster.sharing().filter(|_| !shares.has_current(roster, guardian)) else {
        return Ok(shares);
    };
    for (path, remains) in folder.read_aside::<Shares>()? {
        let candidates = candidates(&remains);
        for sharing in roster.former_sharings().iter().chain([current]) {
            if shares.own(roster.group(), sharing, guardian).is_none()
                && let Some(secret) = find(&candidates, sharing, guardian)
            {
                shares.put_first(roster.group(), sharing, secret);
                folder.write(&shares)?;
                tracing::info!(sharing.generation, "recovered the share from {path:?}");
            }
        }
    }
    Ok(shares)
}

/// The stretches that are as long as a share, lie between other text, and have at most one stray byte.
fn candidates(text: &[u8]) -> Vec<Zeroizing<Vec<u8>>> {
    let is_edge = |at: Option<usize>| {
        at.and_then(|at| text.get(at)).is_none_or(|byte| !byte.is_ascii_hexdigit())
    };
    let strays = |digits: &[u8]| digits.iter().filter(|byte| !byte.is_ascii_hexdigit()).count();
    let found = text.windows(DIGITS).enumerate().filter(|(start, digits)| {
        let edges = [is_edge(start.checked_sub(1)), is_edge(Some(start + DIGITS))];
        edges.contains(&true) && strays(digits) + usize::from(edges.contains(&false)) <= 1
    });
    // In each entry of the file the share comes last.
    let found = found.rev().take(MAX_CANDIDATES);
    found.map(|(_, digits)| Zeroizing::new(digits.to_vec())).collect()
}

fn find(
    candidates: &[Zeroizing<Vec<u8>>],
    sharing: &Sharing,
    guardian: &PublicKey,
) -> Option<Secret> {
    let as_share = |digits: &[u8]| {
        let mut secret = Secret(vec![0; DIGITS / 2]);
        hex::decode_to_slice(digits, &mut secret.0).ok()?;
        sharing.is_share_of(guardian, &secret).then_some(secret)
    };
    sharing.place(guardian)?;
    if let Some(share) = candidates.iter().find_map(|digits| as_share(digits)) {
        return Some(share);
    }
    for digits in candidates.iter().take(MAX_MENDED_CANDIDATES) {
        for at in 0..DIGITS {
            let mut mended = digits.clone();
            for digit in HEX {
                mended[at] = *digit;
                if let Some(share) = as_share(&mended) {
                    return Some(share);
                }
            }
        }
    }
    None
}
