//! Turns the accounts of a file into the nodes of a state, in bounded memory.

use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::path::Path;

use alloy_primitives::{Address, B256, U256, keccak256};
use alloy_trie::{EMPTY_ROOT_HASH, KECCAK_EMPTY, TrieAccount};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use lru::LruCache;
use reknit_trie::{Item, Sink, TrieBuilder};
use serde::Serialize;

use crate::file::{self, Accounts, Fields, Summary};
use crate::sort::{Repeated, Sorter};
use crate::values::{self, Parsed, Scalar, quote};

/// A code that has dropped out is only written again.
const REMEMBERED_CODES: NonZeroUsize = NonZeroUsize::new(65_536).unwrap();
const GZIP_MAGIC: u8 = 0x1f;
const PARTIAL_HINT: &str = "geth leaves accounts and slots out of a dump when it lacks their \
                            preimages; `geth snapshot dump` needs none";

/// An imported state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Its root.
    pub root: B256,
    /// Its accounts.
    pub accounts: u64,
    /// Its non-zero storage slots, summed over accounts.
    pub slots: u64,
    /// Its distinct codes.
    pub codes: u64,
    /// Why the root may not be the one that was expected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Why an import failed.
#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    /// The file is malformed, partial, or not what its stated root says.
    #[error("{0}")]
    File(String),
    /// A temporary file for sorting failed.
    #[error("{0}")]
    Scratch(String),
    /// The sink failed.
    #[error("{0}")]
    Sink(Box<dyn std::error::Error + Send + Sync>),
}

/// Gives `sink` the nodes and codes of the genesis or geth dump in `input`, plain or gzip.
///
/// A bad file may be noticed only after some of them. What does not fit in memory is sorted in
/// unnamed files in `scratch`.
pub fn import(
    input: impl Read,
    scratch: &Path,
    sink: &mut Sink<'_, ImportError>,
) -> Result<Imported, ImportError> {
    let mut input = BufReader::new(input);
    let start = input.fill_buf().map_err(|error| bad(error.to_string()))?;
    let is_gzip = start.first() == Some(&GZIP_MAGIC);
    let input: Box<dyn Read> =
        if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut importer = Importer {
        sink,
        scratch,
        leaves: Sorter::of_distinct_keys(scratch, name_account),
        code_hashes: Sorter::new(scratch),
        written_codes: LruCache::sparse(REMEMBERED_CODES),
        slots: slot_sorters(scratch),
        readings: [Reading::Plain, Reading::Hashed],
        imported: Imported::default(),
        local_failure: None,
    };
    let summary = file::read(text, &mut importer);
    if let Some(error) = importer.local_failure {
        return Err(error);
    }
    importer.finish(summary.map_err(ImportError::File)?)
}

/// What the keys and values of a dump's `storage` mean. Only the account's root can tell.
#[derive(Clone, Copy)]
enum Reading {
    /// Slot numbers and bare values, as in a genesis and in `geth dump`.
    Plain,
    /// Hashed slots and RLP values, as in `geth snapshot dump`.
    Hashed,
}

struct Importer<'a, 's> {
    sink: &'a mut Sink<'s, ImportError>,
    scratch: &'a Path,
    /// The hashed address, the address or zeros, and the account.
    leaves: Sorter,
    code_hashes: Sorter,
    written_codes: LruCache<B256, ()>,
    /// The current account's slots in each reading: the trie key, the key as given, the value.
    slots: [Sorter; 2],
    /// The one that fitted last comes first.
    readings: [Reading; 2],
    imported: Imported,
    /// The parser passes on only text, so a failure that is not the file's waits here.
    local_failure: Option<ImportError>,
}

impl Accounts for Importer<'_, '_> {
    fn slot(&mut self, key: B256, value: Vec<u8>, is_dump: bool) -> Parsed<()> {
        // In a snapshot dump, a full word has one byte of RLP before it.
        if value.len() > 32 && !(is_dump && value.len() == 33 && value[0] == 0xa0) {
            return Err("its value is too large: the limit is 32 bytes".into());
        }
        let [plain, hashed] = &mut self.slots;
        let mut pushed = plain.push(&[keccak256(key).as_slice(), key.as_slice(), &value]);
        if is_dump {
            pushed = pushed.and_then(|()| hashed.push(&[key.as_slice(), key.as_slice(), &value]));
        }
        pushed.map_err(|error| sort_failed(self.scratch, error)).map_err(|error| self.note(error))
    }

