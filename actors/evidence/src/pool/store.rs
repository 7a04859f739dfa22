//! The pool's records in parity-db. Everything here blocks.
//!
//! A key is the kind, the bucket's hash, a rival payload's digest and a big-endian page number. A
//! value is a [`Page`], then an XXH3-128 of the key and that page.

use std::path::Path;
use std::time::{Duration, SystemTime};

use prost::Message;
use reknit_store::{Change, Column, DataDir, Database, Error, Part, RecoverableTables};
use tokio::sync::watch;
use xxhash_rust::xxh3::Xxh3;

use super::bucket::{Bucket, Entry, Slot, attestation};
use super::state::{PoolState, Unsaved};
use crate::config::Config;
use crate::format::item::{ATTESTATIONS_PER_ITEM, Item};
use crate::format::kind::Kind;
use crate::format::network::ThorNetwork;

const PART: &str = "evidence";
const PAGES: u8 = 0;
/// Records read at once. One can be 20 MB, but all of them together are within the quota.
const SCAN: usize = 256;
/// No page number begins with it, so the pages of each payload lie together.
const RIVAL: u8 = 0xff;
const FIRST_KEY_BYTES: usize = 37;
const DELIVERED: u8 = 1;
const COMMITTED: u8 = 2;

/// The pool's database, to check or rebuild.
pub const POOL_PART: Part =
    Part { name: PART, columns: &[Column::Ordered], hash_each: None, salvage };

/// Up to 128 attestations of one bucket.
#[derive(Message)]
struct Page {
    /// The quorum message, as on the wire.
    #[prost(bytes = "vec", tag = "1")]
    item: Vec<u8>,
    /// What the signatures were verified against.
    #[prost(bytes = "vec", tag = "2")]
    digest: Vec<u8>,
    /// One byte of flags for each attestation.
    #[prost(bytes = "vec", tag = "3")]
    marks: Vec<u8>,
    #[prost(uint64, tag = "4")]
    last_new_ms: u64,
    #[prost(uint64, optional, tag = "5")]
    submitted_ms: Option<u64>,
}

/// Dropping it closes the database, and reports writes that did not reach the disk.
pub struct Store {
    database: Option<Database>,
    lost: watch::Sender<Option<String>>,
}

impl Store {
    pub fn open(datadir: &DataDir, lost: watch::Sender<Option<String>>) -> Result<Self, Error> {
        Ok(Self { database: Some(Database::open(datadir, PART, POOL_PART.columns)?), lost })
    }

    fn database(&self) -> &Database {
        self.database.as_ref().expect("only dropping takes the database")
    }

    pub fn folder(&self) -> &Path {
        self.database().folder()
    }

    /// Reads every bucket. A record that fails its checks is counted and deleted.
    pub fn load(&self, config: &Config) -> Result<PoolState, crate::error::Error> {
        let mut state = PoolState::new(config.pool_quota.as_u64());
        let mut damaged = Vec::new();
        let mut restore = |(bucket, pages): (Bucket, usize)| {
            let has_gaps = bucket.pages() != pages;
            state.restore(bucket, has_gaps.then_some(pages));
        };
        let mut open: Option<(Bucket, usize)> = None;
        let mut from = Vec::new();
        loop {
            let records = self.database().scan(PAGES, &from, SCAN)?;
            let Some((last, _)) = records.last() else { break };
            from = [&last[..], &[0]].concat();
            for (key, value) in records {
                match (decode(&key, &value, config.network), &mut open) {
                    (None, _) => {
                        // Monero signs the network's name. A forgotten setting is no damage.
                        let fits = |network: &ThorNetwork| decode(&key, &value, *network).is_some();
                        if let Some(network) = ThorNetwork::ALL.into_iter().find(fits) {
                            return Err(crate::error::Error::OtherNetwork(network));
                        }
                        damaged.push((PAGES, key, None));
                    }
                    (Some((page, index)), Some((bucket, pages))) if page.slot == bucket.slot => {
                        bucket.entries.extend(page.entries);
                        bucket.last_new = bucket.last_new.max(page.last_new);
                        bucket.submitted = bucket.submitted.or(page.submitted);
                        *pages = index + 1;
                    }
                    (Some((page, index)), _) => {
                        let finished = open.replace((page, index + 1));
                        if let Some(bucket) = finished {
                            restore(bucket);
                        }
                    }
                }
            }
        }
        if let Some(bucket) = open {
            restore(bucket);
        }
        if !damaged.is_empty() {
            tracing::warn!(records = damaged.len(), "dropped damaged records of the evidence pool");
            state.totals.damaged_records = damaged.len() as u64;
            self.database().commit(damaged)?;
        }
        Ok(state)
    }

