//! Which engine wrote a folder, in which format, and which manifest is current.

use std::path::{Path, PathBuf};

use reknit_disk::Disk;

use crate::compression::Compression;
use crate::damage::{DamageKind, DamageList};
use crate::directory::{self, CURRENT, FORMAT_MARKER, Listing, MANIFEST_MARKER, Suffix};
use crate::engine::Engine;
use crate::error::{At, Error, Result};
use crate::key::COMPARER;
use crate::rocks_options::RocksOptions;
use crate::table::block_checksum::BlockChecksum;
use crate::table::footer::{Footer, Format, MAX_FOOTER_LENGTH, Magic, OLDEST_ROCKSDB_VERSION};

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
/// Every RocksDB that reads a later format of tables reads this one too, and it needs no context.
const NEWEST_WRITTEN_VERSION: u32 = 5;

/// Whether a folder for which [`crate::is_database`] holds is RocksDB's, whose files have like names.
pub fn is_rocksdb(dir: &Path) -> bool {
    let disk = &Disk::default();
    let judge = || {
        // The tables decide only where there is no file of options.
        let listing = &match Listing::read_without_tables(dir) {
            Ok(listing) if !listing.options.is_empty() => listing,
            _ => Listing::read(dir)?,
        };
        has_rocksdbs_files(disk, dir, listing, &RocksOptions::read(disk, dir, listing)?)
    };
    judge().unwrap_or(false)
}

fn has_rocksdbs_files(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
    options: &RocksOptions,
) -> Result<bool> {
    if options.has_version || !listing.blob_files.is_empty() || dir.join("IDENTITY").is_file() {
        return Ok(true);
    }
    // One flipped bit makes version 3 of Pebble's legacy version 2.
    let is_its_own = |format: &Format| format.magic == Magic::RocksDb && format.version > 3;
    Ok(listing.options.is_empty() && sample_formats(disk, dir, listing)?.iter().any(is_its_own))
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Identity {
    pub engine: Engine,
    /// Pebble's format version. LevelDB counts as the legacy one.
    pub format: u64,
    /// The manifest that `CURRENT` or the marker names. It may not exist.
    pub manifest: Option<u64>,
    /// How new tables are written.
    pub table_format: Format,
    pub compression: Compression,
}

impl Identity {
    /// `options` are empty unless they are RocksDB's. It lists the logs anew if they lie elsewhere.
    pub fn read(
        disk: &Disk,
        dir: &Path,
        listing: &mut Listing,
        options: &RocksOptions,
        damage: &DamageList,
    ) -> Result<Self> {
        let is_rocksdb = has_rocksdbs_files(disk, dir, listing, options)?;
        // Older versions of RocksDB always name a folder, which is the original's in a copy.
        if (!is_rocksdb || listing.logs.is_empty())
            && let Some(folder) = find_log_folder(disk, dir, listing, is_rocksdb)?
        {
            listing.list_logs_in(folder)?;
        }
        if is_rocksdb {
            Self::of_rocksdb(disk, dir, listing, options, damage)
        } else {
            Self::of_pebble_or_leveldb(disk, dir, listing, damage)
        }
    }

    fn of_rocksdb(
        disk: &Disk,
        dir: &Path,
        listing: &Listing,
        options: &RocksOptions,
        damage: &DamageList,
    ) -> Result<Self> {
        let engine = Engine::RocksDb;
        let manifest = read_current(disk, dir, listing, engine)?;
        if manifest.is_none() {
            damage.note(CURRENT, DamageKind::LostCurrent, 0, None);
        }
        let newest = sample_formats(disk, dir, listing)?.first().copied();
        let version = newest.map(|format| format.version).or(options.table_version);
        let algorithm = newest.map(|format| format.checksum.algorithm).or(options.algorithm);
        let table_format = Format {
            magic: Magic::RocksDb,
            version: version.unwrap_or(0).clamp(OLDEST_ROCKSDB_VERSION, NEWEST_WRITTEN_VERSION),
            checksum: BlockChecksum::plain(algorithm.unwrap_or_default()),
        };
        let compression = options.compression;
        Ok(Self { engine, format: LEGACY_FORMAT, manifest, table_format, compression })
    }

    fn of_pebble_or_leveldb(
        disk: &Disk,
        dir: &Path,
        listing: &Listing,
        damage: &DamageList,
    ) -> Result<Self> {
        let magics = sample_tails(disk, dir, listing, |tail, _| Magic::parse(*tail.last_chunk()?))?;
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
        let (magic, version) = match engine {
            Engine::LevelDb => (Magic::LevelDb, 0),
            _ if format < PEBBLE_MAGIC_FORMAT => (Magic::RocksDb, 2),
            _ => (Magic::Pebble, 1),
        };
        let table_format = Format { magic, version, checksum: BlockChecksum::default() };
        Ok(Self { engine, format, manifest, table_format, compression: Compression::Snappy })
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

/// What `parse` makes of the end and the size of each of the newest tables, the newest first.
fn sample_tails<T>(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
    parse: impl Fn(&[u8], u64) -> Option<T>,
) -> Result<Vec<T>> {
    let mut parsed = Vec::new();
    for (number, table) in listing.tables.iter().rev().take(SAMPLED_TABLES) {
        let path = dir.join(table.suffix.table_name(*number));
        let Some(file) = disk.open(&path).at(&path)? else { continue };
        let mut tail = vec![0; file.size().min(MAX_FOOTER_LENGTH as u64) as usize];
        file.read(file.size() - tail.len() as u64, &mut tail).at(&path)?;
        parsed.extend(parse(&tail, file.size()));
    }
    Ok(parsed)
}

/// As RocksDB would read them.
fn sample_formats(disk: &Disk, dir: &Path, listing: &Listing) -> Result<Vec<Format>> {
    let parse = |tail: &[u8], size| Some(Footer::parse(Engine::RocksDb, tail, size).ok()?.format);
    sample_tails(disk, dir, listing, parse)
}

/// Unlike LevelDB, Pebble writes its number into a log, after the first seven bytes.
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

/// The folder that the newest options name for the logs, if that is not the database's.
fn find_log_folder(
    disk: &Disk,
    dir: &Path,
    listing: &Listing,
    is_rocksdb: bool,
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
    // A folder of the database's own name is where the database once was.
    if is_rocksdb && folder.file_name() == dir.file_name() && !folder.is_dir() {
        return Ok(None);
    }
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
