//! The least that checking a freezer can cost: reading, decompressing and hashing each item once.

use std::fs::{self, File};
use std::hint::black_box;
use std::num::NonZero;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;

use alloy_primitives::keccak256;
use anyhow::Result;
use serde_json::{Value, json};

/// On every core. It builds no trie and no Bloom filter, so it proves nothing.
pub fn bare(folder: &Path, head: usize) -> Result<Value> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let share = |core: usize| -> Result<usize> {
        let numbers = (head + 1) * core / cores..(head + 1) * (core + 1) / cores;
        let tables = ["headers", "bodies", "receipts"];
        tables.iter().map(|table| hash_items(folder, table, numbers.clone())).sum()
    };
    let items: Result<usize> = thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).sum()
    });
    Ok(json!({"items": items?}))
}

fn hash_items(folder: &Path, table: &str, numbers: std::ops::Range<usize>) -> Result<usize> {
    let index = fs::read(folder.join(format!("{table}.cidx")))?;
    let entry = |position: usize| {
        let [a, b, c, d, e, f] = index.as_chunks().0[position];
        (u16::from_be_bytes([a, b]), u32::from_be_bytes([c, d, e, f]))
    };
    let open = |file: u16| File::open(folder.join(format!("{table}.{file:04}.cdat")));
    let mut data = open(entry(numbers.start).0)?;
    let (mut stored, mut item) = (Vec::new(), Vec::new());
    for number in numbers.clone() {
        let ((previous_file, mut start), (file, end)) = (entry(number), entry(number + 1));
        if file != previous_file {
            (data, start) = (open(file)?, 0);
        }
        stored.resize((end - start) as usize, 0);
        data.read_exact_at(&mut stored, start.into())?;
        item.resize(snap::raw::decompress_len(&stored)?, 0);
        snap::raw::Decoder::new().decompress(&stored, &mut item)?;
        black_box(keccak256(&item));
    }
    Ok(numbers.len())
}
