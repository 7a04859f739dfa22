//! Checks and repairs of real RocksDB files in Fukuii's layout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use alloy_primitives::{B256, hex};
use reknit_heal::testing::{FakePeer, MemoryStore, State, holes};
use reknit_heal::{Item, Keying, Kind};
use reknit_supervise::Scope;
use tempfile::TempDir;

use super::testing::{Fukuii, Wrapper};
use crate::repair::{Held, Plan, Sources, Summary};
use crate::{DamageKind, Engine, Error, NoState, Report, Setup, check};

struct Patient {
    home: TempDir,
    own: TempDir,
    wrapper: Wrapper,
    state: State,
}

struct Harmed {
    lost_values: u64,
    /// The lost nodes that a walk can reach.
    holes: u64,
}

impl Patient {
    /// With its state in tables, and its best block in the log.
    fn new(wrapper: Wrapper) -> Self {
        let (home, own) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let patient = Self { home, own, wrapper, state: State::generated(1500, 1, 0) };
        let fukuii = patient.open();
        patient.state.items.iter().for_each(|(item, value)| fukuii.put(item, Some(value)));
        fukuii.set("b", b"body", Some(&[7; 5000]));
        fukuii.flush();
        fukuii.add_block(200, patient.state.root);
        patient
    }

    fn open(&self) -> Fukuii {
        Fukuii::open(self.home.path(), self.wrapper)
    }

    fn folder(&self) -> PathBuf {
        self.home.path().join("rocksdb")
    }

    /// Loses all below a child of the root, and a code.
    fn damage(&self) -> Harmed {
        let fukuii = self.open();
        let code = self.state.items.iter().rfind(|(item, _)| item.kind == Kind::Code).unwrap();
        let lost: Vec<_> = self.state.below(&self.state.items[1].0).chain([&code.0]).collect();
        lost.iter().for_each(|item| fukuii.put(item, None));

        // Other accounts may share a storage trie that is lost.
        let model = MemoryStore::new(Keying::Hash);
        self.state.write_to(&model);
        lost.iter().for_each(|item| model.tamper(item, None));
        let nodes =
            holes(&*model, self.state.root).into_iter().filter(|hole| hole.kind == Kind::Node);
        let nodes: BTreeSet<B256> = nodes.map(|hole| hole.hash).collect();
        Harmed { lost_values: lost.len() as u64, holes: nodes.len() as u64 }
    }

    fn setup(&self) -> Setup {
        let mut setup = Setup::new(self.home.path());
        setup.datadir = Some(self.own.path().into());
        setup
    }

    async fn check(&self) -> Result<Report, Error> {
        check(&Scope::default(), self.setup()).await
    }

    fn peer(&self) -> Sources {
        let store = MemoryStore::new(Keying::Hash);
        self.state.write_to(&store);
        Sources { peers: vec![FakePeer::new("peer", store)], ..Sources::default() }
    }

    async fn plan(&self, sources: Sources) -> Plan {
        let held = Held::open(self.home.path()).unwrap();
        held.plan(&Scope::default(), self.setup(), sources).await.unwrap()
    }

    async fn repair(&self, sources: Sources) -> Summary {
        self.plan(sources).await.apply().await.unwrap()
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(self.folder()).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (path.clone(), fs::read(path).unwrap_or_default())).collect()
    }

    fn largest(&self, name_part: &str) -> PathBuf {
        let has_part =
            |path: &Path| path.file_name().unwrap().to_str().unwrap().contains(name_part);
        let named = self.files().into_iter().filter(|(path, _)| has_part(path));
        named.max_by_key(|(_, bytes)| bytes.len()).unwrap().0
    }
}

fn flip(path: &Path, share: f64) {
    let mut bytes = fs::read(path).unwrap();
    let offset = (bytes.len() as f64 * share) as usize;
    bytes[offset] ^= 0x10;
    fs::write(path, bytes).unwrap();
}

#[actix_rt::test]
async fn every_mode_is_checked_mended_and_put_back() {
    for wrapper in Wrapper::ALL {
        let patient = Patient::new(wrapper);
        let sound = patient.check().await.unwrap();
        assert!(sound.is_complete());
        assert_eq!((sound.engine, sound.root), (Engine::RocksDb, Some(patient.state.root)));
        assert_eq!(sound.nodes_read, patient.state.count(Kind::Node) as u64);

        let harmed = patient.damage();
        let before = patient.files();
        assert_eq!(patient.check().await.unwrap().faults.nodes, harmed.holes);
        let planned = patient.plan(patient.peer()).await.discard().await.unwrap();
        assert_eq!(planned.written.nodes + planned.written.codes, harmed.lost_values);
        assert_eq!(patient.files(), before);

        let summary = patient.repair(patient.peer()).await;
        assert!(summary.is_complete() && summary.kept.is_some());
        Held::open(patient.home.path()).unwrap().undo().unwrap();
        assert_eq!(patient.files(), before);

        patient.repair(patient.peer()).await;
        let fukuii = patient.open();
        for (item, value) in &patient.state.items {
            assert_eq!(fukuii.get(item).as_ref(), Some(value));
        }
        drop(fukuii);
        let undone = Held::open(patient.home.path()).unwrap().undo();
        assert!(matches!(undone, Err(Error::WrittenSince(_))));
    }
}

#[actix_rt::test]
async fn values_that_a_killed_repair_had_found_do_not_pass_for_the_databases() {
    let patient = Patient::new(Wrapper::Basic);
    let harmed = patient.damage();
    drop(patient.plan(patient.peer()).await);
    let report = patient.check().await.unwrap();
    assert_eq!((report.resumed, report.faults.nodes), (false, harmed.holes));
}