    /// Writes all of it in one commit.
    pub fn save(&self, unsaved: &[Unsaved]) -> Result<(), Error> {
        let changes = unsaved.iter().flat_map(|(slot, stale, bucket)| {
            (stale.first_page..stale.stored_pages).map(|index| -> Change {
                let key = key(*slot, index);
                let bucket = bucket.as_ref().filter(|bucket| index < bucket.pages());
                let value = bucket.map(|bucket| encode(&key, bucket, index));
                (PAGES, key, value)
            })
        });
        self.database().commit(changes.collect::<Vec<_>>())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let Some(database) = self.database.take() else { return };
        if let Err(error) = database.close() {
            tracing::error!(%error, "the evidence pool was not saved in full");
            self.lost.send_replace(Some(error.to_string()));
        }
    }
}

/// Keeps each record whose checksum is right.
fn salvage(remains: &RecoverableTables, new: &Database) -> Result<u64, Error> {
    let mut kept = 0;
    remains.for_each_record(PAGES, |key, value| {
        if value.split_last_chunk().is_none_or(|(page, sum)| checksum(key, page) != *sum) {
            return Ok(());
        }
        kept += 1;
        new.commit([(PAGES, key.into(), Some(value))])
    })?;
    Ok(kept)
}

fn key(Slot { id, rival }: Slot, page: usize) -> Vec<u8> {
    let mut key = vec![id.kind as u8];
    key.extend(id.hash);
    if let Some(digest) = rival {
        key.push(RIVAL);
        key.extend(digest);
    }
    key.extend((page as u32).to_be_bytes());
    key
}

fn checksum(key: &[u8], page: &[u8]) -> [u8; 16] {
    let mut hasher = Xxh3::new();
    hasher.update(key);
    hasher.update(page);
    hasher.digest128().to_be_bytes()
}

fn encode(key: &[u8], bucket: &Bucket, index: usize) -> Vec<u8> {
    let start = index * ATTESTATIONS_PER_ITEM;
    let entries = &bucket.entries[start..bucket.entries.len().min(start + ATTESTATIONS_PER_ITEM)];
    let marks = |entry: &Entry| {
        u8::from(entry.delivered) * DELIVERED + u8::from(entry.committed) * COMMITTED
    };
    let millis = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
    };
    let page = Page {
        item: Item::new(bucket.subject.clone(), entries.iter().map(attestation).collect()).encode(),
        digest: bucket.subject.digest().into(),
        marks: entries.values().map(marks).collect(),
        last_new_ms: millis(bucket.last_new),
        submitted_ms: bucket.submitted.map(millis),
    };
    let page = page.encode_to_vec();
    [&page[..], &checksum(key, &page)].concat()
}

/// One page as a bucket of its own, and its number.
fn decode(record: &[u8], value: &[u8], network: ThorNetwork) -> Option<(Bucket, usize)> {
    let (page, sum) = value.split_last_chunk()?;
    (checksum(record, page) == *sum).then_some(())?;
    let page = Page::decode(page).ok()?;
    let kind = Kind::of_field((*record.first()?).into())?;
    let Item { subject, attestations } = Item::decode(kind, &page.item, network).ok()?;
    let id = subject.bucket(&attestations.first()?.signer);
    let index = u32::from_be_bytes(*record.last_chunk()?) as usize;
    let slot =
        if record.len() == FIRST_KEY_BYTES { Slot::first(id) } else { Slot::rival(id, &subject) };
    let agrees = key(slot, index) == record
        && page.digest == subject.digest()
        && page.marks.len() == attestations.len();
    let time = |millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis);
    let entries = attestations.into_iter().zip(page.marks).map(|(held, marks)| {
        let delivered = marks & DELIVERED != 0;
        let committed = marks & COMMITTED != 0;
        (held.signer, Entry { signature: held.signature, delivered, committed })
    });
    let last_new = time(page.last_new_ms);
    let submitted = page.submitted_ms.map(time);
    agrees
        .then(|| (Bucket { slot, subject, entries: entries.collect(), last_new, submitted }, index))
}
