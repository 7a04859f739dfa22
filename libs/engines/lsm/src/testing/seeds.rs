//! The fuzz targets on real files, whole and damaged. It also writes those inputs under
//! `REKNIT_CORPUS`, if that is set, for `.fuzz/run` to start from.

use std::fs;
use std::path::Path;

use super::seal;
use super::targets::{ENGINES, Fixture, SEPARATOR, fuzz_log, fuzz_table, mode};
use crate::checksum::checksum;
use crate::coding::u32_at;

/// How many damaged copies of each input are tried.
const DAMAGES: usize = 24;

#[test]
fn no_table_stops_the_reader() {
    let mut inputs = Vec::new();
    for (engine, name) in ENGINES.into_iter().enumerate() {
        let fixture = Fixture::of(name);
        let tables =
            fixture.names.iter().filter(|name| name.ends_with("sst") || name.ends_with("ldb"));
        for table in tables {
            let file = fs::read(fixture.dir.join(table)).unwrap();
            let marked = mark_table(&file);
            assert_eq!(seal::table(&marked), file);
            for mode in [0, mode::NO_MANIFEST, mode::CUT] {
                inputs.push([&[mode | engine as u8], &marked[..]].concat());
            }
        }
    }
    run("lsm_table", fuzz_table, &inputs);
}

#[test]
fn no_log_or_manifest_stops_the_reader() {
    let mut inputs = Vec::new();
    for (engine, name) in ENGINES.into_iter().enumerate() {
        let fixture = Fixture::of(name);
        let files = fixture.replaced().map(|name| fs::read(fixture.dir.join(name)).unwrap());
        let [manifest, log, text] = &files;
        let parts = [mark_log(manifest), mark_log(log), text.clone(), mark_log(log)];
        assert_eq!(seal::log(&parts[0]), *manifest);
        assert_eq!(seal::log(&parts[1]), *log);
        for (mode, count) in [(0, 2), (0, 4), (mode::NO_MANIFEST, 2)] {
            inputs.push([vec![mode | engine as u8], parts[..count].join(SEPARATOR)].concat());
        }
    }
    run("lsm_log", fuzz_log, &inputs);
}

fn run(name: &str, target: fn(&[u8]), inputs: &[Vec<u8>]) {
    for (index, input) in inputs.iter().enumerate() {
        target(input);
        for at in (0..input.len()).step_by(input.len().div_ceil(DAMAGES)) {
            target(&input[..at]);
            target(&[&input[..at], &[!input[at]], &input[at + 1..]].concat());
        }
        if let Some(corpus) = std::env::var_os("REKNIT_CORPUS") {
            let folder = Path::new(&corpus).join(name);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(index.to_string()), input).unwrap();
        }
    }
}

fn mark_table(file: &[u8]) -> Vec<u8> {
    let mut marked = file.to_vec();
    let mut start = 0;
    for end in 0..file.len() {
        if end > start && u32_at(file, end) == Some(checksum(&file[start..end])) {
            start = end + seal::SOUND.len();
            marked[end..start].copy_from_slice(seal::SOUND);
        }
    }
    assert!(start > 0);
    marked
}

fn mark_log(file: &[u8]) -> Vec<u8> {
    let mut marked = file.to_vec();
    let mut start = 0;
    while let Some(length) = seal::chunk_length(&file[start..]) {
        // Pebble's mark of a closed log has no checksum.
        if u32_at(file, start) != Some(0) {
            marked[start..][..seal::SOUND.len()].copy_from_slice(seal::SOUND);
        }
        start += length;
    }
    let parts: Vec<_> = seal::split(&marked, seal::FILLING).collect();
    parts.join(seal::FILL)
}
