//! A custom guardian turn: three guardians, each with its own spending limit, judge one payment.
//! Two approve, which is enough to sign it with the key that the three share.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt};
use reknit::guardian::{
    Bundle, GuardianStore, Guardians, Key, Offer, Outcome, Record, Scheme, Setup, SigningStep,
    Timing, Turn, Verdict,
};
use reknit::net::{Identity, NetConfig, Network};
use reknit::store::DataDir;
use reknit::supervise::Scope;

struct SpendingLimit(u64);

impl Turn for SpendingLimit {
    fn take(&self, offer: Offer) -> BoxFuture<'static, Outcome> {
        let outcome = match String::from_utf8_lossy(&offer.request).parse::<u64>() {
            _ if offer.request.is_empty() => Outcome::checked_in(),
            Ok(amount) if amount <= self.0 => Outcome::approved(format!("paid {amount}")),
            _ => Outcome::declined("that is over my limit"),
        };
        ready(outcome).boxed()
    }
}

#[actix::main]
async fn main() -> anyhow::Result<()> {
    let (coordinator_key, keys) = (Key::generate(), [(); 3].map(|()| Key::generate()));
    let (mut timing, floor) = (Timing::default(), Duration::from_secs(30));
    (timing.probe_interval, timing.pause) =
        (Duration::from_millis(200), Duration::from_millis(200));
    let first =
        Record::first(coordinator_key.public(), keys.iter().map(Key::public).collect(), timing);
    let mut roster = Bundle::founding(first)?;
    for key in &keys {
        roster = GuardianStore::sign_first(key, &roster, floor)?;
    }

    let (scope, folder) = (Scope::default(), tempfile::tempdir()?);
    let start = async |key: Key, mut setup: Setup| {
        let datadir = DataDir::open(folder.path().join(key.public().to_string()))?;
        let network = Network::start(&scope, &Identity::generate(), &NetConfig::default()).await?;
        (setup.key, setup.roster) = (Some(key), Some(roster.clone()));
        anyhow::Ok((Guardians::start(&scope, &datadir, network.transport(), setup).await?, network))
    };
    let (coordinator, network) = start(coordinator_key, Setup::default()).await?;
    let mut guardians = Vec::new();
    for (key, limit) in keys.into_iter().zip([100, 500, 1000]) {
        let mut setup = Setup::default();
        (setup.turn, setup.peers) = (Arc::new(SpendingLimit(limit)), network.listening().into());
        guardians.push(start(key, setup).await?);
    }

    let key = coordinator.generate_key(Scheme::Ed25519).await?;
    // `submit` gives the receipts alone, and needs no threshold key.
    let (mut steps, mut approvals, mut signature) = (coordinator.sign("250").await?, 0, None);
    while let Some(step) = steps.next().await {
        match step {
            SigningStep::Receipt(receipt) => {
                receipt.verify(&coordinator.roster())?;
                let outcome = receipt.outcome();
                let output = String::from_utf8_lossy(&outcome.output);
                println!("{:.10}: {output:?}", receipt.guardian());
                approvals += usize::from(outcome.verdict == Verdict::Approved);
            }
            SigningStep::Signed(signed) => signature = Some(signed),
            other => println!("{other:?}"),
        }
    }
    key.verify(b"250", &signature.context("it was not signed")?)?;
    scope.shutdown().await;
    assert_eq!(approvals, 2);
    Ok(())
}
