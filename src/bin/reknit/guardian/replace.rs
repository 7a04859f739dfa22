//! `guardian replace-coordinator`: proposes, signs and submits in one step.

use anyhow::ensure;
use reknit::guardian::PublicKey;

use super::command::Peers;
use super::context::Context;
use super::online::Group;
use super::report::Report;

/// Every guardian builds the same record, so their votes add up with no file passed around.
pub async fn run(context: &Context<'_>, heir: PublicKey, peers: &Peers) -> anyhow::Result<Report> {
    let key = context.key()?;
    let group = Group::new(context, peers).await?;
    // A guardian signs one child of a record, so it must be a child of the newest.
    group.visit().await?;
    let head = group.store.roster()?.head().clone();
    ensure!(
        !head.guardians.contains(&heir),
        "{heir} is a guardian, and the coordinator needs a key of its own: make one in a new data \
         directory with `reknit guardian key`"
    );
    let mut record = head.child();
    record.coordinator = heir;
    if head.coordinator != heir {
        let vote = group.store.sign(&key, &group.store.propose(record.clone())?)?;
        group.store.merge(&vote)?;
    }

    let mut report = group.spread().await?;
    let roster = group.store.roster()?;
    let replaced = roster.head().coordinator == heir;
    let open = roster.open().iter().find(|open| open.record == record);
    report.text += &match open.map(|open| open.missing(Some(&head)).0) {
        _ if replaced => format!(
            "\n{heir:.10} is the coordinator. Its node needs a --guardian-peer for each guardian."
        ),
        Some(missing) => format!("\nVoted. {missing} more of the guardians must run this command."),
        None => "\nAnother record passed first. Run this command again.".into(),
    };
    report.complete &= replaced || open.is_some();
    report.json["replaced"] = replaced.into();
    Ok(report)
}
