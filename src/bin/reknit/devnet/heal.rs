//! The heal scene: damage a state, kill its heal midway, and finish it.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::stage::Stage;

const NODE: &str = "validator";
const GENERATE: [&str; 6] = ["dev", "generate", "--accounts", "20000", "--seed", "1"];
const MAX_DAMAGE: u64 = 2000;

pub async fn play(stage: &Stage, state: Option<&Path>) -> Result<Value> {
    let fill = async |node| match state {
        Some(file) => {
            stage.run(node, [OsStr::new("state"), OsStr::new("import"), file.as_os_str()]).await
        }
        None => stage.run(node, GENERATE).await,
    };
    futures::try_join!(fill(NODE), fill("whole-peer"), fill("patchy-peer"))?;
    let pristine = stage.run(NODE, ["state", "verify"]).await?;
    let root = pristine["root"].as_str().context("no root")?;
    let nodes = pristine["nodes_read"].as_u64().unwrap_or(0);
    ensure!(nodes >= 4, "this state has {nodes} trie nodes, too few to damage");
    stage.say(format!("A validator and two peers hold state {root} ({nodes} nodes)."));

    // One seed picks the same nodes, so the patchy peer lacks some that the validator needs.
    // That holds the first heal in the middle, however fast the machine is.
    let damaged = (nodes / 8).clamp(2, MAX_DAMAGE);
    let dropped = damaged - damaged / 4;
    let corrupted = damaged / 4;
    let damage = |node, drop: u64, corrupt: u64| {
        stage.run(
            node,
            [
                "dev".into(),
                "damage".into(),
                format!("--drop={drop}"),
                format!("--corrupt={corrupt}"),
            ],
        )
    };
    futures::try_join!(
        damage(NODE, dropped, corrupted),
        damage("patchy-peer", damaged.div_ceil(20), 0)
    )?;
    stage.say(format!(
        "The validator's disk silently loses {dropped} nodes and garbles {corrupted}."
    ));

    let (whole, patchy) =
        futures::try_join!(stage.serve("whole-peer", &[]), stage.serve("patchy-peer", &[]))?;
    let config = stage.path("heal.toml");
    std::fs::write(&config, "[heal]\npulse_interval = \"300ms\"\n")?;
    let heal = ["heal", "--rescan", "--root", root, "--peer", &patchy.address].map(OsStr::new);
    let mut first =
        stage.spawn(NODE, heal.iter().chain(&[OsStr::new("--config"), config.as_os_str()]))?;
    first.log_line("a peer yields nothing").await?;
    let pulse = first.log_line("[HEAL-PULSE]").await?;
    first.kill().await?;
    stage.say("It heals from a peer that has holes of its own:");
    stage.say(format!("  {}", &pulse[pulse.find("[HEAL-PULSE]").unwrap_or(0)..]));
    stage.say("kill -9.");

    let healed =
        stage.run(NODE, heal.iter().chain(&["--peer", &whole.address].map(OsStr::new))).await?;
    ensure!(healed["complete"] == true, "the second heal did not finish: {healed}");
    stage.say(format!(
        "Restarted with both peers, it {}, reads {} nodes and fetches the last {}.",
        if healed["resumed"] == true { "resumes" } else { "starts afresh" },
        healed["nodes_read"],
        healed["nodes_healed"],
    ));
    let verified = stage.run(NODE, ["state", "verify", "--root", root]).await?;
    ensure!(verified["complete"] == true, "the healed state has holes: {verified}");
    stage.say(format!(
        "A fresh walk checks all {} nodes: the state is whole.",
        verified["nodes_read"]
    ));
    Ok(
        json!({"root": root, "dropped": dropped, "corrupted": corrupted, "restart": healed, "verify": verified}),
    )
}