#[actix_rt::test]
async fn an_interrupted_check_resumes_unless_fukuii_has_run() {
    let patient = Patient::new(Wrapper::Basic);
    let harmed = patient.damage();
    for has_run in [false, true] {
        let (scope, setup) = (Scope::default(), patient.setup());
        let mut progress = setup.progress();
        let interrupt = async {
            progress.changed().await.unwrap();
            scope.cancel();
        };
        let (result, ()) = tokio::join!(check(&scope, setup), interrupt);
        assert!(matches!(result, Err(Error::Interrupted { is_saved: true })), "{result:?}");
        if has_run {
            patient.open();
        }
        let report = patient.check().await.unwrap();
        assert_eq!((report.resumed, report.faults.nodes), (!has_run, harmed.holes));
    }
}

#[actix_rt::test]
async fn a_backup_in_another_mode_gives_what_it_has_and_the_rest_is_left() {
    let (patient, backup) = (Patient::new(Wrapper::Basic), Patient::new(Wrapper::Archive));
    patient.damage();
    let nowhere = patient.state.items[2].0;
    backup.open().put(&nowhere, None);
    let sources = Sources { folders: vec![backup.home.path().into()], ..Sources::default() };
    let summary = patient.repair(sources).await;
    assert!(summary.written.nodes > 50 && !summary.is_complete());
    assert_eq!((summary.left.nodes, summary.left.codes), (1, 0));
    let left = fs::read_to_string(summary.left_list.unwrap()).unwrap();
    assert!(left.contains(&nowhere.hash.to_string()), "{left}");
}

#[actix_rt::test]
async fn a_node_without_its_wrapper_is_wrong() {
    let patient = Patient::new(Wrapper::Basic);
    let (root, bare) = &patient.state.items[0];
    patient.open().set("n", root.hash.as_slice(), Some(bare));
    let summary = patient.repair(patient.peer()).await;
    assert_eq!((summary.found.faults.nodes, summary.written.nodes), (1, 1));
    assert_eq!(patient.open().get(root).as_ref(), Some(bare));
}

#[actix_rt::test]
async fn the_root_is_the_one_that_fukuii_will_use() {
    let patient = Patient::new(Wrapper::Archive);
    let root = async || patient.check().await.map(|report| report.root.unwrap());
    let note = |key, value: &str| patient.open().note(key, value);
    let (newer, pivot) = (B256::repeat_byte(1), B256::repeat_byte(2));

    let old_hash = {
        let fukuii = patient.open();
        let hash = fukuii.db.get_cf(&fukuii.db.cf_handle("s").unwrap(), "BestBlockHash");
        fukuii.add_block(300, newer);
        String::from_utf8(hash.unwrap().unwrap()).unwrap()
    };
    note("BestBlockHash", &old_hash);
    assert_eq!(root().await.unwrap(), newer, "the hash is stale");
    note("SnapSyncStateRoot", &hex::encode(pivot));
    note("SnapSyncPivotBlock", "250");
    assert_eq!(root().await.unwrap(), newer, "the snap sync was given up");
    note("SnapSyncPivotBlock", "400");
    assert_eq!(root().await.unwrap(), pivot);
    note("SnapSyncDone", "true");
    assert_eq!(root().await.unwrap(), newer);

    note("BestBlockNumber", "301");
    assert!(matches!(root().await, Err(Error::NoState(NoState::NoBestBlock))));
    patient.open().set("t", &[], Some(b"a node by path"));
    assert!(matches!(root().await, Err(Error::NoState(NoState::NewerLayout))));
}

#[actix_rt::test]
async fn a_damaged_file_is_named_and_nothing_is_written_beside_it() {
    type Harm = fn(&Path);
    let lose: Harm = |path| fs::remove_file(path).unwrap();
    let cut: Harm = |path| fs::write(path, &fs::read(path).unwrap()[..9000]).unwrap();
    let harms: [(&str, Harm, DamageKind); 7] = [
        (".sst", |path| flip(path, 0.3), DamageKind::BadBlock),
        (".sst", |path| flip(path, 0.99999), DamageKind::BadBlock),
        (".sst", cut, DamageKind::CutTable),
        (".sst", lose, DamageKind::LostTable),
        ("MANIFEST", |path| flip(path, 0.3), DamageKind::BadManifest),
        ("MANIFEST", lose, DamageKind::BadManifest),
        ("CURRENT", lose, DamageKind::LostCurrent),
    ];
    for (name_part, harm, kind) in harms {
        let patient = Patient::new(Wrapper::Basic);
        patient.open().put(&Item::root(patient.state.root), None);
        let file = patient.largest(name_part);
        harm(&file);
        let before = patient.files();
        let summary = patient.plan(patient.peer()).await.discard().await.unwrap();
        let [damage] = &summary.found.damage[..] else { panic!("{:?}", summary.found) };
        assert!(file.ends_with(&damage.file) && damage.kind == kind, "{damage}, not {kind}");
        assert!(!summary.has_writes() && !summary.is_complete());
        assert_eq!(patient.files(), before);
    }
}

#[actix_rt::test]
async fn a_damaged_log_is_cut_and_the_nodes_that_it_held_are_fetched() {
    let patient = Patient::new(Wrapper::Basic);
    patient.damage();
    let fukuii = patient.open();
    patient.state.items.iter().take(800).for_each(|(item, value)| fukuii.put(item, Some(value)));
    drop(fukuii);
    flip(&patient.largest(".log"), 0.1);

    let summary = patient.repair(patient.peer()).await;
    assert_eq!(summary.found.damage[0].kind, DamageKind::BadLog);
    assert!(summary.is_log_cut && summary.written.nodes > 0 && summary.is_complete());
}
