//! Genesis files and dumps, clean, untidy and wrong.

use std::io::{Read, Write};
use std::sync::Arc;

use alloy_primitives::{Address, B256, U256, hex, keccak256};
use alloy_trie::TrieAccount;
use alloy_trie::root::{state_root_unhashed, storage_root_unhashed};
use reknit_heal::state::{ImportError, Imported, import};
use reknit_heal::testing::holes;
use reknit_heal::{ParityStore, current_root};
use reknit_store::DataDir;

const A: &str = "00000000000000000000000000000000000000aa";
const B: &str = "00000000000000000000000000000000000000bb";
/// Above 2^64, and not exact as a float.
const BALANCE: &str = "100000000000000000001";

struct Importer(Arc<ParityStore>, tempfile::TempDir);

impl Importer {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self(Arc::new(ParityStore::open(&DataDir::open(dir.path()).unwrap()).unwrap()), dir)
    }

    fn import(&self, file: impl Read) -> Result<Imported, ImportError> {
        import(&self.0, file, self.1.path())
    }
}

fn storage_root() -> B256 {
    storage_root_unhashed([
        (B256::with_last_byte(1), U256::from(0x0a)),
        (B256::with_last_byte(2), U256::from(0x1234)),
    ])
}

/// The root of every good file here, by alloy.
fn root() -> B256 {
    let contract =
        TrieAccount::new(1, BALANCE.parse().unwrap(), storage_root(), keccak256([0x60, 0xab]));
    state_root_unhashed([
        (A.parse::<Address>().unwrap(), contract),
        (B.parse().unwrap(), TrieAccount::default()),
    ])
}

fn genesis() -> String {
    format!(
        r#"{{"config": {{"chainId": 1}}, "nonce": "0x42", "alloc": {{
"0x{A}": {{"balance": "{BALANCE}", "nonce": "0x1", "code": "0x60ab", "storage": {{
  "0x{:064x}": "0x{:064x}", "0x02": "0x1234", "0x03": "0x00"}}}},
"0x{B}": {{"balance": "0x0"}}
}}}}"#,
        1, 0x0a
    )
}

