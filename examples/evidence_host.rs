//! A validator with an evidence host of its own. It restarts, asks a peer, and is handed what it
//! missed.
//!
//!     cargo run --example evidence_host

use std::sync::Arc;

use anyhow::{Context, Result};
use reknit::Node;
use reknit::evidence::{
    ActiveSet, Add, Answer, Attestation, Config, Details, Holding, Host, Item, QuorumSubmitted,
    Setup, Signer, StaticHost, Subject,
};
use reknit::net::Identity;
use tokio::sync::mpsc;

struct Validator {
    active_set: ActiveSet,
    recovered: mpsc::Sender<Holding>,
}

impl Host for Validator {
    fn is_active(&self) -> Answer<'_, bool> {
        Box::pin(async { Ok(true) })
    }

    fn active_set(&self) -> Answer<'_, ActiveSet> {
        Box::pin(async { Ok(self.active_set.clone()) })
    }

    fn admit<'a>(&'a self, subject: &'a Subject) -> Answer<'a, bool> {
        Box::pin(async { Ok(subject.chain() == "BTC") })
    }

    /// Succeed only once the evidence is safe with you: until then, it is offered again.
    fn deliver(&self, holding: Holding) -> Answer<'_, ()> {
        Box::pin(async { Ok(self.recovered.send(holding).await?) })
    }
}

fn describe(subject: &Subject) -> String {
    let chain = subject.chain();
    match subject.details() {
        Details::ObservedTx { tx_id, height, coins, .. } => {
            let coins: Vec<_> =
                coins.iter().map(|coin| format!("{} {}", coin.value, coin.asset)).collect();
            format!("{chain} transaction {tx_id} at height {height} pays {}", coins.join(", "))
        }
        Details::NetworkFee { height, transaction_rate, .. } => {
            format!("{chain} fee rate {transaction_rate} at height {height}")
        }
        other => format!("{other:?}"),
    }
}

#[actix::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let keys = [(); 3].map(|()| Identity::generate());

    // A peer that stayed up, and heard two of the three validators live.
    let mut serving = Setup::new(Config::default(), Arc::new(StaticHost::default()));
    serving.collect = false;
    let peer = Node::builder(folder.path().join("peer")).evidence(serving).start().await?;
    for chain in ["BTC", "DOGE"] {
        let fee = Subject::network_fee(chain, 900_000, 250, 12)?;
        let heard = keys[..2].iter().map(|key| Attestation::sign(&fee, key)).collect();
        peer.evidence().context("no part")?.pool().send(Add::new(Item::new(fee, heard))).await??;
    }

    let (recovered, mut inbox) = mpsc::channel(16);
    let active_set = ActiveSet::default()
        .with_peers(peer.listening().to_vec())
        .with_signers(keys.iter().map(Signer::from));
    let setup = Setup::new(Config::default(), Arc::new(Validator { active_set, recovered }));
    let node = Node::builder(folder.path().join("node")).evidence(setup).start().await?;
    let evidence = node.evidence().context("no part")?;

    let holding = inbox.recv().await.context("nothing was delivered")?;
    let Item { subject, attestations, .. } = &holding.item;
    println!("recovered {} attestations: {}", attestations.len(), describe(subject));
    assert_eq!(describe(subject), "BTC fee rate 12 at height 900000");
    assert_eq!((subject.chain(), holding.quorum), ("BTC", Some(true)));
    // Here a validator submits `holding.item.encode()` to its chain, and then says so.
    evidence.pool().send(QuorumSubmitted::new(holding.id)).await??;
    assert_eq!(evidence.archive().list().await?.len(), 1, "the DOGE fee was not admitted");

    node.shutdown().await?;
    Ok(peer.shutdown().await?)
}
