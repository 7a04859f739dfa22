//! Has RocksDB write a patch, without letting it touch the client's files.
//!
//! It opens a *twin* in another folder: links to the tables, which it never changes, and copies of
//! the rest. The files that the twin gains and loses are those to exchange.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use alloy_primitives::keccak256;
use reknit_exchange::NewFiles;
use reknit_heal::Kind;
use reknit_heal::rocks::rocksdb::{
    BlockBasedOptions, DB, DBCompressionType, Options, WriteBatch, WriteOptions,
};
use reknit_kv::CancellationToken;

use crate::database::{CODE, MAX_OPEN_FILES, NODES};
use crate::inspect::State;
use crate::patch::Patch;

const BATCH_BYTES: usize = 4 << 20;
/// The newest that every RocksDB since 6.6 reads. The linked one may be newer than Fukuii's.
const TABLE_FORMAT: i32 = 5;
const BLOCK_BYTES: usize = 16 << 10;
const FILTER_BITS: f64 = 10.0;
/// A generous size for a value's key and wrapper, and for all the small files together.
const ENTRY_BYTES: u64 = 64;
const SMALL_FILES_BYTES: u64 = 1 << 20;

/// The SSTables with a patch's values, and the manifest and WAL that go with them.
pub struct NewTables {
    pub database: PathBuf,
    pub patch: Patch,
    pub state: State,
}

impl NewFiles for NewTables {
    fn folder(&self) -> &Path {
        &self.database
    }

    fn bytes(&self) -> u64 {
        let files = fs::read_dir(&self.database).into_iter().flatten().flatten();
        let copied = files.filter(|file| is_log_or_manifest(&file.file_name().to_string_lossy()));
        let copied_bytes: u64 =
            copied.flat_map(|file| file.metadata()).map(|file| file.len()).sum();
        let entries = self.patch.counts.nodes + self.patch.counts.codes;
        // The WALs and the manifest are copied, and then written anew.
        self.patch.bytes + entries * ENTRY_BYTES + 2 * copied_bytes + SMALL_FILES_BYTES
    }

    fn write(&self, twin: &Path, cancel: &CancellationToken) -> io::Result<BTreeSet<String>> {
        let mut originals = names(&self.database)?;
        originals.retain(|name| is_table(name) || is_log_or_manifest(name));
        for name in &originals {
            if is_table(name) {
                symlink(self.database.join(name), twin.join(name))?;
            } else {
                fs::copy(self.database.join(name), twin.join(name))?;
            }
        }
        put_all(twin, &self.patch, self.state, cancel)?;

        let mut replaced = originals.clone();
        for name in names(twin)? {
            let stays = name != "CURRENT" && originals.contains(&name);
            if stays {
                replaced.remove(&name);
            }
            if stays || !(is_table(&name) || is_log_or_manifest(&name)) {
                fs::remove_file(twin.join(name))?;
            }
        }
        Ok(replaced)
    }
}

fn put_all(twin: &Path, patch: &Patch, state: State, cancel: &CancellationToken) -> io::Result<()> {
    let options = options();
    let families = DB::list_cf(&options, twin).map_err(io::Error::other)?;
    let each = families.iter().map(|name| (name, options.clone()));
    let db = DB::open_cf_with_opts(&options, twin, each).map_err(io::Error::other)?;
    let family = |name| db.cf_handle(name).ok_or(io::ErrorKind::NotFound);
    let (nodes, code) = (family(NODES)?, family(CODE)?);

    let mut unlogged = WriteOptions::default();
    unlogged.disable_wal(true);
    let mut values = patch.values()?.peekable();
    while values.peek().is_some() {
        if cancel.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let mut batch = WriteBatch::default();
        while let Some(value) = values.next_if(|_| batch.size_in_bytes() < BATCH_BYTES) {
            let (kind, value) = value?;
            let hash = keccak256(&value);
            match kind {
                Kind::Node => batch.put_cf(&nodes, hash, state.wrapper.wrap(&value, state.number)),
                Kind::Code => batch.put_cf(&code, hash, value),
            }
        }
        db.write_opt(batch, &unlogged).map_err(io::Error::other)?;
    }
    db.flush_cf(&nodes).and_then(|()| db.flush_cf(&code)).map_err(io::Error::other)
}

/// New tables are like Fukuii's own, and no old one is moved or rewritten.
fn options() -> Options {
    let mut table_options = BlockBasedOptions::default();
    table_options.set_format_version(TABLE_FORMAT);
    table_options.set_block_size(BLOCK_BYTES);
    table_options.set_bloom_filter(FILTER_BITS, false);
    table_options.set_cache_index_and_filter_blocks(true);
    let mut options = Options::default();
    options.set_block_based_table_factory(&table_options);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_max_open_files(MAX_OPEN_FILES);
    options.set_disable_auto_compactions(true);
    options.set_level_compaction_dynamic_level_bytes(false);
    options
}

fn names(folder: &Path) -> io::Result<BTreeSet<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into());
    fs::read_dir(folder)?.map(name).collect()
}

fn is_table(name: &str) -> bool {
    name.ends_with(".sst")
}

fn is_log_or_manifest(name: &str) -> bool {
    name.ends_with(".log") || name.starts_with("MANIFEST-") || name == "CURRENT"
}