fn with_config(settings: &str) -> String {
    genesis().replace(r#""chainId": 1"#, settings)
}

fn bare_map() -> String {
    let storage = r#"{"0x1": "0xa", "0x2": "0x1234"}"#;
    let contract = format!(
        r#"{{"balance": "{BALANCE}", "nonce": 1, "code": "0x60ab", "storage": {storage}}}"#
    );
    format!(r#"{{"0x{A}": {contract}, "0x{B}": "0x0"}}"#)
}

fn key(address: &str) -> B256 {
    keccak256(hex::decode(address).unwrap())
}

/// The contract as a dump has it, with `storage` and `name` filled in.
fn dumped(storage: &str, name: &str) -> String {
    let (root, code_hash) = (storage_root(), keccak256([0x60, 0xab]));
    format!(
        r#"{{"balance":"{BALANCE}","nonce":1,"root":"{root}","codeHash":"{code_hash}","code":"0x60ab","storage":{{{storage}}},{name}}}"#
    )
}

fn dump() -> String {
    let contract = dumped(r#""0x01":"0a","0x02":"1234""#, &format!(r#""address":"0x{A}""#));
    format!(
        r#"{{"root":"{:x}","accounts":{{"0x{A}":{contract},"pre({})":{{"balance":"0"}}}}}}"#,
        root(),
        key(B)
    )
}

fn snapshot_dump() -> String {
    let [first, second] = [1, 2].map(|slot| keccak256(B256::with_last_byte(slot)));
    let contract = dumped(
        &format!(r#""{first}":"0a","{second}":"821234""#),
        &format!(r#""key":"{}""#, key(A)),
    );
    format!(
        "{{\"root\":\"{}\"}}\n{contract}\n{{\"balance\":\"0\",\"key\":\"{}\"}}\n",
        root(),
        key(B)
    )
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_spelling_gives_the_same_state() {
    let texts = [
        genesis(),
        format!("\u{feff}{}\r\n", genesis().replace('\n', "\r\n")),
        genesis().to_uppercase(),
        genesis()
            .replace(&format!("0x{A}"), A)
            .replace("0x60ab", "60ab")
            .replace("\"0x02\": \"0x1234", "\"2\": \"1234"),
        genesis()
            .replace(&format!("\"{BALANCE}\""), BALANCE)
            .replace("\"0x1\"", "1")
            .replace("\"0x1234\"", "4660"),
        genesis().replace(BALANCE, "0x56BC75E2D63100001").replace(&format!("{:064x}", 0x0a), "a"),
        genesis().replace("\"0x0\"", r#""", "code": null, "storage": null, "privateKey": "x""#),
        genesis().replace("\"nonce\": \"0x42\"", &format!("\"stateRoot\": \"{}\"", root())),
        dump(),
        format!(r#"{{"jsonrpc":"2.0","id":1,"result":{}}}"#, dump()),
        snapshot_dump(),
        bare_map(),
        format!(
            r#"{{"accounts": {}, "blocks": [{{"stateRoot": "{}"}}], "historical_states": null}}"#,
            bare_map(),
            key(A)
        ),
        format!(
            r#"{{"{A}": ["{BALANCE}", "0x60ab", [["0x1", "0xa"], ["0x2", "0x1234"]], "0x1"], "{B}": ["0x0"]}}"#
        ),
        serde_json::json!({"cChainGenesis": genesis()}).to_string(),
        with_config(
            r#""scroll": {"useZktrie": false}, "txAllowListConfig": {"blockTimestamp": 1}"#,
        ),
    ];
    let utf16 =
        format!("\u{feff}{}", genesis()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let importer = Importer::new();
    for file in
        texts.map(String::into_bytes).into_iter().chain([utf16, gzip(snapshot_dump().as_bytes())])
    {
        let text = String::from_utf8_lossy(&file);
        let imported = importer.import(&file[..]).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(
            (imported.root, imported.accounts, imported.slots, imported.codes),
            (root(), 2, 2, 1),
            "{text}"
        );
    }
    assert_eq!(holes(&*importer.0, root()), []);
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_cause_and_changes_no_root() {
    let importer = Importer::new();
    let before = importer.import(&br#"{"alloc": {}}"#[..]).unwrap().root;
    let too_large = format!("0x1{}", "0".repeat(64));
    let cases = [
        (
            genesis().replace(&format!("0x{B}"), &A.to_uppercase()),
            format!("account 0x{A} appears twice"),
        ),
        (
            genesis().replace("\"0x03\"", "\"0x1\""),
            format!("storage slot 0x{:064x} appears twice", 1),
        ),
        (
            genesis().replace("\"nonce\": \"0x1\"", "\"Balance\": 1"),
            "\"Balance\" appears twice at line 2".into(),
        ),
        (
            genesis().replace("\"0x0\"", &format!("\"{too_large}\"")),
            "the limit is 256 bits at line 4".into(),
        ),
        (
            genesis().replace("\"0x1\"", "18446744073709551616"),
            "its nonce 18446744073709551616 is too large".into(),
        ),
        (
            genesis().replace("0x1234", &too_large),
            "storage slot \"0x02\": its value is too large".into(),
        ),
        (
            genesis().replace("\"0x0\"", "1e21"),
            "\"1e21\" is neither a whole decimal number nor hex after 0x".into(),
        ),
        (genesis().replace("\"0x0\"", "\"-1\""), "is neither a whole decimal number".into()),
        (
            genesis().replace("\"0x0\"", "\"ff\""),
            "is neither a whole decimal number nor hex after 0x".into(),
        ),
        (
            genesis().replace("\"balance\": \"0x0\"", ""),
            format!("account \"0x{B}\": it has no balance"),
        ),
        (
            genesis().replace("0x60ab", "0x60a"),
            "its code \"0x60a\" has an odd number of hex digits".into(),
        ),
        (genesis().replace(B, "bb"), "is not an address of 40 hex digits".into()),
        (genesis()[..200].into(), "the file is cut off".into()),
        (format!(r#"{{"alloc": {{}}, "stateHash": "{}"}}"#, root()), "lists no account".into()),
        (
            format!(r#"{{"root": "{}", "accounts": {}}}"#, key(A), bare_map()),
            format!("its accounts give {}", root()),
        ),
        (bare_map().replace(B, &B[1..]), "is not an address of 40 hex digits".into()),
        (bare_map().replace(A, &A[1..]), "is not an address of 40 hex digits".into()),
        (bare_map().replace(B, A), format!("account 0x{A} appears twice")),
        (
            bare_map().replace("\"nonce\"", &format!(r#""root": "{}", "nonce""#, storage_root())),
            "states no root".into(),
        ),
        (format!(r#"{{"{A}": ["0x1", "0x", [], "0x1", "0x1"]}}"#), "trailing".into()),
        (with_config(r#""scroll": {"useZktrie": true}"#), "useZktrie".into()),
        (with_config(r#""txAllowListConfig": {"blockTimestamp": 0}"#), "txAllowListConfig".into()),
        (
            genesis().replace("\"nonce\": \"0x42\"", &format!(r#""airdropHash": "{}""#, key(A))),
            "airdropHash".into(),
        ),
        (r#"{"name": "x", "engine": {"Ethash": {}}, "accounts": {}}"#.into(), "chainspec".into()),
        (format!(r#"{{"accounts": {{"0x{A}": {{"builtin": {{}}}}}}}}"#), "chainspec".into()),
        (
            dump().replace(r#","0x02":"1234""#, ""),
            "its storage does not give the root that it states".into(),
        ),
        (dump().replace(r#""code":"0x60ab","#, ""), "its code is left out".into()),
        (
            dump().replace(r#""accounts""#, r#""next":"AAE=","accounts""#),
            "the dump is partial".into(),
        ),
        (snapshot_dump().lines().take(2).collect(), "it is partial".into()),
        (snapshot_dump().lines().skip(1).collect(), "states no root".into()),
        (
            r#"{"id":1,"error":{"code":-32000,"message":"no state"}}"#.into(),
            "JSON-RPC error".into(),
        ),
        (String::new(), "neither a genesis".into()),
        ("[]".into(), "expected a genesis or a geth dump".into()),
        (r#"{"result":"#.repeat(1000), "recursion limit".into()),
    ];
    for (file, expected) in cases {
        let error = importer.import(file.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(&expected), "{error:?} lacks {expected:?}");
    }
    let zipped = gzip(genesis().as_bytes());
    assert!(
        importer.import(&zipped[..zipped.len() - 4]).unwrap_err().to_string().contains("cut off")
    );
    assert_eq!(current_root(&*importer.0).unwrap(), Some(before));
}

#[test]
fn an_endless_gzip_bomb_is_refused() {
    /// Its bytes, over and over.
    struct Endless(Vec<u8>, usize);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            let read = (&self.0[self.1..]).read(buffer)?;
            self.1 = (self.1 + read) % self.0.len();
            Ok(read)
        }
    }
    let importer = Importer::new();
    let storage = format!(r#"{{"alloc":{{"{A}":{{"storage":{{"#);
    for (start, filler, expected) in [
        ("", " ", "over 16 MiB"),
        (r#"{"extraData":""#, "0", "over 16 MiB"),
        (r#"{"config":"#, "[", "over 16 MiB"),
        (&storage, r#""1":"1","2":"2","#, "appears twice"),
        (r#"{"alloc":{"#, &format!(r#""{A}":{{"balance":1}},"#), "appears twice"),
    ] {
        let head = gzip(start.as_bytes());
        let bomb = head.chain(Endless(gzip(filler.repeat(100_000).as_bytes()), 0));
        let error = importer.import(bomb).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_stale_root_of_a_genesis_is_a_warning() {
    let stale = genesis().replace("\"nonce\": \"0x42\"", &format!("\"stateRoot\": \"{}\"", key(A)));
    let imported = Importer::new().import(stale.as_bytes()).unwrap();
    assert_eq!(imported.root, root());
    assert!(imported.warnings[0].contains(&key(A).to_string()));
}

#[test]
fn the_blocks_of_an_anvil_dump_may_be_of_any_size() {
    let blocks = vec![format!("\"{}\"", "0".repeat(1 << 20)); 17].join(",");
    let dump = format!(r#"{{"accounts": {}, "blocks": [{blocks}]}}"#, bare_map());
    assert_eq!(Importer::new().import(dump.as_bytes()).unwrap().root, root());
}

#[test]
#[ignore = "needs the shared data"]
fn other_tools_files_give_their_root_or_are_refused_by_name() {
    let folder =
        std::path::PathBuf::from(std::env::var("REKNIT_DATA").unwrap()).join("state-shapes");
    let index = std::fs::read(folder.join("index.json")).unwrap();
    let index: serde_json::Map<String, serde_json::Value> = serde_json::from_slice(&index).unwrap();
    assert!(index.len() >= 9);
    let importer = Importer::new();
    for (name, expected) in index {
        let result = importer.import(std::fs::File::open(folder.join(&name)).unwrap());
        match expected["root"].as_str() {
            Some(root) => assert_eq!(result.expect(&name).root.to_string(), root, "{name}"),
            None => {
                let message = result.unwrap_err().to_string();
                assert!(message.contains(expected["names"].as_str().unwrap()), "{message}");
            }
        }
    }
}
