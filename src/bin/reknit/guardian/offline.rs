//! The commands that need no network.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use reknit::guardian::{
    Bundle, DEFAULT_FLOOR, Error, GuardianStore, Hash, Key, PublicKey, Receipt, Record, Roster,
    Timeline, Timing,
};
use serde_json::json;

use super::command::{Members, Spare, Values, Vote};
use super::command_result::CommandResult;
use super::context::Context;
use super::output::{OutFile, expect_new};
use super::own_key::load_key;
use super::{draw, words};

pub fn key(context: &Context<'_>) -> anyhow::Result<CommandResult> {
    let path = context.key_path()?;
    if context.settings.key.is_none() {
        context.app.datadir()?;
    }
    let created = load_key(context.app, &context.settings)?.is_none();
    if created {
        Key::generate().save(&path)?;
        tracing::info!("made a private key in {path:?}; share only the public key");
        if context.settings.key.is_none() && context.store().is_ok() {
            tracing::warn!(
                "this data directory has joined a roster, which does not know the new key. If the \
                 old one was lost, put it back"
            );
        }
    }
    let key = Key::load(&path)?.public();
    Ok(CommandResult::new(key.to_string(), json!({"key": key, "created": created})))
}

pub fn create(
    coordinator: PublicKey,
    guardians: Vec<PublicKey>,
    standbys: &[PublicKey],
    values: &Values,
    out: Option<&Path>,
) -> anyhow::Result<CommandResult> {
    let mut record = Record::first(coordinator, guardians, Timing::default());
    record.standbys.extend(standbys);
    values.apply(&mut record);
    write_proposal(&Bundle::founding(record)?, OutFile::new(out, "roster.json")?)
}

pub fn join(
    context: &Context<'_>,
    files: &[PathBuf],
    group: Option<Hash>,
    floor: Option<Duration>,
) -> anyhow::Result<CommandResult> {
    let bundle = combine(files)?;
    if let Some(expected) = group.filter(|group| *group != bundle.group()) {
        return Err(Error::OtherGroup { expected, found: bundle.group() }.into());
    }
    let store = GuardianStore::join(&context.app.datadir()?, &bundle)?;
    context.store_floor(&store, floor)?;
    // This keeps a second copy of the key, now that there is a folder for it.
    load_key(context.app, &context.settings)?;
    let roster = store.roster()?;
    let floor = store.floor()?;
    let mut result = words::roster(&roster);
    result.text += &format!("\nJoined. Your floor is {}.", words::time(floor));
    if floor > roster.head().timing.short_window {
        result.text += " That is above the short window, so as a guardian you would answer no probe: \
                        to accept the window, join again with --floor.";
    } else {
        result.text += " Start the node with `reknit run`.";
    }
    Ok(result)
}

pub fn propose(
    store: &GuardianStore,
    Members { add, remove, coordinator, standbys }: &Members,
    values: &Values,
    out: Option<&Path>,
) -> anyhow::Result<CommandResult> {
    let mut record = store.roster()?.head().child();
    for key in remove {
        let is_named = record.guardians.contains(key) || record.standbys.contains(key);
        ensure!(is_named, "{key} has no seat to remove");
        record.standbys.retain(|standby| standby != key);
        record.guardians.retain(|seated| seated != key);
    }
    record.guardians.extend(add);
    record.coordinator = coordinator.unwrap_or(record.coordinator);
    record.standbys.retain(|standby| Some(*standby) != *coordinator);
    record.standbys.extend(standbys);
    values.apply(&mut record);
    write_proposal(&store.propose(record)?, OutFile::new(out, "proposal.json")?)
}

pub fn unfreeze(context: &Context<'_>, out: Option<&Path>) -> anyhow::Result<CommandResult> {
    let store = context.store()?;
    let bundle = store.propose(store.roster()?.head().unfreezing_child())?;
    write_proposal(&bundle, OutFile::new(out, "unfreeze.json")?)
}

fn write_proposal(bundle: &Bundle, out: OutFile<'_>) -> anyhow::Result<CommandResult> {
    out.write(|path| bundle.save(path))?;
    let mut result = words::proposal(bundle)?;
    result.text +=
        &format!("\nWrote {:?}. Guardians vote with `reknit guardian sign`.", out.path());
    Ok(result)
}

