//! Streams the accounts out of a genesis file or a geth dump.
//!
//! A file is one JSON object or a series of them. Each may hold accounts (`alloc`, `accounts`),
//! wrap another (`result`), state the root, or be an account itself. Keys match in any case, as
//! they do in Go.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufReader, Read};

use alloy_primitives::B256;
use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::values::{self, Parsed, Scalar, quote};

/// How much may be read with no account or slot in it. It bounds every string, and stops a gzip
/// bomb. Code, the longest honest value, has at most 48 KB of digits on Ethereum.
const MAX_GAP_BYTES: usize = 16 << 20;
const CHAINSPEC: &str = "this is a Parity or Nethermind chainspec, whose accounts follow other \
                         rules: use the chain's genesis.json in geth's format";

/// An account's scalar fields, by their names in lower case.
pub type Fields = BTreeMap<&'static str, Scalar>;

const FIELDS: [&str; 8] =
    ["balance", "nonce", "code", "root", "codehash", "address", "key", "stateroot"];

/// Takes the slots of an account, then the account.
pub trait Accounts {
    fn slot(&mut self, key: B256, value: Vec<u8>, is_dump: bool) -> Parsed<()>;
    /// `name` is the account's key in its map, if it is in one.
    fn account(&mut self, name: Option<&str>, fields: &Fields, is_dump: bool) -> Parsed<()>;
}

/// Reads all of `input`, and returns the root that it states.
pub fn read(input: impl Read, accounts: &mut dyn Accounts) -> Parsed<Option<B256>> {
    let gap = Cell::new(0);
    let mut reader =
        Reader { accounts, gap: &gap, stated_root: None, is_genesis: false, is_dump: false };
    let mut json =
        serde_json::Deserializer::from_reader(BufReader::new(Gapped { input, gap: &gap }));
    // `end` fails for as long as anything but white space follows.
    while let Err(more) = json.end() {
        let read = if more.is_io() {
            Err(more)
        } else {
            json.deserialize_map(Object(&mut reader, Role::Top))
        };
        read.map_err(|error| {
            if error.is_eof() { format!("the file is cut off: {error}") } else { error.to_string() }
        })?;
    }
    match reader {
        Reader { is_genesis: true, is_dump: true, .. } => {
            Err("it mixes a genesis with a dump".into())
        }
        Reader { is_genesis: true, stated_root, .. } => Ok(stated_root),
        Reader { stated_root: Some(root), .. } => Ok(Some(root)),
        Reader { is_dump: true, .. } => {
            Err("it lists accounts as a dump does but states no root, so it may be partial".into())
        }
        Reader { .. } => Err("it is neither a genesis with `alloc` nor a geth dump".into()),
    }
}

struct Gapped<'a, R> {
    input: R,
    gap: &'a Cell<usize>,
}

impl<R: Read> Read for Gapped<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.gap.get() > MAX_GAP_BYTES {
            return Err(io::Error::other(
                "over 16 MiB go by with no account or storage slot in them",
            ));
        }
        let read = self.input.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other(format!("the file is cut off: {error}"))
            }
            _ => error,
        })?;
        self.gap.set(self.gap.get() + read);
        Ok(read)
    }
}

struct Reader<'a> {
    accounts: &'a mut dyn Accounts,
    gap: &'a Cell<usize>,
    stated_root: Option<B256>,
    is_genesis: bool,
    is_dump: bool,
}

#[derive(Clone, Copy)]
enum Role<'a> {
    Top,
    AccountMap { is_dump: bool },
    Account { name: &'a str, is_dump: bool },
    Storage { is_dump: bool },
}

