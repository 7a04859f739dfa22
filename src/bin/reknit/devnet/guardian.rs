//! The guardian scene: five guardians generate a key, sign with two cut off, and freeze it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use reknit::guardian::{PassStatus, SeatState, Status};
use serde_json::{Value, json};

use super::stage::{Peer, Stage};

const COORDINATOR: &str = "coordinator";
const GUARDIANS: [&str; 5] = ["A", "B", "C", "D", "E"];
const TIMING: [&str; 5] = [
    "--turn-limit=2s",
    "--grace-window=1s",
    "--short-window=600ms",
    "--probe-interval=200ms",
    "--pause=500ms",
];
const FLOOR: &str = "--floor=600ms";
const APPROVE_ALL: &str = "[guardian]\nprogram = [\"true\"]\n";

pub async fn play(stage: &Stage) -> Result<Value> {
    let guardian =
        async |node: &str, words: &[&str]| stage.run(node, [&["guardian"], words].concat()).await;
    let keys = found_roster(stage).await?;
    stage.say("Guardians A to E sign a roster: turn limit 2s, grace window 1s, threshold 3.");

    let coordinator = stage.serve(COORDINATOR, &[]).await?;
    let config = stage.path("guardian.toml");
    std::fs::write(&config, APPROVE_ALL)?;
    let config = config.to_string_lossy();
    let dial = ["--guardian-peer", &coordinator.address, "--config", &config].map(OsStr::new);
    let mut nodes = try_join_all(GUARDIANS.map(|node| stage.serve(node, &dial))).await?;
    let done = |pass: &PassStatus| -> BTreeSet<&str> {
        let done: Vec<_> = pass.with(SeatState::Done).map(String::from).collect();
        GUARDIANS
            .into_iter()
            .zip(&keys)
            .filter(|(_, key)| done.contains(key))
            .map(|(name, _)| name)
            .collect()
    };
    let whole = pass_where(&coordinator, |pass| done(pass).len() == 5).await?;
    stage.say(format!("Pass {}: all five take their turns.", whole.id));

    let generated = guardian(COORDINATOR, &["keygen"]).await?;
    let public_key = generated["public_key"].as_str().context("no key was generated")?;
    stage.say(format!("They generate an Ed25519 key, {public_key:.10}, that none of them knows."));
    let request = async |text: &str| {
        let receipts = stage.path(&format!("{text}.json")).to_string_lossy().into_owned();
        guardian(COORDINATOR, &["request", text, "--out", &receipts]).await
    };

    for node in &mut nodes[..2] {
        node.process.kill().await?;
    }
    let missed =
        |pass: &PassStatus| pass.with(SeatState::Skipped).count() == 2 && done(pass).len() == 3;
    let cut = pass_where(&coordinator, missed).await?;
    stage.say(format!(
        "A and B are cut off. Pass {} skips them after {:.1?} of stall; C, D and E take their turns.",
        cut.id, cut.stall
    ));
    stage.say(
        "Stall stays under 3s however many are cut off; turns that lapse are outside that bound.",
    );

    let signed = request("pay 5 to carol").await?;
    let signature = signed["signature"].as_str().context("the request was not signed")?;
    stage.say(format!("C, D and E sign \"pay 5 to carol\": {signature:.10}…, which verifies."));

    nodes[0] = stage.serve("A", &dial).await?;
    let back = pass_where(&coordinator, |pass| done(pass).contains("A")).await?;
    stage.say(format!("A returns and takes its turn in pass {}. B keeps its seat.", back.id));

    let proposal = stage.path("shorter.json").to_string_lossy().into_owned();
    guardian("E", &["propose", "--grace-window=600ms", "--out", &proposal]).await?;
    for node in ["A", "C", "D"] {
        guardian(node, &["freeze", "--peer", &coordinator.address]).await?;
    }
    let check = guardian(COORDINATOR, &["check"]).await?;
    ensure!(check["frozen"] == true, "the key did not freeze: {check}");
    stage.say(
        "E proposes a shorter grace window. A, C and D vote to freeze, and the key is frozen.",
    );

    let refused = request("pay 500 to mallory").await?;
    let unsigned = refused["unsigned"].as_str().context("a frozen key has signed")?;
    stage.say(format!("\"pay 500 to mallory\" is not signed: {unsigned}."));

    let refusal =
        guardian("D", &["sign", &proposal]).await.err().context("D signed it")?.to_string();
    ensure!(refusal.contains("shortens while frozen"), "{refusal}");
    stage.say(format!("D is asked to sign the proposal, and says: {refusal}"));
    for node in nodes.iter_mut().chain([&mut { coordinator }]) {
        node.process.kill().await.ok();
    }
    Ok(json!({
        "guardians": 5, "skipped": 2, "returned": 1, "stall_ms": cut.stall.as_millis() as u64,
        "frozen": true, "refusal": refusal,
        "public_key": public_key, "signature": signature, "unsigned": unsigned,
    }))
}

/// Returns the guardians' public keys.
async fn found_roster(stage: &Stage) -> Result<Vec<String>> {
    let key = async |node| {
        let made = stage.run(node, ["guardian", "key"]).await?;
        made["key"].as_str().map(String::from).context("no key")
    };
    let coordinator = key(COORDINATOR).await?;
    let keys = try_join_all(GUARDIANS.map(key)).await?;
    let file = stage.path("roster.json").to_string_lossy().into_owned();
    let seats = keys.iter().flat_map(|key| ["--guardian", key]);
    let create = ["guardian", "create", "--out", &file, "--coordinator", &coordinator];
    stage.run(COORDINATOR, create.into_iter().chain(seats).chain(TIMING)).await?;
    for node in GUARDIANS {
        stage.run(node, ["guardian", "sign", &file, FLOOR]).await?;
    }
    let everyone = GUARDIANS.into_iter().chain([COORDINATOR]);
    try_join_all(everyone.map(|node| stage.run(node, ["guardian", "join", &file, FLOOR]))).await?;
    Ok(keys)
}

/// The first pass that is seen to end so.
async fn pass_where(
    coordinator: &Peer,
    wanted: impl Fn(&PassStatus) -> bool,
) -> Result<PassStatus> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    loop {
        let reply = client.get(format!("http://{}/status", coordinator.http)).send().await?;
        let status: Option<Status> = reply.json::<reknit::Status>().await?.guardian;
        if let Some(pass) =
            status.and_then(|status| status.pass).filter(|p| !p.running && wanted(p))
        {
            return Ok(pass);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