pub fn show(context: &Context<'_>, files: &[PathBuf]) -> anyhow::Result<CommandResult> {
    if files.is_empty() {
        return Ok(words::roster(&context.store()?.roster()?));
    }
    words::proposal(&combine(files)?)
}

pub fn sign(
    context: &Context<'_>,
    vote: &Vote,
    spare: &Spare,
    floor: Option<Duration>,
) -> anyhow::Result<CommandResult> {
    cast(context, vote, "Signed", |key, bundle| {
        if bundle.subject()?.1.is_none() {
            let floor = floor.or(context.settings.floor).unwrap_or(DEFAULT_FLOOR);
            return Ok(GuardianStore::sign_first(key, bundle, floor)?);
        }
        let store = context.store_with(spare)?;
        context.store_floor(&store, floor)?;
        Ok(store.sign(key, bundle)?)
    })
}

pub fn refuse(context: &Context<'_>, vote: &Vote) -> anyhow::Result<CommandResult> {
    cast(context, vote, "Refused", |key, bundle| {
        let is_first = bundle.subject()?.1.is_none();
        ensure!(!is_first, "a first record needs every signature, so to refuse it, don't sign it");
        Ok(context.store()?.refuse(key, bundle)?)
    })
}

fn cast(
    context: &Context<'_>,
    vote: &Vote,
    verb: &str,
    cast: impl FnOnce(&Key, &Bundle) -> anyhow::Result<Bundle>,
) -> anyhow::Result<CommandResult> {
    vote.out.iter().filter(|out| **out != vote.file).try_for_each(|out| expect_new(out))?;
    let key = context.key()?;
    let out = vote.out.as_ref().unwrap_or(&vote.file);
    let voted = cast(&key, &Bundle::load(&vote.file)?)?;
    voted.save(out)?;
    let mut result = words::proposal(&voted)?;
    let next = if voted.subject()?.1.is_some() { "submit" } else { "join" };
    result.text += &format!(
        "\n{verb} as {:.10}, in {out:?}. Once it has enough votes, it takes effect through \
         `reknit guardian {next}`.",
        key.public()
    );
    Ok(result)
}

pub fn export(context: &Context<'_>, out: &Path) -> anyhow::Result<CommandResult> {
    let roster = context.store()?.roster()?;
    expect_new(out)?;
    roster.bundle().save(out)?;
    let mut result = words::roster(&roster);
    result.text =
        format!("Wrote version {} of group {} to {out:?}.", roster.head().version, roster.group());
    Ok(result)
}

pub fn verify(
    context: &Context<'_>,
    path: &Path,
    roster: Option<&Path>,
) -> anyhow::Result<CommandResult> {
    let roster = match roster {
        Some(file) => Roster::from_bundle(&Bundle::load(file)?)?,
        None => context.store()?.roster()?,
    };
    let receipts = Receipt::load_all(path)?;
    ensure!(!receipts.is_empty(), "{path:?} holds no receipt");
    verified(&receipts, receipts[0].request(), &roster)
}

/// Checks that `receipts` are about `request`, and from a different guardian each.
pub fn verified(
    receipts: &[Receipt],
    request: &[u8],
    roster: &Roster,
) -> anyhow::Result<CommandResult> {
    let mut guardians = std::collections::BTreeSet::new();
    for (receipt, number) in receipts.iter().zip(1..) {
        receipt.verify(roster).with_context(|| format!("receipt {number} does not verify"))?;
        ensure!(receipt.request() == request, "receipt {number} is about another request");
        ensure!(guardians.insert(receipt.guardian()), "receipt {number} repeats a guardian");
    }
    Ok(words::receipts(receipts, request, roster))
}

pub fn simulate(file: &Path) -> anyhow::Result<CommandResult> {
    let timelines = Timeline::load_all(file)?;
    let runs = timelines.iter().map(Timeline::simulate).collect::<Result<Vec<_>, _>>()?;
    Ok(CommandResult::new(draw::simulations(&runs), json!({"timelines": runs})))
}

/// Several voters' copies of one proposal, as one.
fn combine(files: &[PathBuf]) -> anyhow::Result<Bundle> {
    let mut all = Bundle::load(&files[0])?;
    for file in &files[1..] {
        all.combine(Bundle::load(file)?).with_context(|| format!("{file:?}"))?;
    }
    Ok(all)
}