/// A JSON object, or `null` in its place.
struct Object<'a, 'b>(&'a mut Reader<'b>, Role<'a>);

impl<'de> DeserializeSeed<'de> for Object<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Object<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.1 {
            Role::Top => "a genesis or a geth dump, as a JSON object",
            Role::AccountMap { .. } => "an object of accounts by address",
            Role::Account { .. } => "an account, as an object with a balance",
            Role::Storage { .. } => "an object of storage slots",
        })
    }

    fn visit_unit<E: serde::de::Error>(self) -> Result<(), E> {
        match self.1 {
            Role::Storage { .. } => Ok(()),
            _ => Err(E::invalid_type(serde::de::Unexpected::Other("null"), &self)),
        }
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let Self(reader, role) = self;
        match role {
            Role::Top | Role::Account { .. } => return reader.fields(map, role),
            Role::AccountMap { is_dump } => {
                while let Some(name) = map.next_key::<String>()? {
                    map.next_value_seed(Object(reader, Role::Account { name: &name, is_dump }))?;
                }
            }
            Role::Storage { is_dump } => {
                while let Some((key, value)) = map.next_entry::<String, Box<RawValue>>()? {
                    let failed =
                        |cause| M::Error::custom(format!("storage slot {}: {cause}", quote(&key)));
                    reader.slot(&key, &value, is_dump).map_err(failed)?;
                }
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    fn slot(&mut self, key: &str, value: &RawValue, is_dump: bool) -> Parsed<()> {
        self.gap.set(0);
        let value = match Scalar::new(value).ok_or("its value is null")? {
            Scalar::Text(hex) => values::short_bytes(&hex)?,
            number => number.number()?.to_be_bytes_trimmed_vec(),
        };
        self.accounts.slot(values::word(key)?, value, is_dump)
    }

    fn fields<'de, M: MapAccess<'de>>(
        &mut self,
        mut map: M,
        role: Role<'_>,
    ) -> Result<(), M::Error> {
        let (name, is_dump) = match role {
            Role::Account { name, is_dump } => (Some(name), is_dump),
            _ => (None, true),
        };
        let (mut fields, mut has_storage) = (Fields::new(), false);
        while let Some(key) = map.next_key::<String>()? {
            let repeated = || M::Error::custom(format!("the field {} appears twice", quote(&key)));
            match (key.to_ascii_lowercase().as_str(), name) {
                ("storage", _) if has_storage => return Err(repeated()),
                ("storage", _) => {
                    has_storage = true;
                    map.next_value_seed(Object(self, Role::Storage { is_dump }))?;
                }
                ("alloc", None) => {
                    self.is_genesis = true;
                    map.next_value_seed(Object(self, Role::AccountMap { is_dump: false }))?;
                }
                ("accounts", None) => {
                    self.is_dump = true;
                    map.next_value_seed(Object(self, Role::AccountMap { is_dump: true }))?;
                }
                ("result", None) => map.next_value_seed(Object(self, Role::Top))?,
                ("engine", None) | ("builtin" | "constructor", Some(_)) => {
                    return Err(M::Error::custom(CHAINSPEC));
                }
                (key @ ("next" | "error"), None) => {
                    let value = map.next_value::<Box<RawValue>>()?;
                    if !matches!(value.get(), "null" | "\"\"") {
                        return Err(M::Error::custom(match key {
                            "next" => {
                                "the dump is partial: its `next` says that more accounts follow"
                                    .into()
                            }
                            _ => format!("it holds a JSON-RPC error: {}", quote(value.get())),
                        }));
                    }
                }
                (key, _) => match FIELDS.iter().find(|field| **field == key) {
                    Some(field) if fields.contains_key(field) => return Err(repeated()),
                    Some(field) => {
                        let value = Scalar::new(&map.next_value::<Box<RawValue>>()?);
                        fields.extend(value.map(|value| (*field, value)));
                    }
                    None => {
                        map.next_value::<IgnoredAny>()?;
                    }
                },
            }
        }
        if name.is_some()
            || has_storage
            || ["balance", "address", "key"].iter().any(|key| fields.contains_key(key))
        {
            self.gap.set(0);
            self.is_dump |= is_dump;
            self.accounts.account(name, &fields, is_dump).map_err(M::Error::custom)
        } else {
            self.state_root(&fields).map_err(M::Error::custom)
        }
    }

    fn state_root(&mut self, fields: &Fields) -> Parsed<()> {
        for field in ["root", "stateroot"].iter().filter_map(|name| fields.get(name)) {
            let root = field
                .text()
                .and_then(values::hash)
                .map_err(|cause| format!("the state root: {cause}"))?;
            // Some tools write zeros where they know no root.
            if !root.is_zero()
                && self.stated_root.replace(root).is_some_and(|earlier| earlier != root)
            {
                return Err("it states two different roots".into());
            }
        }
        Ok(())
    }
}
