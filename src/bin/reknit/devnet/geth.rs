//! A geth database loses a sector, and is mended with no peer.

use std::ffi::OsStr;
use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::stage::Stage;

const TABLE: &str = "000006.sst";
/// geth v1.17.10 wrote these: `cmd/fixture -accounts 100` of the interop tests, then `db compact`.
const FILES: [(&str, &[u8]); 5] = [
    (TABLE, include_bytes!("chaindata/000006.sst")),
    ("000008.log", include_bytes!("chaindata/000008.log")),
    ("MANIFEST-000007", include_bytes!("chaindata/MANIFEST-000007")),
    ("marker.format-version.000001.013", &[]),
    ("marker.manifest.000002.MANIFEST-000007", &[]),
];
/// The table begins with the account trie's root.
const LOST_BYTES: usize = 4096;

pub async fn play(stage: &Stage) -> Result<Value> {
    let database = stage.path("geth/chaindata");
    fs::create_dir_all(&database)?;
    for (name, contents) in FILES {
        fs::write(database.join(name), contents)?;
    }
    let run = async |words: &[&str]| {
        let words = words.iter().map(OsStr::new);
        stage.run("operator", words.chain([database.as_os_str()])).await
    };
    let sound = run(&["check"]).await?;
    stage.say(format!("A stopped geth has {} trie nodes in its files.", sound["nodes_read"]));

    let mut table = fs::read(database.join(TABLE))?;
    table[..LOST_BYTES].fill(0);
    fs::write(database.join(TABLE), table)?;
    stage.say("Its disk loses a sector, and with it the root of the state.");

    let repair = run(&["repair", "--yes"]).await?;
    let check = run(&["check"]).await?;
    let is_as_before =
        ["complete", "root", "nodes_read"].iter().all(|field| check[field] == sound[field]);
    ensure!(repair["complete"] == true && is_as_before, "it was not mended: {repair}");
    stage.say(format!(
        "`repair` replaces the file and rebuilds {} nodes, with no peer. `check` finds it whole.",
        repair["written"]["nodes"]
    ));
    Ok(json!({"repair": repair, "check": check}))
}
