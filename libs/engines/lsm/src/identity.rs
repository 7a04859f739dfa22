//! Which engine wrote a folder, in which format, and which manifest is current.

use std::path::{Path, PathBuf};

use reknit_disk::Disk;

use crate::damage::{DamageKind, DamageList};
use crate::directory::{self, CURRENT, FORMAT_MARKER, Listing, MANIFEST_MARKER, Suffix};
use crate::engine::Engine;
use crate::error::{At, Error, Result};
use crate::key::COMPARER;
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

#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub engine: Engine,
    /// Pebble's format version. LevelDB counts as the legacy one.
    pub format: u64,
    /// The manifest that `CURRENT` or the marker names. It may not exist.
    pub manifest: Option<u64>,
}

impl Identity {
    pub fn read(disk: &Disk, dir: &Path, listing: &Listing, damage: &DamageList) -> Result<Self> {
        let magics = sample_magics(disk, dir, listing)?;
        let has_markers =
            !listing.manifest_markers.is_empty() || !listing.format_markers.is_empty();
        let has_pebble_tables = magics.iter().any(|magic| *magic != Magic::LevelDb);
        let is_pebble = has_markers
            || !listing.options.is_empty()
            || has_pebble_tables
            || has_recyclable_log(disk, listing)?;
        let engine = if is_pebble { Engine::Pebble } else { Engine::LevelDb };

        let current = read_current(disk, dir, listing, engine)?;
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
            check_options(disk, dir, listing, format, damage)?;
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

fn sample_magics(disk: &Disk, dir: &Path, listing: &Listing) -> Result<Vec<Magic>> {
    let mut magics = Vec::new();
    for (number, table) in listing.tables.iter().rev().take(SAMPLED_TABLES) {
        let path = dir.join(table.suffix.table_name(*number));
        let Some(file) = disk.open(&path).at(&path)? else { continue };
        let mut magic = [0; 8];
        file.read(file.size().saturating_sub(8), &mut magic).at(&path)?;
        magics.extend(Magic::parse(magic));
    }
    Ok(magics)
}

/// Only Pebble writes its number into a log, after the first seven bytes.
fn has_recyclable_log(disk: &Disk, listing: &Listing) -> Result<bool> {
    let Some(number) = listing.logs.keys().next() else { return Ok(false) };
    let header = read_start(disk, &listing.log_path(*number), 11)?;
    let Some([.., kind, a, b, c, d]) = header.first_chunk::<11>() else { return Ok(false) };
    Ok((5..=8).contains(kind) && u32::from_le_bytes([*a, *b, *c, *d]) == *number as u32)
}

fn read_current(disk: &Disk, dir: &Path, listing: &Listing, engine: Engine) -> Result<Option<u64>> {
    let named_in = |name: &str| -> Result<Option<u64>> {
        let bytes = read_start(disk, &dir.join(name), MAX_TEXT_FILE)?;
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

fn check_options(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
    format: u64,
    damage: &DamageList,
) -> Result<()> {
    let Some(number) = listing.options.keys().next_back() else {
        // With neither markers nor options, geth takes the folder for LevelDB's.
        if format == LEGACY_FORMAT {
            damage.note("OPTIONS", DamageKind::BadOptions, 0, None);
        }
        return Ok(());
    };
    let name = directory::options_name(*number);
    let bytes = read_start(disk, &dir.join(&name), MAX_TEXT_FILE)?;
    if !str::from_utf8(&bytes).is_ok_and(|text| text.lines().all(pebble_accepts_option)) {
        damage.note(&name, DamageKind::BadOptions, 0, None);
    }
    Ok(())
}

/// The folder that Pebble's newest options name for its logs, if that is not the database's.
pub(crate) fn find_log_folder(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
) -> Result<Option<PathBuf>> {
    let Some(number) = listing.options.keys().next_back() else { return Ok(None) };
    let bytes = read_start(disk, &dir.join(directory::options_name(*number)), MAX_TEXT_FILE)?;
    let Ok(text) = str::from_utf8(&bytes) else { return Ok(None) };
    let named = text.lines().find_map(|line| line.trim().strip_prefix("wal_dir="));
    let Some(named) = named.filter(|named| !named.is_empty()) else { return Ok(None) };
    // Pebble v2 has this placeholder for the database's folder.
    let folder = match named.strip_prefix("{store_path}") {
        Some(inside) => dir.join(inside.trim_start_matches('/')),
        None => dir.join(named),
    };
    if !folder.is_dir() {
        return Err(Error::NoLogFolder(named.into()));
    }
    let is_own = folder.canonicalize().at(&folder)? == dir.canonicalize().at(dir)?;
    Ok(if is_own { None } else { Some(folder) })
}

/// Empty if the file is absent.
fn read_start(disk: &Disk, path: &Path, limit: u64) -> Result<Vec<u8>> {
    Ok(disk.read_start(path, limit).at(path)?.unwrap_or_default())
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
        other => other.is_some(),
    }
}