    fn account(&mut self, name: Option<&str>, fields: &Fields, is_dump: bool) -> Parsed<()> {
        self.add_account(name, fields, is_dump).map_err(|error| {
            let field = |name| fields.get(name).and_then(|field| field.text().ok());
            let name =
                name.or_else(|| field("address")).or_else(|| field("key")).unwrap_or_default();
            format!("account {}: {}", quote(name), self.note(error))
        })
    }
}

impl Importer<'_, '_> {
    fn note(&mut self, error: ImportError) -> String {
        let text = error.to_string();
        if !matches!(error, ImportError::File(_)) {
            self.local_failure = Some(error);
        }
        text
    }

    fn add_account(
        &mut self,
        name: Option<&str>,
        fields: &Fields,
        is_dump: bool,
    ) -> Result<(), ImportError> {
        let stated = |name| {
            if is_dump { field(fields, name, |f| values::hash(f.text()?)) } else { Ok(None) }
        };
        let (key, address) = identify(name, fields, stated("key")?)?;
        let balance =
            field(fields, "balance", Scalar::number)?.ok_or_else(|| bad("it has no balance"))?;
        let nonce = field(fields, "nonce", |nonce| {
            let nonce = nonce.number()?;
            u64::try_from(nonce).map_err(|_| format!("{nonce} is too large: the limit is 64 bits"))
        })?;

        let code = field(fields, "code", |code| values::bytes(code.text()?))?.unwrap_or_default();
        let code_hash = keccak256(&code);
        if stated("codehash")?.is_some_and(|hash| hash != code_hash) {
            return Err(bad("its code is left out or does not match its codeHash"));
        }
        if code_hash != KECCAK_EMPTY && !self.written_codes.contains(&code_hash) {
            self.written_codes.put(code_hash, ());
            self.code_hashes
                .push(&[code_hash.as_slice()])
                .map_err(|e| sort_failed(self.scratch, e))?;
            (self.sink)(Item::code(code_hash, key), &code)?;
        }

        let storage_root = self.storage(key, stated("root")?)?;
        let account = alloy_rlp::encode(TrieAccount::new(
            nonce.unwrap_or(0),
            balance,
            storage_root,
            code_hash,
        ));
        let address = address.unwrap_or_default();
        self.leaves
            .push(&[key.as_slice(), address.as_slice(), &account])
            .map_err(|e| sort_failed(self.scratch, e))
    }

    /// Writes the trie of the slots gathered for `owner`.
    fn storage(&mut self, owner: B256, stated_root: Option<B256>) -> Result<B256, ImportError> {
        let mut slots = std::mem::replace(&mut self.slots, slot_sorters(self.scratch)).map(Some);
        let readings =
            if stated_root.is_some() { self.readings.to_vec() } else { vec![Reading::Plain] };
        for (attempt, reading) in readings.into_iter().enumerate() {
            let Some(slots) = slots[reading as usize].take() else { continue };
            if let Some((root, count)) = self.build_storage(owner, slots, reading)?
                && stated_root.is_none_or(|stated| stated == root)
            {
                self.readings.swap(0, attempt);
                self.imported.slots += count;
                return Ok(root);
            }
        }
        Err(bad(format!(
            "its storage does not give the root that it states, so the dump is partial: {PARTIAL_HINT}"
        )))
    }

    /// The root and the number of non-zero slots, or none if a value makes no sense in `reading`.
    fn build_storage(
        &mut self,
        owner: B256,
        slots: Sorter,
        reading: Reading,
    ) -> Result<Option<(B256, u64)>, ImportError> {
        let failed = |error| sort_failed(self.scratch, error);
        let sink = &mut *self.sink;
        let mut trie = TrieBuilder::new(Some(owner));
        let mut count = 0;
        for record in slots.finish().map_err(failed)? {
            let record = record.map_err(failed)?;
            let (key, value) = (B256::from_slice(&record[..32]), &record[64..]);
            let value = match reading {
                Reading::Plain => U256::try_from_be_slice(value),
                Reading::Hashed => alloy_rlp::decode_exact(value).ok(),
            };
            let Some(value) = value else { return Ok(None) };
            if !value.is_zero() {
                trie.add(key, &alloy_rlp::encode(value), sink)?;
                count += 1;
            }
        }
        Ok(Some((trie.finish(sink)?, count)))
    }

