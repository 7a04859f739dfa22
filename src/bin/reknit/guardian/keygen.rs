//! `guardian keygen` and `public-key`: the roster's threshold key.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, ensure};
use reknit::guardian::{Bundle, Client, Error, Hash, Roster, Rule};
use serde_json::json;

use super::command::Keygen;
use super::context::Context;
use super::key_forms::{self, Form};
use super::online::{Group, RETRY};
use super::report::Report;
use super::words;
use crate::signals;

/// How long the coordinator has to say why there is no key.
const LAST_WORD: Duration = Duration::from_secs(5);

pub async fn run(context: &Context<'_>, asked: &Keygen) -> anyhow::Result<Report> {
    let key = context.key()?;
    let group = Group::new(context, &asked.peers).await?;
    let coordinator = group.coordinator().await;
    let roster = group.store.roster()?;
    ensure!(
        key.public() == roster.head().coordinator,
        "only the coordinator's key may ask for this: run it with the coordinator's --datadir"
    );
    let coordinator = coordinator?;
    let existing = roster.threshold_key();
    if let Some(other) = existing.filter(|key| key.scheme() != asked.scheme) {
        return Err(Error::from(Rule::OtherScheme(other.scheme())).into());
    }

    let signal = signals::first(1)?;
    tracing::info!("waiting up to {} for every guardian", words::time(asked.timeout));
    let generate = async {
        loop {
            match coordinator.generate_key(roster.group(), &key, asked.scheme).await {
                // A coordinator that restarts forgets who was waiting.
                Err(Error::Unreachable(_)) => tokio::time::sleep(RETRY).await,
                ended => return ended,
            }
        }
    };
    // It stays alive to the end, since the coordinator drops a ceremony that nobody waits for.
    let mut generate = std::pin::pin!(generate);
    let generated = tokio::select! {
        generated = &mut generate => Some(generated?),
        () = tokio::time::sleep(asked.timeout) => None,
        () = signal => None,
    };
    let Some(generated) = generated else {
        return Ok(unfinished(coordinator, roster.group()).await);
    };

    coordinator.sync(&group.store).await?;
    let roster = group.store.roster()?;
    ensure!(roster.threshold_key() == Some(generated), "the guardians did not confirm {generated}");
    let head = roster.head();
    let verb = if existing.is_some() { "already hold" } else { "now hold" };
    let text = format!(
        "The guardians {verb} this {} key, and any {} of the {} can sign with it:\n{generated}\n\
         Before you rely on it, compare it with `reknit guardian public-key` on each guardian.",
        generated.scheme(),
        head.threshold,
        head.guardians.len()
    );
    let mut json = key_forms::json(&generated);
    json["created"] = existing.is_none().into();
    json["complete"] = true.into();
    Ok(Report::new(text, json))
}

async fn unfinished(coordinator: &Client, group: Hash) -> Report {
    let status = tokio::time::timeout(LAST_WORD, coordinator.status(group)).await;
    let status = status.ok().and_then(Result::ok);
    let ceremony = status.as_ref().and_then(|status| status.ceremony.as_ref());
    let cause = match (&status, ceremony) {
        (_, Some(ceremony)) => words::ceremony(ceremony),
        (Some(_), None) => "too few guardians have said that they hold their shares".into(),
        (None, None) => "the coordinator does not answer".into(),
    };
    let text = format!(
        "The key is not ready: {cause}.\nSee that the coordinator and every guardian run this \
         release and can reach each other, then run `reknit guardian keygen` again."
    );
    let waiting_for = ceremony.map(|ceremony| ceremony.waiting_for.clone()).unwrap_or_default();
    let json = json!({"public_key": null, "complete": false, "waiting_for": waiting_for});
    Report { complete: false, ..Report::new(text, json) }
}

pub fn public_key(
    context: &Context<'_>,
    form: Form,
    file: Option<&Path>,
) -> anyhow::Result<Report> {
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
    Ok(Report::new(form.write(&key)?, key_forms::json(&key)))
}
