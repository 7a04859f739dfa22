//! Writes databases in Fukuii's layout, for tests and benchmarks.
#![allow(missing_docs)]

use std::path::Path;

use alloy_primitives::{B256, hex};
use reknit_heal::rocks::rocksdb::{
    BlockBasedOptions, DB, DBCompressionType, Options, WaitForCompactOptions, WriteOptions,
};
use reknit_heal::{Item, Kind};

use crate::database::{APP_STATE, CODE, HEADERS, HEIGHTS, NODES};
use crate::pickle;
pub use crate::wrapper::Wrapper;

pub struct Fukuii {
    pub db: DB,
    wrapper: Wrapper,
    pub writes: WriteOptions,
}

impl Fukuii {
    /// Opens or creates the database of a data directory, with Fukuii's own options.
    pub fn open(datadir: &Path, wrapper: Wrapper) -> Self {
        let mut table_options = BlockBasedOptions::default();
        table_options.set_block_size(16 << 10);
        table_options.set_bloom_filter(10.0, false);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.set_block_based_table_factory(&table_options);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_bottommost_compression_type(DBCompressionType::Zstd);
        let families = [NODES, CODE, APP_STATE, HEADERS, HEIGHTS, "b", "g", "q", "t"];
        let families = families.map(|name| (name, options.clone()));
        let db = DB::open_cf_with_opts(&options, datadir.join("rocksdb"), families).unwrap();
        Self { db, wrapper, writes: WriteOptions::default() }
    }

    /// None deletes.
    pub fn set(&self, family: &str, key: &[u8], value: Option<&[u8]>) {
        let family = self.db.cf_handle(family).unwrap();
        match value {
            Some(value) => self.db.put_cf_opt(&family, key, value, &self.writes).unwrap(),
            None => self.db.delete_cf_opt(&family, key, &self.writes).unwrap(),
        }
    }

    pub fn put(&self, item: &Item, value: Option<&[u8]>) {
        let wrapped = value.map(|node| self.wrapper.wrap(node, 1));
        match item.kind {
            Kind::Node => self.set(NODES, item.hash.as_slice(), wrapped.as_deref()),
            Kind::Code => self.set(CODE, item.hash.as_slice(), value),
        }
    }

    /// One plain get.
    pub fn get(&self, item: &Item) -> Option<Vec<u8>> {
        let get = |family| self.db.get_cf(&self.db.cf_handle(family).unwrap(), item.hash).unwrap();
        match item.kind {
            Kind::Node => self.wrapper.node(&get(NODES)?).map(Vec::from),
            Kind::Code => get(CODE),
        }
    }

    pub fn note(&self, key: &str, value: &str) {
        self.set(APP_STATE, key.as_bytes(), Some(value.as_bytes()));
    }

    /// Adds a block, and makes it the best.
    pub fn add_block(&self, number: u64, root: B256) {
        let height = pickle::big_int(number);
        let mut header = vec![pickle::OBJECT];
        let zeros = [0; 256];
        let (hash, miner) = (&zeros[..32], &zeros[..20]);
        for field in [hash, hash, miner, root.as_slice(), hash, hash, &zeros, &[1], &height] {
            pickle::put_bytes(&mut header, field);
        }
        let hash = alloy_primitives::keccak256(&header);
        self.set(HEADERS, hash.as_slice(), Some(&header));
        self.set(HEIGHTS, &height, Some(hash.as_slice()));
        self.note("BestBlockNumber", &number.to_string());
        self.note("BestBlockHash", &hex::encode(hash));
    }

    /// Moves all from the log to tables, and lets the compactions that this brings end.
    pub fn flush(&self) {
        for family in [NODES, CODE, APP_STATE, HEADERS, HEIGHTS, "b"] {
            self.db.flush_cf(&self.db.cf_handle(family).unwrap()).unwrap();
        }
        self.db.wait_for_compact(&WaitForCompactOptions::default()).unwrap();
    }
}
