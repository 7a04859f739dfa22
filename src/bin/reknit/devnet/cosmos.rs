//! A Cosmos validator's database loses a sector, and is mended with no peer.

use std::fs;

use anyhow::Result;
use serde_json::Value;

use super::client_files::ClientFiles;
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
    fs::create_dir_all(stage.path("cosmos/config"))?;
    fs::write(stage.path("cosmos/config/app.toml"), "pruning = \"nothing\"\n")?;
    let files = ClientFiles::new(stage, "cosmos/data", &FILES).await?;
    stage.say(format!(
        "A stopped Cosmos validator is at height {}, with {} nodes in its trees.",
        files.sound["starts_at"], files.sound["nodes_read"]
    ));

    files.lose(TABLE, LOST_SECTOR)?;
    stage.say("Its disk loses a sector, and with it a part of the store `bank`.");

    let results = files.repair().await?;
    stage.say(format!(
        "`repair` rebuilds {} nodes, with no peer. `check` proves the same app hash as before.",
        results["repair"]["written"]["nodes"]
    ));
    Ok(results)
}
