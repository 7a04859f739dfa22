//! `guardian request`: asks the coordinator for turns, and keeps the receipts.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use reknit::guardian::{Client, Error, MAX_PAYLOAD, Receipt};
use tokio::sync::watch;

use super::command::Request;
use super::context::Context;
use super::online::{Group, NO_PEER};
use super::report::Report;
use super::{offline, words};
use crate::signals;

pub async fn run(context: &Context<'_>, asked: &Request) -> anyhow::Result<Report> {
    offline::expect_new(&asked.out)?;
    let request = request_bytes(asked)?;
    let key = context.key()?;
    let group = Group::new(context, &asked.peers).await?;
    let coordinator = find_coordinator(&group).await?;
    let roster = group.store.roster()?;
    let seats = roster.head().guardians.len();
    let need = asked.need.map_or(seats, usize::from);
    ensure!(need <= seats, "--need is {need}, but the roster has {seats} guardians");

    let signal = signals::first(1)?;
    tracing::info!("waiting up to {} for {need} receipts", words::time(asked.timeout));
    let collected = watch::Sender::new(BTreeMap::new());
    let collect = async {
        let take = |receipt: Receipt| {
            tracing::info!("{:.10} took its turn", receipt.guardian());
            collected.send_modify(|all| _ = all.entry(receipt.guardian()).or_insert(receipt));
        };
        loop {
            match coordinator.submit(roster.group(), &key, &request, take).await {
                // A coordinator that restarts forgets the request.
                Err(Error::Unreachable(_)) => tokio::time::sleep(Duration::from_millis(500)).await,
                ended => return ended,
            }
        }
    };
    let mut progress = collected.subscribe();
    let ended = tokio::select! {
        ended = collect => ended,
        _ = progress.wait_for(|all| all.len() >= need) => Ok(()),
        () = tokio::time::sleep(asked.timeout) => Ok(()),
        () = signal => Ok(()),
    };
    let receipts: Vec<_> = collected.borrow().values().cloned().collect();
    match ended {
        Err(error) if receipts.is_empty() => return Err(error.into()),
        Err(error) => tracing::warn!("{error}"),
        Ok(()) => {}
    }
    // A receipt may name a record that was voted meanwhile.
    if receipts.iter().any(|receipt| roster.record(receipt.record()).is_none()) {
        let _ = coordinator.sync(&group.store).await;
    }
    let mut report = offline::verified(&receipts, &request, &group.store.roster()?)?;
    if !receipts.is_empty() {
        Receipt::save_all(&receipts, &asked.out)?;
        report.text += &format!("\nWrote {:?}.", asked.out);
    }
    report.complete = receipts.len() >= need;
    report.json["complete"] = report.complete.into();
    Ok(report)
}

fn request_bytes(asked: &Request) -> anyhow::Result<Vec<u8>> {
    let mut bytes = asked.text.clone().unwrap_or_default().into_bytes();
    if let Some(path) = &asked.file {
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_PAYLOAD as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {path:?}"))?;
    }
    ensure!(bytes.len() <= MAX_PAYLOAD, "the request is over the limit of {MAX_PAYLOAD} bytes");
    Ok(bytes)
}

async fn find_coordinator(group: &Group) -> anyhow::Result<&Client> {
    let mut causes = String::new();
    for (peer, client, status) in group.visit().await? {
        match status {
            Ok(status) if status.key == Some(status.head.coordinator) => return Ok(client),
            Ok(_) => causes += &format!("\n{peer}: it is not the coordinator"),
            Err(error) => causes += &format!("\n{peer}: {error}"),
        }
    }
    bail!("a request goes to the coordinator: {NO_PEER}{causes}")
}
