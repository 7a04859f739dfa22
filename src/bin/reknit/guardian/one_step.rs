//! The votes that propose, sign and submit in one step: `replace-coordinator`, `redeal`, `recover` and
//! `refuse --open`.
//!
//! Every guardian builds the same record, so their votes add up with no file passed around.

use anyhow::{Result, bail, ensure};
use reknit::guardian::{Claim, Error, PublicKey, Record, Roster, Rule, ShareCount};

use super::command::Peers;
use super::command_result::CommandResult;
use super::context::Context;
use super::danger;
use super::online::Group;

const FOLLOW: &str =
    "Keep every guardian running. `reknit guardian status` says if more is needed.";
const SPLIT: &str = "have every guardian run `reknit guardian refuse --open`, and then one and the \
                     same command. Several claims go in one `redeal`";

pub async fn replace_coordinator(
    context: &Context<'_>,
    heir: PublicKey,
    peers: &Peers,
) -> Result<CommandResult> {
    let build = |roster: &Roster, _: Option<&ShareCount>| {
        ensure!(
            !roster.head().guardians.contains(&heir),
            "{heir} is a guardian, and the coordinator needs a key of its own: make one in a new \
             data directory with `reknit guardian key`"
        );
        let mut record = roster.head().child();
        record.coordinator = heir;
        record.standbys.retain(|standby| *standby != heir);
        Ok(record)
    };
    let done = format!(
        "{heir:.10} is the coordinator. Its node needs a --guardian-peer for each guardian."
    );
    let has_passed = |roster: &Roster| roster.head().coordinator == heir;
    let mut result = vote(context, peers, build, has_passed, &done).await?;
    result.json["replaced"] = result.json["passed"].clone();
    Ok(result)
}

pub async fn redeal(
    context: &Context<'_>,
    claims: &[Claim],
    peers: &Peers,
) -> Result<CommandResult> {
    let is_granted = |roster: &Roster, claim: &Claim| {
        roster.chain().flat_map(Record::claims).any(|granted| granted == *claim)
    };
    let build = |roster: &Roster, _: Option<&ShareCount>| {
        let mut record = roster.head().child();
        for claim in claims.iter().filter(|claim| !is_granted(roster, claim)) {
            record.grant(*claim);
        }
        Ok(record)
    };
    let has_passed = |roster: &Roster| claims.iter().all(|claim| is_granted(roster, claim));
    vote(context, peers, build, has_passed, &format!("The claim is granted. {FOLLOW}")).await
}

pub async fn recover(
    context: &Context<'_>,
    generation: u64,
    peers: &Peers,
) -> Result<CommandResult> {
    let build = |roster: &Roster, count: Option<&ShareCount>| {
        if let Some(count) = count {
            let is_current = generation == count.generation;
            ensure!(
                is_current || count.holding.len() < count.threshold,
                "the key needs no recovery: {count}. See `reknit guardian status`"
            );
        }
        Ok(roster.recovering_child(generation)?)
    };
    let has_passed = |roster: &Roster| roster.head().recovers_from() == Some(generation);
    let done = format!("The key will be dealt from generation {generation}. {FOLLOW}");
    vote(context, peers, build, has_passed, &done).await
}

/// Refuses each proposal that the nodes hold, but for one that this guardian has signed.
pub async fn refuse_open(context: &Context<'_>, peers: &Peers) -> Result<CommandResult> {
    let key = context.key()?;
    let group = Group::new(context, peers).await?;
    group.visit().await?;
    let roster = group.store.roster()?;
    let mut refused = 0;
    for open in roster.open() {
        match group.store.refuse(&key, &roster.bundle_with(open.clone())) {
            Err(Error::Refused(Rule::AlreadySigned | Rule::NotNext(_))) => {}
            vote => {
                group.store.merge(&vote?)?;
                refused += 1;
            }
        }
    }
    let mut result = group.spread().await?;
    result.text += &format!(
        "\nProposals refused: {refused}. Once enough guardians have run this, those who signed them can \
         sign another."
    );
    result.json["refused"] = refused.into();
    Ok(result)
}

/// `done` is the last line once the record has passed.
async fn vote(
    context: &Context<'_>,
    peers: &Peers,
    build: impl FnOnce(&Roster, Option<&ShareCount>) -> Result<Record>,
    has_passed: impl Fn(&Roster) -> bool,
    done: &str,
) -> Result<CommandResult> {
    let key = context.key()?;
    let group = Group::new(context, peers).await?;
    // A guardian signs one child of a record, so it must be a child of the newest.
    let visits = group.visit().await?;
    let statuses = visits.iter().filter_map(|(.., status)| status.as_ref().ok());
    let before = group.store.roster()?;
    let record = build(&before, danger::best_informed(statuses).and_then(danger::share_count))?;
    if !has_passed(&before) {
        // A guardian signs one child of a record, so a second proposal may keep both from passing.
        let is_open = before.open().iter().any(|open| open.record == record);
        let mut claims = before.open().iter().flat_map(|open| open.record.claims());
        if let Some(other) = claims.next().filter(|_| !is_open && record.claims().count() == 1) {
            bail!(
                "the guardians are voting on the claim of {:.10}: finish that first, and run this \
                 again. To give it up, {SPLIT}",
                other.guardian()
            );
        }
        let vote = match group.store.sign(&key, &group.store.propose(record.clone())?) {
            Err(error @ Error::Refused(Rule::SignedRival(_))) => {
                bail!("{error}. To do so, {SPLIT}")
            }
            vote => vote?,
        };
        group.store.merge(&vote)?;
    }

    let mut result = group.spread().await?;
    let roster = group.store.roster()?;
    let passed = has_passed(&roster);
    let open = roster.open().iter().find(|open| open.record == record);
    result.text += &match open.map(|open| open.missing(Some(before.head())).0) {
        _ if passed => format!("\n{done}"),
        Some(missing) => format!("\nVoted. {missing} more of the guardians must run this command."),
        None => "\nAnother record passed first. Run this command again.".into(),
    };
    result.complete &= passed || open.is_some();
    result.json["passed"] = passed.into();
    Ok(result)
}
