//! `guardian import`: moves an existing CometBFT validator's key and mark to the guardians.

use std::cell::RefCell;

use anyhow::{Result, bail, ensure};
use reknit::guardian::{Error, FileSigner, PublicKey, Rule};
use serde_json::json;

use super::command::Import;
use super::command_result::CommandResult;
use super::context::Context;
use super::online::Group;
use super::{key_forms, keygen, validator, words};

pub async fn run(context: &Context<'_>, asked: &Import) -> Result<CommandResult> {
    let original = FileSigner::load(asked.validator, &asked.key_file, &asked.state_file)?;
    let (imported, place) = (original.key(), original.place());
    let key = context.key()?;
    let group = Group::new(context, &asked.wait.peers).await?;
    let coordinator = keygen::coordinator(&group, &key).await?;
    let roster = group.store.roster()?;
    match roster.threshold_key() {
        Some(held) if held == imported => bail!(
            "the guardians hold this key already, and keep their own marks. If the original has signed \
             since it was imported, run `reknit guardian set-mark {}` on every guardian",
            place.height()
        ),
        Some(_) => return Err(Error::from(Rule::HasKey).into()),
        None => keygen::check_seats(roster.head(), &asked.spare, true)?,
    }

    tracing::info!("waiting up to {} for every guardian", words::time(asked.wait.timeout));
    let missing = RefCell::new(roster.head().guardians.clone());
    let note = |waiting_for| drop(missing.replace(waiting_for));
    let import = coordinator.import_validator_key(&group.store, &key, original, note);
    let ended = tokio::time::timeout(asked.wait.timeout, import).await;
    // Once the guardians' proof is stored the key is theirs, whatever failed afterwards.
    let roster = group.store.roster()?;
    if roster.threshold_key() != Some(imported) {
        ensure!(ended.ok().transpose()?.is_none(), Error::from(Rule::HasKey));
        return Ok(unfinished(&missing.borrow()));
    }
    let spread =
        async || coordinator.generate_validator_key(roster.group(), &key, asked.validator).await;
    let is_in_place =
        matches!(keygen::await_ceremony(&group, coordinator, &asked.wait, spread).await, Ok(Ok(_)));

    let mut lines = vec![format!("The guardians now hold the validator's key, {imported}.")];
    lines.extend(validator::purpose(&roster));
    lines.push(format!("They sign nothing new at or below {place}."));
    if place.height() == 0 {
        lines.push(
            "That state has never signed. If the validator has, run `reknit guardian set-mark` on every \
             guardian before any node starts."
                .into(),
        );
    }
    if !is_in_place {
        lines.push(
            "Too few guardians have the proof of it yet: see `reknit guardian status`.".into(),
        );
    }
    lines.push(format!(
        "{:?} is unchanged, and a node that starts with it signs twice. The shares can never give it \
         back, so keep one encrypted copy offline, and remove it from this machine, from every node and \
         from their backups. Then set the node's priv_validator_laddr, and give that to \
         `reknit run --privval`.",
        asked.key_file
    ));
    let mut json = key_forms::json(&imported, &roster);
    json["mark"] = json!(place);
    json["complete"] = is_in_place.into();
    Ok(CommandResult { complete: is_in_place, ..CommandResult::new(lines.join("\n"), json) })
}

fn unfinished(waiting_for: &[PublicKey]) -> CommandResult {
    let text = format!(
        "The key was not imported: waiting for {}.\nSee that every guardian runs this release and can \
         reach the coordinator, then run this again.",
        PublicKey::names(waiting_for)
    );
    let json = json!({"public_key": null, "complete": false, "waiting_for": waiting_for});
    CommandResult { complete: false, ..CommandResult::new(text, json) }
}
