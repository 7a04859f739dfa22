//! The votes that propose, sign and submit in one step: `replace-coordinator`, `redeal` and `recover`.
//!
//! Every guardian builds the same record, so their votes add up with no file passed around.

use anyhow::{Result, ensure};
use reknit::guardian::{Claim, PublicKey, Record, Roster};

use super::command::Peers;
use super::context::Context;
use super::online::Group;
use super::report::Report;

const FOLLOW: &str = "The shares are dealt once every guardian runs: see `reknit guardian status`.";

pub async fn replace_coordinator(
    context: &Context<'_>,
    heir: PublicKey,
    peers: &Peers,
) -> Result<Report> {
    let build = |roster: &Roster| {
        ensure!(
            !roster.head().guardians.contains(&heir),
            "{heir} is a guardian, and the coordinator needs a key of its own: make one in a new \
             data directory with `reknit guardian key`"
        );
        let mut record = roster.head().child();
        record.coordinator = heir;
        Ok(record)
    };
    let done = format!(
        "{heir:.10} is the coordinator. Its node needs a --guardian-peer for each guardian."
    );
    let has_passed = |roster: &Roster| roster.head().coordinator == heir;
    let mut report = vote(context, peers, build, has_passed, &done).await?;
    report.json["replaced"] = report.json["passed"].clone();
    Ok(report)
}

pub async fn redeal(context: &Context<'_>, claims: &[Claim], peers: &Peers) -> Result<Report> {
    let is_granted = |roster: &Roster, claim: &Claim| {
        roster.chain().flat_map(Record::claims).any(|granted| granted == *claim)
    };
    let build = |roster: &Roster| {
        let mut record = roster.head().child();
        for claim in claims.iter().filter(|claim| !is_granted(roster, claim)) {
            record.grant(*claim);
        }
        Ok(record)
    };
    let has_passed = |roster: &Roster| claims.iter().all(|claim| is_granted(roster, claim));
    vote(context, peers, build, has_passed, &format!("The claim is granted. {FOLLOW}")).await
}

pub async fn recover(context: &Context<'_>, generation: u64, peers: &Peers) -> Result<Report> {
    let build = |roster: &Roster| Ok(roster.recovering_child(generation)?);
    let has_passed = |roster: &Roster| roster.head().recovers_from() == Some(generation);
    let done = format!("The key will be dealt from generation {generation}. {FOLLOW}");
    vote(context, peers, build, has_passed, &done).await
}

/// `done` is the last line once the record has passed.
async fn vote(
    context: &Context<'_>,
    peers: &Peers,
    build: impl FnOnce(&Roster) -> Result<Record>,
    has_passed: impl Fn(&Roster) -> bool,
    done: &str,
) -> Result<Report> {
    let key = context.key()?;
    let group = Group::new(context, peers).await?;
    // A guardian signs one child of a record, so it must be a child of the newest.
    group.visit().await?;
    let before = group.store.roster()?;
    let record = build(&before)?;
    if !has_passed(&before) {
        let vote = group.store.sign(&key, &group.store.propose(record.clone())?)?;
        group.store.merge(&vote)?;
    }

    let mut report = group.spread().await?;
    let roster = group.store.roster()?;
    let passed = has_passed(&roster);
    let open = roster.open().iter().find(|open| open.record == record);
    report.text += &match open.map(|open| open.missing(Some(before.head())).0) {
        _ if passed => format!("\n{done}"),
        Some(missing) => format!("\nVoted. {missing} more of the guardians must run this command."),
        None => "\nAnother record passed first. Run this command again.".into(),
    };
    report.complete &= passed || open.is_some();
    report.json["passed"] = passed.into();
    Ok(report)
}
