//! Walks with no actors, no checkpoint and no bound on memory.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use alloy_primitives::keccak256;
use alloy_primitives::map::B256Set;
use anyhow::Result;
use reknit::heal::testing::for_each_child;
use reknit::heal::{B256, Item, Kind, NodeStore, ParityStore};
use serde_json::{Value, json};

fn read(store: &ParityStore, item: &Item) -> Vec<u8> {
    store.read(item).expect("the store reads").expect("the state is whole")
}

/// Level by level with a thread on every core: get, keccak and decode.
pub fn bare(store: &ParityStore, root: B256) -> Value {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let (mut level, mut shared, mut nodes) = (vec![vec![Item::root(root)]], B256Set::default(), 0);
    while !level.is_empty() {
        nodes += level.iter().flatten().filter(|item| item.kind == Kind::Node).count();
        let read_share = |thread: usize| {
            let mut next = Vec::new();
            for part in &level {
                let share =
                    part.chunks(part.len().div_ceil(threads)).nth(thread).unwrap_or_default();
                for item in share {
                    let value = read(store, item);
                    assert_eq!(keccak256(&value), item.hash);
                    for_each_child(item, &value, |child| next.push(child));
                }
            }
            next
        };
        level = std::thread::scope(|scope| {
            let readers: Vec<_> =
                (0..threads).map(|thread| scope.spawn(move || read_share(thread))).collect();
            readers.into_iter().map(|reader| reader.join().expect("no reader panics")).collect()
        });
        for part in &mut level {
            part.retain(|item| {
                item.owner.is_none() || !item.path.is_empty() || shared.insert(item.hash)
            });
        }
        level.retain(|part| !part.is_empty());
    }
    json!({"nodes": nodes})
}

/// Depth first on one thread, with every hash in a set, and no keccak.
fn depth_first(store: &ParityStore, root: B256, mut visit: impl FnMut(&Item, &[u8])) -> Value {
    let (mut stack, mut visited, mut nodes) = (vec![Item::root(root)], B256Set::default(), 0);
    while let Some(item) = stack.pop() {
        let value = read(store, &item);
        for_each_child(&item, &value, |child| {
            stack.extend(visited.insert(child.hash).then_some(child))
        });
        nodes += u64::from(item.kind == Kind::Node);
        visit(&item, &value);
    }
    json!({"nodes": nodes})
}

pub fn serial(store: &ParityStore, root: B256) -> Value {
    depth_first(store, root, |_, _| {})
}

/// Writes the state for `geth db import`, with the hash scheme's keys.
pub fn dump(store: &ParityStore, root: B256, path: &Path) -> Result<Value> {
    #[derive(alloy_rlp::RlpEncodable)]
    struct Header(&'static str, u64, &'static str, u64);

    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(&alloy_rlp::encode(Header("gethdbdump", 0, "state", 0)))?;
    let result = depth_first(store, root, |item, value| {
        let key =
            [if item.kind == Kind::Code { &b"c"[..] } else { b"" }, item.hash.as_slice()].concat();
        let entry = [&[][..], &key, value].map(alloy_rlp::encode).concat();
        file.write_all(&entry).expect("the dump is written");
    });
    file.flush()?;
    Ok(result)
}
