//! Streams the accounts out of a genesis file or a dump.
//!
//! A file is one JSON object or a series of them. Each may hold accounts (in `alloc`, in `accounts`
//! or as its own keys), wrap another (`result`, `cChainGenesis`), state the root, or be an account
//! itself. Keys match in any case, as they do in Go.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, BufReader, Read};

use alloy_primitives::B256;
use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess};
use serde::de::{SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::chain_rules::{ChainRules, WARP_ADDRESS, adds_accounts};
use crate::skip::SkippedList;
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
const GENESIS_FIELDS: [&str; 3] = ["timestamp", "statehash", "airdrophash"];
/// An account with one of these is from geth, whose dumps are often partial.
const DUMP_FIELDS: [&str; 3] = ["root", "codehash", "key"];
const C_CHAIN: &str = "this is the root by Ethereum's rules. Avalanche's C-Chain gives each \
                       account a further field, so its own root differs";

/// What a file says beside its accounts.
pub struct Summary {
    pub stated_root: Option<B256>,
    /// Clients ignore the root that a genesis states, so it may be stale.
    pub is_genesis: bool,
    pub warnings: Vec<String>,
}

/// Takes the slots of an account, then the account.
pub trait Accounts {
    fn slot(&mut self, key: B256, value: Vec<u8>, is_dump: bool) -> Parsed<()>;
    /// `name` is the account's key in its map, if it is in one.
    fn account(&mut self, name: Option<&str>, fields: &Fields, is_dump: bool) -> Parsed<()>;
}

/// Reads all of `input`.
pub fn read(input: impl Read, accounts: &mut dyn Accounts) -> Parsed<Summary> {
    let gap = Cell::new(0);
    let mut reader = Reader {
        accounts,
        gap: &gap,
        stated_root: None,
        is_genesis: false,
        is_dump: false,
        has_listed: false,
        is_c_chain: false,
    };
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
    reader.finish()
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
    /// Whether it has listed an account outside `alloc`.
    has_listed: bool,
    is_c_chain: bool,
}

#[derive(Clone, Copy)]
enum Role<'a> {
    Top,
    AccountMap { is_dump: bool },
    Account { name: &'a str, is_dump: bool },
    Storage { is_dump: bool },
}

/// A JSON object, or what some tools write in its place.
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
            Role::Account { .. } => "an account: an object with a balance, a list that starts with it, or the balance in quotes",
            Role::Storage { .. } => "an object of storage slots",
        })
    }

    fn visit_unit<E: serde::de::Error>(self) -> Result<(), E> {
        match self.1 {
            Role::Storage { .. } => Ok(()),
            _ => Err(E::invalid_type(serde::de::Unexpected::Other("null"), &self)),
        }
    }

    /// An account may be only its balance.
    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<(), E> {
        let Role::Account { name, is_dump } = self.1 else {
            return Err(E::invalid_type(serde::de::Unexpected::Other("a string"), &self));
        };
        let fields = Fields::from([("balance", Scalar::Text(text.into()))]);
        self.0.account(Some(name), &fields, is_dump).map_err(E::custom)
    }

    /// ethereumjs writes an account as `[balance, code, storage, nonce]`, and storage as pairs.
    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<(), S::Error> {
        match self.1 {
            Role::Account { name, is_dump } => self.0.tuple(list, name, is_dump),
            Role::Storage { is_dump } => {
                while let Some((key, value)) = list.next_element::<(String, Box<RawValue>)>()? {
                    self.0.slot(&key, &value, is_dump).map_err(S::Error::custom)?;
                }
                Ok(())
            }
            _ => Err(S::Error::invalid_type(serde::de::Unexpected::Seq, &self)),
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
                    reader.slot(&key, &value, is_dump).map_err(M::Error::custom)?;
                }
            }
        }
        Ok(())
    }
}

