//! Guardians inside a Rust host, started by `Node::builder`.

use std::time::Duration;

use reknit::guardian::{Bundle, DEFAULT_FLOOR, GuardianStore, Key, Record, Scheme, Setup, Timing};
use reknit::{Builder, Node};
use tokio::time::timeout;

/// Starts a coordinator that is told of its guardians only by `Builder::peers`, and gives it
/// `patience` to generate a key. Returns how many guardians it could not call, if it failed.
async fn generate_key(adjust: fn(Builder) -> Builder, patience: Duration) -> Result<(), usize> {
    let folder = tempfile::tempdir().unwrap();
    let (coordinator, keys) = (Key::generate(), [(); 3].map(|()| Key::generate()));
    let seats = keys.iter().map(Key::public).collect();
    let mut roster =
        Bundle::founding(Record::first(coordinator.public(), seats, Timing::default())).unwrap();
    for key in &keys {
        roster = GuardianStore::sign_first(key, &roster, DEFAULT_FLOOR).unwrap();
    }
    let builder = |key: Key| {
        let datadir = folder.path().join(key.public().to_string());
        let mut setup = Setup::default();
        (setup.key, setup.roster) = (Some(key), Some(roster.clone()));
        Node::builder(datadir).guardian(setup)
    };
    let mut nodes = Vec::new();
    for key in keys {
        nodes.push(builder(key).start().await.unwrap());
    }
    let peers = nodes.iter().flat_map(Node::listening).cloned();
    let coordinator = adjust(builder(coordinator).peers(peers)).start().await.unwrap();

    let guardians = coordinator.guardians().unwrap().clone();
    let mut generating = std::pin::pin!(guardians.generate_key(Scheme::Ed25519));
    let result = match timeout(patience, &mut generating).await {
        Ok(key) => {
            assert_eq!(Some(key.unwrap()), guardians.roster().threshold_key());
            Ok(())
        }
        Err(_) => Err(guardians.status().await.unwrap().ceremony.unwrap().unlinked.len()),
    };
    for node in nodes.into_iter().chain([coordinator]) {
        node.shutdown().await.unwrap();
    }
    result
}

#[actix::test]
async fn the_builders_peers_link_guardians() {
    assert_eq!(generate_key(|builder| builder, Duration::from_secs(120)).await, Ok(()));
}

#[actix::test]
async fn separate_peers_link_no_guardian_and_the_status_says_so() {
    let unlinked = generate_key(Builder::separate_guardian_peers, Duration::from_secs(1)).await;
    assert_eq!(unlinked, Err(3));
}

/// actix's macros name `::actix`, which must be the version that reknit uses.
#[test]
fn the_docs_give_the_version_of_actix_that_reknit_uses() {
    let manifest: toml::Table = include_str!("../../Cargo.toml").parse().unwrap();
    let version = manifest["workspace"]["dependencies"]["actix"].as_str().unwrap();
    let (series, _patch) = version.rsplit_once('.').unwrap();
    assert!(include_str!("../../docs/embedding.md").contains(&format!("\nactix = \"{series}\"\n")));
}
