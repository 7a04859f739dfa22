//! Which engine wrote a folder, in which format, and which manifest is current.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::damage::{DamageKind, DamageList};
use crate::directory::{self, CURRENT, FORMAT_MARKER, Listing, MANIFEST_MARKER, Suffix};
use crate::disk::{self, ReadOnlyFile};
use crate::error::{Error, Result};
use crate::manifest::COMPARER;
use crate::table::footer::Magic;

/// The format of a Pebble database without a format marker, which `CURRENT` points into.
pub(crate) const LEGACY_FORMAT: u64 = 1;
/// The format that geth creates and upgrades to.
const NEWEST_FORMAT: u64 = 13;
/// From this format on, Pebble takes only tables with its own magic number.
const PEBBLE_MAGIC_FORMAT: u64 = 9;

/// `CURRENT` and `OPTIONS` are a few lines and a few KiB. More than this is damage.
const MAX_TEXT_FILE: u64 = 1 << 20;
/// How many tables are asked for their magic number. Any one of them may be damaged.
const SAMPLED_TABLES: usize = 16;

/// The storage engine that wrote a database.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Engine {
    /// Pebble, by version 1 or 2 of the library.
    Pebble,
    /// LevelDB.
    LevelDb,
    /// RocksDB, whose own library reads its files.
    RocksDb,
}

impl std::fmt::Display for Engine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Pebble => "Pebble",
            Self::LevelDb => "LevelDB",
            Self::RocksDb => "RocksDB",
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub engine: Engine,
    /// Pebble's format version. LevelDB counts as the legacy one.
    pub format: u64,
    /// The manifest that `CURRENT` or the marker names. It may not exist.
    pub manifest: Option<u64>,
}

impl Identity {
    pub fn read(dir: &Path, listing: &Listing, damage: &DamageList) -> Result<Self> {
        let magics = sample_magics(dir, listing)?;
        let has_markers =
            !listing.manifest_markers.is_empty() || !listing.format_markers.is_empty();
        let has_pebble_tables = magics.iter().any(|magic| *magic != Magic::LevelDb);
        let is_pebble = has_markers
            || !listing.options.is_empty()
            || has_pebble_tables
            || has_recyclable_log(dir, listing)?;
        let engine = if is_pebble { Engine::Pebble } else { Engine::LevelDb };

        let current = read_current(dir, listing, engine)?;
        let format = match listing.format_markers.values().next_back() {
            Some(marker) => parse_format(marker)?,
            None if current.is_some() => LEGACY_FORMAT,
            None if has_markers || magics.contains(&Magic::Pebble) => {
                damage.note(FORMAT_MARKER, DamageKind::LostCurrent, 0, None);
                NEWEST_FORMAT
            }
            None => LEGACY_FORMAT,
        };

        let marked = listing.manifest_markers.values().next_back();
        let marked = marked.and_then(|marker| directory::manifest_number(marker));
        let (pointer, manifest) = match format {
            LEGACY_FORMAT => (CURRENT, current),
            _ => (MANIFEST_MARKER, marked),
        };
        if manifest.is_none() {
            damage.note(pointer, DamageKind::LostCurrent, 0, None);
        }
        if is_pebble {
            check_options(dir, listing, format, damage)?;
        }
        Ok(Self { engine, format, manifest })
    }

    pub fn table_magic(&self) -> Magic {
        match self.engine {
            Engine::LevelDb => Magic::LevelDb,
            Engine::Pebble if self.format < PEBBLE_MAGIC_FORMAT => Magic::RocksDb,
            Engine::Pebble => Magic::Pebble,
            Engine::RocksDb => Magic::RocksDb,
        }
    }

    pub fn table_suffix(&self) -> Suffix {
        match self.engine {
            Engine::Pebble | Engine::RocksDb => Suffix::Sst,
            Engine::LevelDb => Suffix::Ldb,
        }
    }
}

fn parse_format(value: &str) -> Result<u64> {
    let format =
        value.parse().ok().filter(|format| (LEGACY_FORMAT..=NEWEST_FORMAT).contains(format));
    let version = value.trim_start_matches('0');
    format.ok_or_else(|| Error::Unsupported(format!("Pebble's format version {version}")))
}

fn sample_magics(dir: &Path, listing: &Listing) -> Result<Vec<Magic>> {
    let mut magics = Vec::new();
    for (number, table) in listing.tables.iter().rev().take(SAMPLED_TABLES) {
        let path = dir.join(table.suffix.table_name(*number));
        let Some(file) = ReadOnlyFile::open(&path)? else { continue };
        let mut magic = [0; 8];
        file.read(file.size().saturating_sub(8), &mut magic)?;
        magics.extend(Magic::parse(magic));
    }
    Ok(magics)
}

/// Only Pebble writes its number into a log, after the first seven bytes.
fn has_recyclable_log(dir: &Path, listing: &Listing) -> Result<bool> {
    let Some(number) = listing.logs.keys().next() else { return Ok(false) };
    let header = disk::read_start(&dir.join(directory::log_name(*number)), 11)?.unwrap_or_default();
    let Some([.., kind, a, b, c, d]) = header.first_chunk::<11>() else { return Ok(false) };
    Ok((5..=8).contains(kind) && u32::from_le_bytes([*a, *b, *c, *d]) == *number as u32)
}

fn read_current(dir: &Path, listing: &Listing, engine: Engine) -> Result<Option<u64>> {
    let named_in = |name: &str| -> Result<Option<u64>> {
        let bytes = disk::read_start(&dir.join(name), MAX_TEXT_FILE)?.unwrap_or_default();
        let line = str::from_utf8(&bytes).ok().and_then(|text| text.strip_suffix('\n'));
        Ok(line.and_then(directory::manifest_number))
    };
    // Once it has markers, Pebble points `CURRENT` at manifest 0 to keep older versions out.
    let is_decoy = |number: &u64| engine == Engine::Pebble && *number == 0;
    let Some(mut current) = named_in(CURRENT)?.filter(|number| !is_decoy(number)) else {
        return Ok(None);
    };
    if engine == Engine::LevelDb {
        for name in &listing.currents {
            let pending = named_in(name)?.filter(|number| listing.manifests.contains_key(number));
            current = current.max(pending.unwrap_or(0));
        }
    }
    Ok(Some(current))
}

fn check_options(dir: &Path, listing: &Listing, format: u64, damage: &DamageList) -> Result<()> {
    let Some(number) = listing.options.keys().next_back() else {
        // With neither markers nor options, geth takes the folder for LevelDB's.
        if format == LEGACY_FORMAT {
            damage.note("OPTIONS", DamageKind::BadOptions, 0, None);
        }
        return Ok(());
    };
    let name = directory::options_name(*number);
    let bytes = disk::read_start(&dir.join(&name), MAX_TEXT_FILE)?.unwrap_or_default();
    if !str::from_utf8(&bytes).is_ok_and(|text| text.lines().all(pebble_accepts_option)) {
        damage.note(&name, DamageKind::BadOptions, 0, None);
    }
    Ok(())
}

fn pebble_accepts_option(line: &str) -> bool {
    let line = line.trim();
    let is_section = line.starts_with('[') && line.ends_with(']');
    if line.is_empty() || is_section || line.starts_with([';', '#']) {
        return true;
    }
    match line.split_once('=') {
        Some(("comparer", value)) => value == COMPARER,
        Some(("merger", value)) => value == "pebble.concatenate",
        Some(("strict_wal_tail", value)) => value == "true",
        Some(("wal_dir", value)) => value.is_empty(),
        other => other.is_some(),
    }
}
