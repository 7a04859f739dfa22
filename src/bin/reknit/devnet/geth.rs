//! A geth database loses a sector, and is mended with no peer.

use anyhow::Result;
use serde_json::Value;

use super::client_files::ClientFiles;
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
const LOST_SECTOR: std::ops::Range<usize> = 0..4096;

pub async fn play(stage: &Stage) -> Result<Value> {
    let files = ClientFiles::new(stage, "geth/chaindata", &FILES).await?;
    stage.say(format!("A stopped geth has {} trie nodes in its files.", files.sound["nodes_read"]));

    files.lose(TABLE, LOST_SECTOR)?;
    stage.say("Its disk loses a sector, and with it the root of the state.");

    let results = files.repair().await?;
    stage.say(format!(
        "`repair` replaces the file and rebuilds {} nodes, with no peer. `check` finds it whole.",
        results["repair"]["written"]["nodes"]
    ));
    Ok(results)
}
