//! `devnet`: each part's story, played by real processes on loopback.

mod client_files;
mod cosmos;
mod evidence;
mod geth;
mod guardian;
mod heal;
mod stage;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value, json};

use self::stage::Stage;
use crate::app::{App, Output};
use crate::signals;

/// No scene takes near this long, unless its state is huge.
const SCENE_LIMIT: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct Flags {
    /// A genesis file or geth dump to heal, in place of a generated state
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
}

pub async fn run(app: &App, flags: Flags) -> Result<Output> {
    let signal = signals::first(1)?;
    let stage = Stage::new(app.json)?;
    let began = Instant::now();
    // Dropping a scene kills its processes, and dropping the stage removes their files.
    let mut result = tokio::select! {
        result = play(&stage, &flags) => result?,
        () = signal => bail!("interrupted"),
    };
    result["seconds"] = json!(began.elapsed().as_secs_f64());
    let root = result["root"].as_str().unwrap_or_default();
    let text = format!(
        "\nDone in {:.0?}, and cleaned up. State {root} is verified complete.",
        began.elapsed()
    );
    Output::new(&result, text)
}

async fn play(stage: &Stage, flags: &Flags) -> Result<Value> {
    let geth = scene(stage, "repair", geth::play(stage)).await?;
    let cosmos = scene(stage, "cosmos", cosmos::play(stage)).await?;
    stage.title("heal");
    let heal = heal::play(stage, flags.state.as_deref()).await.context("the heal scene failed")?;
    let evidence = scene(stage, "evidence", evidence::play(stage)).await?;
    let guardian = scene(stage, "guardian", guardian::play(stage)).await?;
    Ok(json!({
        "root": heal["root"],
        "complete": true,
        "geth": geth,
        "cosmos": cosmos,
        "heal": heal,
        "evidence": evidence,
        "guardian": guardian,
    }))
}

/// Plays a scene of bounded length under a title.
async fn scene(
    stage: &Stage,
    title: &str,
    play: impl Future<Output = Result<Value>>,
) -> Result<Value> {
    stage.title(title);
    let played =
        tokio::time::timeout(SCENE_LIMIT, play).await.unwrap_or_else(|late| Err(late.into()));
    played.with_context(|| format!("the {title} scene failed"))
}