    fn finish(mut self, summary: Summary) -> Result<Imported, ImportError> {
        let failed = |error| sort_failed(self.scratch, error);
        let sink = &mut *self.sink;
        let mut trie = TrieBuilder::new(None);
        for record in self.leaves.finish().map_err(failed)? {
            let record = record.map_err(failed)?;
            trie.add(B256::from_slice(&record[..32]), &record[52..], sink)?;
            self.imported.accounts += 1;
        }
        let root = trie.finish(sink)?;
        let Summary { stated_root, is_genesis, mut warnings } = summary;
        if let Some(stated) = stated_root.filter(|stated| *stated != root) {
            let mismatch = format!("it states the root {stated}, but its accounts give {root}");
            match (is_genesis, root == EMPTY_ROOT_HASH) {
                (true, false) => warnings.push(format!(
                    "{mismatch}, which is the root that geth gives a genesis, whatever it states"
                )),
                (_, true) => {
                    return Err(bad(format!("{mismatch}: it lists no account ({PARTIAL_HINT})")));
                }
                (false, false) => {
                    return Err(bad(format!(
                        "{mismatch}: it is partial or was edited ({PARTIAL_HINT})"
                    )));
                }
            }
        }
        let mut last = None;
        for hash in self.code_hashes.finish().map_err(failed)? {
            let hash = Some(hash.map_err(failed)?);
            self.imported.codes += u64::from(hash != last);
            last = hash;
        }
        Ok(Imported { root, warnings, ..self.imported })
    }
}

/// The account's hashed address and, if the file gives it, its address. All mentions must agree.
fn identify(
    name: Option<&str>,
    fields: &Fields,
    stated_key: Option<B256>,
) -> Result<(B256, Option<Address>), ImportError> {
    let named_key = name.and_then(|name| name.strip_prefix("pre(")?.strip_suffix(')'));
    let address = match name {
        Some(name) if named_key.is_none() => Some(values::address(name).map_err(bad)?),
        _ => field(fields, "address", |address| values::address(address.text()?))?,
    };
    let named_key = named_key.map(values::hash).transpose().map_err(bad)?;
    let mut keys = [address.map(keccak256), named_key, stated_key].into_iter().flatten();
    let key = keys.next().ok_or_else(|| bad("it has neither an address nor a key"))?;
    if keys.any(|other| other != key) {
        return Err(bad("its key is not the hash of its address"));
    }
    Ok((key, address))
}

fn field<T>(
    fields: &Fields,
    name: &str,
    parse: impl Fn(&Scalar) -> Parsed<T>,
) -> Result<Option<T>, ImportError> {
    fields.get(name).map(parse).transpose().map_err(|cause| bad(format!("its {name} {cause}")))
}

fn bad(cause: impl Into<String>) -> ImportError {
    ImportError::File(cause.into())
}

fn slot_sorters(scratch: &Path) -> [Sorter; 2] {
    let name_slot = |record: &[u8]| format!("storage slot {}", B256::from_slice(&record[32..64]));
    [(); 2].map(|()| Sorter::of_distinct_keys(scratch, name_slot))
}

fn name_account(record: &[u8]) -> String {
    let (key, address) = (B256::from_slice(&record[..32]), Address::from_slice(&record[32..52]));
    if keccak256(address) == key {
        format!("account {address:#x}")
    } else {
        format!("account {key}")
    }
}

fn sort_failed(directory: &Path, error: io::Error) -> ImportError {
    match error.downcast::<Repeated>() {
        Ok(repeated) => bad(repeated.to_string()),
        Err(error) => ImportError::Scratch(format!("{directory:?}: {error}")),
    }
}
