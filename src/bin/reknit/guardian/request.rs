//! `guardian request`: asks the coordinator for turns, and keeps the receipts and any signature.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context as _, ensure};
use reknit::guardian::{
    Client, Error, Key, MAX_GUARDIANS, MAX_PAYLOAD, PublicKey, Receipt, Roster, Rule, SigningStep,
};
use tokio::sync::watch;

use super::command::Request;
use super::command_result::CommandResult;
use super::context::Context;
use super::online::{Group, RETRY};
use super::output::{OutFile, expect_new};
use super::{offline, signature, words};
use crate::signals;

#[derive(Default, Clone)]
struct Collected {
    receipts: BTreeMap<PublicKey, Receipt>,
    signing: signature::Outcome,
}

impl Collected {
    fn take(&mut self, step: SigningStep) {
        match step {
            SigningStep::Receipt(receipt) if self.receipts.len() < MAX_GUARDIANS => {
                tracing::info!("{:.10} took its turn", receipt.guardian());
                self.receipts.entry(receipt.guardian()).or_insert(*receipt);
            }
            SigningStep::BadShare(guardian) if self.signing.bad_shares.len() < MAX_GUARDIANS => {
                tracing::warn!("{guardian:.10} sent a bad share");
                self.signing.bad_shares.insert(guardian);
            }
            SigningStep::Signed(signature) => self.signing.signature = Some(signature),
            SigningStep::Unsigned(reason) => {
                tracing::warn!(?reason, "it cannot be signed");
                self.signing.refuse(&reason);
            }
            _ => {}
        }
    }
}

pub async fn run(context: &Context<'_>, asked: &Request) -> anyhow::Result<CommandResult> {
    let out = OutFile::new(asked.out.as_deref(), "receipts.json")?;
    asked.signature_out.as_deref().map(expect_new).transpose()?;
    ensure!(
        asked.signature_out.as_deref() != Some(out.path()),
        "--signature-out and --out need a file each"
    );
    let request = request_bytes(asked)?;
    let key = context.key()?;
    let group = Group::new(context, &asked.peers).await?;
    let coordinator = group.coordinator().await?;
    let roster = group.store.roster()?;
    let threshold_key = roster.threshold_key();
    ensure!(roster.validator_chain().is_none(), Error::from(Rule::ValidatorOnly));
    let signs = threshold_key.is_some();
    ensure!(signs || asked.signature_out.is_none(), Error::from(Rule::NoThresholdKey));
    ensure!(!signs || !request.is_empty(), "an empty request is never signed: give some bytes");
    let seats = roster.head().guardians.len();
    // A signature speaks for a threshold, so it need not wait for guardians who are away.
    let need = asked.need.map_or(if signs { 0 } else { seats }, usize::from);
    ensure!(need <= seats, "--need is {need}, but the roster has {seats} guardians");

    let signal = signals::first(1)?;
    let awaited = if signs { "a signature".into() } else { format!("{need} receipts") };
    tracing::info!("waiting up to {} for {awaited}", words::time(asked.timeout));
    let collected = watch::Sender::new(Collected::default());
    let take = |step| collected.send_modify(|all| all.take(step));
    let is_enough =
        |all: &Collected| all.receipts.len() >= need && all.signing.signature.is_some() == signs;
    let mut progress = collected.subscribe();
    let ended = tokio::select! {
        ended = ask(coordinator, &roster, &key, &request, take) => ended,
        _ = progress.wait_for(is_enough) => Ok(()),
        () = tokio::time::sleep(asked.timeout) => Ok(()),
        () = signal => Ok(()),
    };
    let Collected { receipts, mut signing } = collected.borrow().clone();
    let receipts: Vec<_> = receipts.into_values().collect();
    match ended {
        Err(Error::Rejected(why)) if signs && why == Error::from(Rule::Frozen).to_string() => {
            signing.refuse(&Rule::Frozen.to_string());
        }
        Err(error) if receipts.is_empty() => return Err(error.into()),
        Err(error) => tracing::warn!("{error}"),
        Ok(()) => {}
    }
    // A receipt may name a record that was voted meanwhile.
    if receipts.iter().any(|receipt| roster.record(receipt.record()).is_none()) {
        let _ = coordinator.sync(&group.store).await;
    }
    let mut result = offline::verified(&receipts, &request, &group.store.roster()?)?;
    if !receipts.is_empty() {
        out.write(|path| Receipt::save_all(&receipts, path))?;
        result.text += &format!("\nWrote {:?}.", out.path());
    }
    result.complete = receipts.len() >= need;
    if let Some(key) = &threshold_key {
        if signing.signature.is_none() {
            signing.status = group.status_of(coordinator).await;
        }
        signing.add_to(&mut result, key, &request, asked)?;
    }
    result.json["complete"] = result.complete.into();
    Ok(result)
}

async fn ask(
    coordinator: &Client,
    roster: &Roster,
    key: &Key,
    request: &[u8],
    take: impl Fn(SigningStep),
) -> Result<(), Error> {
    let group = roster.group();
    let take_receipt = |receipt: Receipt| take(SigningStep::Receipt(receipt.into()));
    loop {
        let ended = match roster.threshold_key() {
            Some(_) => coordinator.sign(group, key, request, &take).await,
            None => coordinator.submit(group, key, request, take_receipt).await,
        };
        match ended {
            // A coordinator that restarts forgets the request.
            Err(Error::Unreachable(_)) => tokio::time::sleep(RETRY).await,
            ended => return ended,
        }
    }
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
