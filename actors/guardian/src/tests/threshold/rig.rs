//! A running roster of five, with two more nodes that votes may seat.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reknit_net::memory::Hub;
use reknit_supervise::Scope;
use tokio::time::{sleep, timeout};

use super::table::node_of;
use crate::folder::Folder;
use crate::testing::cluster::{Cluster, founded, key, peer, signed, timing};
use crate::testing::weather::Weather;
use crate::threshold::shares::Shares;
use crate::{Bundle, Error, Scheme, ThresholdKey};

/// Only keeps a broken test from running without end.
pub const PATIENCE: Duration = Duration::from_secs(1800);

pub async fn start(scope: &Scope, dir: &Path, overlap: bool) -> Cluster {
    start_in(Weather::new(0), scope, dir, overlap).await
}

pub async fn start_in(weather: Weather, scope: &Scope, dir: &Path, overlap: bool) -> Cluster {
    let mut timing = timing([8000, 6000, 6000, 2000, 2000]);
    timing.overlap = overlap;
    let work = [Some(Duration::from_millis(20)); 7];
    let mut cluster = Cluster::new(scope, &Hub::default(), dir, founded(5, timing), &work);
    cluster.weather = weather;
    cluster.start_all().await;
    cluster
}

pub async fn with_key(scope: &Scope, dir: &Path) -> (Cluster, ThresholdKey) {
    let cluster = start(scope, dir, false).await;
    let key = cluster.handle(0).generate_key(Scheme::Ed25519).await.unwrap();
    (cluster, key)
}

/// Has `coordinator` sign, and checks the signature.
pub async fn sign(cluster: &Cluster, coordinator: usize, request: &str) -> Result<(), Error> {
    let node = cluster.handle(coordinator);
    let signing = node.sign(request).await?;
    let signature = timeout(PATIENCE, signing.signature()).await.expect("it ends")?;
    node.roster().threshold_key().unwrap().verify(request.as_bytes(), &signature)
}

pub fn shares_file(cluster: &Cluster, node: usize) -> PathBuf {
    cluster.nodes[node].datadir.path().join("guardian/shares")
}

pub fn folder(cluster: &Cluster, node: usize) -> Folder {
    cluster.store(node).folder
}

/// Waits until every seated guardian has a share of the coordinator's sharing.
pub async fn settle(cluster: &Cluster) {
    let is_settled = || {
        let roster = cluster.handle(0).roster();
        let holds = |node| {
            cluster.handle(node).roster().sharing() == roster.sharing()
                && Shares::read(&folder(cluster, node)).unwrap().current(&roster).is_some()
        };
        roster.sharing().is_some_and(|sharing| sharing.fits(roster.head()))
            && roster.head().guardians.iter().map(node_of).all(holds)
    };
    let settled = async {
        while !is_settled() {
            sleep(Duration::from_secs(1)).await;
        }
    };
    timeout(PATIENCE, settled).await.expect("the shares are dealt");
}

/// The vote that has the share of `node` dealt to it again.
pub fn granted_claim(cluster: &Cluster, node: usize) -> Bundle {
    let head = cluster.handle(0).roster().head().clone();
    let mut record = head.child();
    record.grant(cluster.store(node).claim(key(node).public(), peer(node)).unwrap());
    signed(record, head.guardians.iter().map(node_of))
}

/// Changes the node's shares behind their checksum, so that it signs with wrong ones.
pub fn corrupt(cluster: &Cluster, node: usize) {
    let folder = folder(cluster, node);
    let mut shares = serde_json::to_value(Shares::read(&folder).unwrap()).unwrap();
    for share in shares.as_array_mut().unwrap() {
        share["secret"] = "01".repeat(32).into();
    }
    folder.write::<Shares>(&serde_json::from_value(shares).unwrap()).unwrap();
}
