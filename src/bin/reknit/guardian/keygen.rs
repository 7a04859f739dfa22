//! `guardian keygen`, `refresh` and `public-key`: the roster's threshold key.

use std::path::Path;

use anyhow::{Context as _, ensure};
use reknit::guardian::{Bundle, Client, Error, Key, Record, Roster, Rule, Scheme, Status};
use serde_json::json;

use super::command::{Keygen, Spare, Wait};
use super::command_result::CommandResult;
use super::context::Context;
use super::key_forms::{self, Form};
use super::online::{Group, RETRY};
use super::{danger, validator, words};
use crate::signals;

pub async fn run(context: &Context<'_>, asked: &Keygen) -> anyhow::Result<CommandResult> {
    ensure!(
        asked.validator.is_none() || asked.scheme == Scheme::Ed25519,
        "a validator's key is ed25519: leave out --scheme"
    );
    let key = context.key()?;
    let group = Group::new(context, &asked.wait.peers).await?;
    let coordinator = coordinator(&group, &key).await?;
    let roster = group.store.roster()?;
    let existing = roster.threshold_key();
    if let Some(other) = existing.filter(|key| key.scheme() != asked.scheme) {
        return Err(Error::from(Rule::OtherScheme(other.scheme())).into());
    }
    roster.check_purpose(asked.validator).map_err(Error::from)?;
    if existing.is_none() {
        check_seats(roster.head(), &asked.spare, asked.validator.is_some())?;
    }

    let generate = async || match asked.validator {
        Some(chain) => coordinator.generate_validator_key(roster.group(), &key, chain).await,
        None => coordinator.generate_key(roster.group(), &key, asked.scheme).await,
    };
    let generated = match await_ceremony(&group, coordinator, &asked.wait, generate).await? {
        Ok(generated) => generated,
        Err(unfinished) => return Ok(unfinished),
    };
    coordinator.sync(&group.store).await?;
    let roster = group.store.roster()?;
    ensure!(roster.threshold_key() == Some(generated), "the guardians did not confirm {generated}");
    let head = roster.head();
    let verb = if existing.is_some() { "already hold" } else { "now hold" };
    let purpose = validator::purpose(&roster).map(|text| text + "\n").unwrap_or_default();
    let text = format!(
        "The guardians {verb} this {} key, and any {} of the {} can sign with it:\n{}\n{purpose}\
         Before you rely on it, compare it with `reknit guardian public-key` on each guardian.",
        generated.scheme(),
        head.threshold,
        head.guardians.len(),
        key_forms::text(&generated, &roster)
    );
    let mut json = key_forms::json(&generated, &roster);
    json["created"] = existing.is_none().into();
    json["complete"] = true.into();
    Ok(CommandResult::new(text, json))
}

/// Fails on a weakness of the first holders that no flag has accepted.
pub fn check_seats(head: &Record, accepted: &Spare, is_validator: bool) -> Result<(), Error> {
    if head.spare_guardians() == 0 && !accepted.no_spare {
        return Err(Rule::NoSpare.into());
    }
    if is_validator && !accepted.trust_every_guardian {
        head.check_survives_one()?;
    }
    Ok(())
}

pub async fn refresh(context: &Context<'_>, wait: &Wait) -> anyhow::Result<CommandResult> {
    let key = context.key()?;
    let group = Group::new(context, &wait.peers).await?;
    let coordinator = coordinator(&group, &key).await?;
    let id = group.store.roster()?.group();
    let refresh = async || coordinator.refresh_shares(id, &key).await;
    let generation = match await_ceremony(&group, coordinator, wait, refresh).await? {
        Ok(generation) => generation,
        Err(unfinished) => return Ok(unfinished),
    };
    coordinator.sync(&group.store).await?;
    let certified = group.store.roster()?.key_generation();
    ensure!(certified >= Some(generation), "the guardians did not confirm generation {generation}");
    let text = format!(
        "The guardians hold generation {generation} of the shares, which older ones do not fit. Each \
         owner should now make a new backup, and destroy the old."
    );
    Ok(CommandResult::new(text, json!({"generation": generation, "complete": true})))
}

pub async fn coordinator<'a>(group: &'a Group, key: &Key) -> anyhow::Result<&'a Client> {
    let coordinator = group.coordinator().await;
    ensure!(
        key.public() == group.store.roster()?.head().coordinator,
        "only the coordinator's key may ask for this: run it with the coordinator's --datadir"
    );
    coordinator
}

/// Waits for a ceremony. If it does not end in time, the inner error is the result to print.
pub async fn await_ceremony<T>(
    group: &Group,
    coordinator: &Client,
    wait: &Wait,
    ask: impl AsyncFn() -> Result<T, Error>,
) -> anyhow::Result<Result<T, CommandResult>> {
    let signal = signals::first(1)?;
    tracing::info!("waiting up to {} for every guardian", words::time(wait.timeout));
    let asking = async {
        loop {
            match ask().await {
                // A coordinator that restarts forgets who was waiting.
                Err(Error::Unreachable(_)) => tokio::time::sleep(RETRY).await,
                ended => return ended,
            }
        }
    };
    // It stays alive to the end, since the coordinator drops a ceremony that nobody waits for.
    let mut asking = std::pin::pin!(asking);
    tokio::select! {
        ended = &mut asking => return Ok(Ok(ended?)),
        () = tokio::time::sleep(wait.timeout) => {}
        () = signal => {}
    }
    Ok(Err(unfinished(group.status_of(coordinator).await)))
}

fn unfinished(status: Option<Status>) -> CommandResult {
    let ceremony = status.as_ref().and_then(|status| status.ceremony.as_ref());
    let cause = match (&status, ceremony) {
        (_, Some(ceremony)) => words::ceremony(ceremony),
        (Some(_), None) => "too few guardians have said that they hold their shares".into(),
        (None, None) => "the coordinator does not answer".into(),
    };
    let mut lines = vec![
        format!("No shares were dealt: {cause}."),
        "See that the coordinator and every guardian run this release and can reach each other, then \
         run this again."
            .into(),
    ];
    lines.extend(status.iter().flat_map(danger::alerts).map(|alert| format!("ALERT: {alert}.")));
    let waiting_for = ceremony.map(|ceremony| ceremony.waiting_for.clone()).unwrap_or_default();
    let json = json!({"public_key": null, "complete": false, "waiting_for": waiting_for});
    CommandResult { complete: false, ..CommandResult::new(lines.join("\n"), json) }
}

pub fn public_key(
    context: &Context<'_>,
    form: Form,
    file: Option<&Path>,
) -> anyhow::Result<CommandResult> {
    let roster = match file {
        Some(file) => Roster::from_bundle(&Bundle::load(file)?)?,
        None => context.store()?.roster()?,
    };
    let key = roster.threshold_key().context(match file {
        Some(_) => "that file has no threshold key: write a new one with `reknit guardian export`",
        None => {
            "no threshold key is known here: make one with `reknit guardian keygen` on the \
             coordinator, or catch up with `reknit guardian status`"
        }
    })?;
    if form == Form::Hex && key.scheme() == Scheme::Bip340 {
        tracing::warn!("this is the output key. {}", key_forms::TWEAK_WARNING);
    }
    if let Some(rival) = roster.rival_key() {
        tracing::error!("a second key, {rival}, was certified: compare this on every guardian");
    }
    Ok(CommandResult::new(form.write(&key, &roster)?, key_forms::json(&key, &roster)))
}