impl Reader<'_> {
    fn finish(self) -> Parsed<Summary> {
        let Self { stated_root, is_genesis, is_dump, has_listed, .. } = self;
        if is_genesis && has_listed {
            return Err("it mixes a genesis with a dump".into());
        } else if stated_root.is_none() && is_dump {
            return Err(
                "it lists accounts as a dump does but states no root, so it may be partial".into(),
            );
        } else if stated_root.is_none() && !is_genesis && !has_listed {
            return Err("it is neither a genesis with `alloc`, a dump nor a map of accounts".into());
        }
        let warnings = if self.is_c_chain { vec![C_CHAIN.into()] } else { Vec::new() };
        Ok(Summary { stated_root, is_genesis, warnings })
    }

    fn slot(&mut self, key: &str, value: &RawValue, is_dump: bool) -> Parsed<()> {
        self.gap.set(0);
        let mut add = || {
            let value = match Scalar::new(value).ok_or("its value is null")? {
                Scalar::Text(hex) => values::short_bytes(&hex)?,
                number => number.number()?.to_be_bytes_trimmed_vec(),
            };
            self.accounts.slot(values::word(key)?, value, is_dump)
        };
        add().map_err(|cause| format!("storage slot {}: {cause}", quote(key)))
    }

    fn account(&mut self, name: Option<&str>, fields: &Fields, is_dump: bool) -> Parsed<()> {
        self.gap.set(0);
        if is_dump {
            self.has_listed = true;
            self.is_dump |= name.is_none_or(|name| name.starts_with("pre("));
            self.is_dump |= DUMP_FIELDS.iter().any(|field| fields.contains_key(field));
        }
        self.accounts.account(name, fields, is_dump)
    }

    fn tuple<'de, S: SeqAccess<'de>>(
        &mut self,
        mut list: S,
        name: &str,
        is_dump: bool,
    ) -> Result<(), S::Error> {
        let mut fields = Fields::new();
        for field in ["balance", "code", "storage", "nonce"] {
            if field == "storage" {
                list.next_element_seed(Object(self, Role::Storage { is_dump }))?;
            } else if let Some(value) = list.next_element::<Box<RawValue>>()? {
                fields.extend(Scalar::new(&value).map(|value| (field, value)));
            }
        }
        self.account(Some(name), &fields, is_dump).map_err(S::Error::custom)
    }

    /// Avalanche's genesis holds that of its C-Chain as a string.
    fn c_chain(&mut self, genesis: &str) -> Parsed<()> {
        if std::mem::replace(&mut self.is_c_chain, true) {
            return Err("`cChainGenesis` appears twice".into());
        }
        let mut json = serde_json::Deserializer::from_str(genesis);
        let read = json.deserialize_map(Object(self, Role::Top)).and_then(|()| json.end());
        read.map_err(|error| format!("{error} of `cChainGenesis`, which ends"))
    }

    /// Adds what the chain's client adds to `alloc`, or refuses the file.
    fn apply(&mut self, rules: &ChainRules, fields: &Fields) -> Parsed<()> {
        let timestamp = fields.get("timestamp");
        rules.check(timestamp)?;
        let airdrop = fields.get("airdrophash").map(|hash| values::hash(hash.text()?));
        if airdrop.transpose()?.is_some_and(|hash| !hash.is_zero()) {
            return Err(adds_accounts("airdropHash"));
        }
        if rules.has_warp(timestamp)? {
            let warp = [("balance", "0"), ("nonce", "1"), ("code", "0x01")];
            let warp = Fields::from(warp.map(|(name, value)| (name, Scalar::Text(value.into()))));
            self.account(Some(WARP_ADDRESS), &warp, false)?;
        }
        Ok(())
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
        let mut rules = ChainRules::default();
        let mut has_alloc = false;
        let mut has_addresses = false;
        let mut other_key: Option<String> = None;
        while let Some(key) = map.next_key::<String>()? {
            let is_address = name.is_none() && values::address(&key).is_ok();
            has_addresses |= is_address;
            if !is_address && other_key.is_none() {
                other_key = Some(quote(&key));
            }
            // Among addresses, a mistyped one must not pass for a field that can be ignored.
            if has_addresses && let Some(other) = &other_key {
                return Err(M::Error::custom(format!(
                    "it maps addresses to accounts, but {other} is not an address of 40 hex digits"
                )));
            }
            let repeated = || M::Error::custom(format!("the field {} appears twice", quote(&key)));
            match (key.to_ascii_lowercase().as_str(), name) {
                _ if is_address => {
                    map.next_value_seed(Object(self, Role::Account { name: &key, is_dump }))?;
                }
                ("storage", _) if has_storage => return Err(repeated()),
                ("storage", _) => {
                    has_storage = true;
                    map.next_value_seed(Object(self, Role::Storage { is_dump }))?;
                }
                ("alloc", None) => {
                    self.is_genesis = true;
                    has_alloc = true;
                    map.next_value_seed(Object(self, Role::AccountMap { is_dump: false }))?;
                }
                ("accounts", None) => {
                    map.next_value_seed(Object(self, Role::AccountMap { is_dump: true }))?;
                }
                ("result", None) => map.next_value_seed(Object(self, Role::Top))?,
                ("cchaingenesis", None) => {
                    self.c_chain(&map.next_value::<String>()?).map_err(M::Error::custom)?;
                }
                ("config", None) => {
                    let config = map.next_value::<Box<RawValue>>()?;
                    rules = ChainRules::parse(&config).map_err(M::Error::custom)?;
                }
                ("blocks" | "transactions" | "historical_states", None) if self.has_listed => {
                    map.next_value_seed(SkippedList(self.gap))?;
                }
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
                (key, _) => match FIELDS.iter().chain(&GENESIS_FIELDS).find(|field| **field == key)
                {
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
            return self.account(name, &fields, is_dump).map_err(M::Error::custom);
        }
        if has_alloc {
            self.apply(&rules, &fields).map_err(M::Error::custom)?;
        }
        self.state_root(&fields).map_err(M::Error::custom)
    }

    fn state_root(&mut self, fields: &Fields) -> Parsed<()> {
        for field in ["root", "stateroot", "statehash"].iter().filter_map(|name| fields.get(name)) {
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
