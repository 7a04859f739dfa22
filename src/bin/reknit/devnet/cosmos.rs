//! A Cosmos validator's database loses a sector, and is mended with no peer.

use std::ffi::OsStr;
use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::stage::Stage;

macro_rules! stored {
    ($($name:literal,)*) => {
        [$(($name, include_bytes!(concat!("cosmos-data/", $name)) as &[u8])),*]
    };
}

/// The interop tests' node wrote these: `init -small`, `run -until 12`, and twice
/// `run -compact -until 14`.
const FILES: [(&str, &[u8]); 15] = stored![
    "application.db/000007.ldb",
    "application.db/000010.log",
    "application.db/000011.ldb",
    "application.db/CURRENT",
    "application.db/MANIFEST-000009",
    "blockstore.db/000002.ldb",
    "blockstore.db/000005.ldb",
    "blockstore.db/000006.log",
    "blockstore.db/CURRENT",
    "blockstore.db/MANIFEST-000007",
    "state.db/000002.ldb",
    "state.db/000005.ldb",
    "state.db/000006.log",
    "state.db/CURRENT",
    "state.db/MANIFEST-000007",
];
const TABLE: &str = "application.db/000011.ldb";
/// These bytes hold nodes of the store `bank`.
const LOST_SECTOR: std::ops::Range<usize> = 12_288..12_800;

pub async fn play(stage: &Stage) -> Result<Value> {
    let data = stage.path("cosmos/data");
    for (name, contents) in FILES {
        let path = data.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&data))?;
        fs::write(path, contents)?;
    }
    fs::create_dir(stage.path("cosmos/config"))?;
    fs::write(stage.path("cosmos/config/app.toml"), "pruning = \"nothing\"\n")?;
    let run = async |words: &[&str]| {
        let words = words.iter().map(OsStr::new);
        stage.run("operator", words.chain([data.as_os_str()])).await
    };
    let sound = run(&["check"]).await?;
    stage.say(format!(
        "A stopped Cosmos validator is at height {}, with {} nodes in its trees.",
        sound["starts_at"], sound["nodes_read"]
    ));

    let mut table = fs::read(data.join(TABLE))?;
    table[LOST_SECTOR].fill(0);
    fs::write(data.join(TABLE), table)?;
    stage.say("Its disk loses a sector, and with it a part of the store `bank`.");

    let repair = run(&["repair", "--yes"]).await?;
    let check = run(&["check"]).await?;
    let is_as_before =
        ["complete", "root", "nodes_read"].iter().all(|field| check[field] == sound[field]);
    ensure!(repair["complete"] == true && is_as_before, "it was not mended: {repair}");
    stage.say(format!(
        "`repair` rebuilds {} nodes, with no peer. `check` proves the same app hash as before.",
        repair["written"]["nodes"]
    ));
    Ok(json!({"repair": repair, "check": check}))
}
