//! The fuzz targets on their valid inputs, whole and damaged. It also writes those inputs under
//! `REKNIT_CORPUS`, if that is set, for `.fuzz/run` to start from.

use reknit::evidence::testing::samples;
use reknit::{check, devp2p, evidence, guardian, heal};

/// How many damaged copies of each input are tried.
const DAMAGES: usize = 24;

#[test]
fn no_parser_panics_on_a_cut_or_altered_input() {
    let [nodes, requests, files] = heal::testing::fuzz_seeds();
    let kinds = samples::of_each_kind().map(|subject| samples::signed(subject, 0..2));
    let batches = kinds.chunks(1).map(evidence::Item::encode_state).collect();
    let layers = (0..16).map(|layer| vec![layer, 0x10, 0xc3, 0x01, 0xc0, 0x80]).collect();
    let targets = [
        ("trie_node", heal::testing::fuzz_trie_node as fn(&[u8]), nodes),
        ("snap_body", heal::testing::fuzz_snap, requests),
        ("state_file", heal::testing::fuzz_state_file, files),
        ("geth_records", check::geth::testing::fuzz, check::geth::testing::fuzz_seeds()),
        ("rlpx", devp2p::testing::fuzz, layers),
        ("evidence_frame", evidence::testing::fuzz, batches),
        ("guardian_message", guardian::testing::fuzz, guardian::testing::fuzz_seeds()),
    ];
    for (name, target, inputs) in targets {
        assert!(!inputs.is_empty(), "{name}");
        for (index, input) in inputs.iter().enumerate() {
            target(input);
            for at in (0..input.len()).step_by(input.len().div_ceil(DAMAGES)) {
                target(&input[..at]);
                target(&[&input[..at], &[!input[at]], &input[at + 1..]].concat());
            }
            if let Some(corpus) = std::env::var_os("REKNIT_CORPUS") {
                let folder = std::path::Path::new(&corpus).join(name);
                std::fs::create_dir_all(&folder).unwrap();
                std::fs::write(folder.join(index.to_string()), input).unwrap();
            }
        }
    }
}
