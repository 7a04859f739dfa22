//! What format version 1 stored must open whole in every later release. Never rewrite the fixture.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reknit::evidence::testing::samples;
use reknit::evidence::{ActiveSet, Answer, Archive, Config, Holding, Host, Item, Setup};
use reknit::store::DataDir;
use reknit::supervise::Scope;
use serde_json::{Value, json};

use crate::common::Site;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn unpack() -> (Site, Value) {
    let facts = std::fs::read(format!("{FIXTURE}/facts.json")).unwrap();
    (Site::unpacked("format-1/data.tar.gz"), serde_json::from_slice(&facts).unwrap())
}

#[test]
fn its_config_key_and_unfinished_heal_carry_on() {
    let ((site, facts), source) = (unpack(), Site::new());
    assert_eq!(source.generate(40), facts["root"]);
    let peer = source.serve(&[]);
    let config = format!("--config={FIXTURE}/reknit.toml");
    let healed = site.ok(&[
        "heal",
        &config,
        "--root",
        facts["root"].as_str().unwrap(),
        "--peer",
        &peer.address,
    ]);
    assert_eq!(json!([healed["resumed"], healed["nodes_healed"]]), json!([true, 5]));
    site.assert_whole(facts["root"].as_str().unwrap());
    assert_eq!(site.serve(&[&config]).status()["peer_id"], facts["peer_id"]);
}

#[test]
fn a_data_directory_with_a_patch_for_geth_still_works() {
    let site = Site::unpacked("format-1/repair.tar.gz");
    let patch = || std::fs::read_dir(site.datadir().join("repair/db")).unwrap().count();
    let files = patch();
    assert_eq!(site.ok(&["store", "check"])["sound"], true);
    let root = site.generate(40);
    site.assert_whole(&root);
    assert_eq!(patch(), files);
}

/// Evidence expires by wall time, so this host lives when the fixture was written.
struct BackThen(SystemTime);

impl Host for BackThen {
    fn is_active(&self) -> Answer<'_, bool> {
        Box::pin(async { Ok(false) })
    }

    fn active_set(&self) -> Answer<'_, ActiveSet> {
        Box::pin(async { Ok(ActiveSet::default()) })
    }

    fn deliver(&self, _: Holding) -> Answer<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn now(&self) -> SystemTime {
        self.0
    }
}

#[actix_rt::test]
async fn its_evidence_is_all_there() {
    let (site, facts) = unpack();
    let written =
        SystemTime::UNIX_EPOCH + Duration::from_secs(facts["written_at"].as_u64().unwrap());
    let (scope, setup) =
        (Scope::default(), Setup::new(Config::default(), Arc::new(BackThen(written))));
    let archive =
        Archive::open(&scope, &DataDir::open(site.datadir()).unwrap(), setup).await.unwrap();
    let pairs = |item: Item| {
        item.attestations.into_iter().map(move |signed| (item.subject.clone(), signed))
    };
    let held: Vec<_> =
        archive.list().await.unwrap().into_iter().flat_map(|holding| pairs(holding.item)).collect();
    let mut written = samples::of_each_kind()
        .into_iter()
        .flat_map(|subject| pairs(samples::signed(subject, 0..2)));
    assert!(held.len() == 10 && written.all(|pair| held.contains(&pair)));
    scope.shutdown().await;
}
