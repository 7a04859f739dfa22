//! geth's notes on its own state. One that cannot be decoded counts as absent, as it does for geth.

use alloy_rlp::{Decodable, Header};
use reknit_chain::keys;
use reknit_driver::Error;
use reknit_ethereum::Finding;
use reknit_sweep::FlatExtent;
use reknit_trie::B256;

use crate::files::Files;

#[derive(Clone, Copy)]
pub struct Records<'a>(pub &'a dyn Files);

impl Records<'_> {
    pub fn layout_version(self) -> Result<u64, Error> {
        Ok(self.read(b"DatabaseVersion", rlp_number)?.unwrap_or(0))
    }

    /// Verkle and binary tries are kept under the prefix `v`.
    pub fn has_other_trie(self) -> Result<bool, Error> {
        Ok(self.0.get(b"vA")?.is_some() || self.0.get(b"vLastStateID")?.is_some())
    }

    /// Only the path scheme sets this flag.
    pub fn is_snap_syncing(self) -> Result<bool, Error> {
        Ok(self.0.get(keys::SNAP_SYNC_STATUS)?.is_some_and(|flag| flag == [1]))
    }

    /// The hash scheme does this for the length of a snap sync.
    pub fn is_flat_disabled(self) -> Result<bool, Error> {
        Ok(self.0.get(b"SnapshotDisabled")?.is_some())
    }

    /// The block whose state a snap sync fetched, or is fetching.
    pub fn pivot(self) -> Result<Option<u64>, Error> {
        self.read(b"LastPivot", rlp_number)
    }

    /// The number of the state on disk, in the path scheme. It restarts at 0 after a snap sync.
    pub fn disk_state_id(self) -> Result<u64, Error> {
        Ok(self.read(keys::DISK_STATE_ID, big_endian)?.unwrap_or(0))
    }

    pub fn flat_root(self) -> Result<Option<B256>, Error> {
        self.read(keys::FLAT_ROOT, |value| value.try_into().ok())
    }

    pub fn flat_journal(self) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.0.get(b"SnapshotJournal")?)
    }

    pub fn flat_extent(self) -> Result<Option<FlatExtent>, Error> {
        if self.is_flat_disabled()? {
            return Ok(None);
        }
        self.read(b"SnapshotGenerator", generator)
    }

    /// geth keeps the addresses behind hashes only with `--cache.preimages`.
    pub fn add_addresses(self, findings: &mut [Finding]) -> Result<(), Error> {
        for finding in findings {
            let Some(account) = finding.fault.account() else { continue };
            let key = [b"secure-key-", account.as_slice()].concat();
            finding.address = self.read(&key, |value| value.try_into().ok())?;
        }
        Ok(())
    }

    fn read<T>(self, key: &[u8], decode: fn(&[u8]) -> Option<T>) -> Result<Option<T>, Error> {
        Ok(self.0.get(key)?.and_then(|value| decode(&value)))
    }
}

fn big_endian(value: &[u8]) -> Option<u64> {
    value.try_into().ok().map(u64::from_be_bytes)
}

fn rlp_number(value: &[u8]) -> Option<u64> {
    alloy_rlp::decode_exact(value).ok()
}

/// `[wiping, done, marker, accounts, slots, bytes]`
fn generator(mut value: &[u8]) -> Option<FlatExtent> {
    let fields = &mut Header::decode_bytes(&mut value, true).ok()?;
    let _is_wiping = bool::decode(fields).ok()?;
    let is_done = bool::decode(fields).ok()?;
    let marker = Header::decode_bytes(fields, false).ok()?;
    for _ in 0..3 {
        u64::decode(fields).ok()?;
    }
    if !fields.is_empty() || !value.is_empty() {
        return None;
    }
    match marker.len() {
        _ if is_done => Some(FlatExtent::Whole),
        0 | 32 | 64 => Some(FlatExtent::UpTo(marker.to_vec())),
        _ => None,
    }
}
