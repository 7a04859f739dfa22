//! Checks and repairs of real RocksDB files in Fukuii's layout.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use alloy_primitives::{B256, hex};
use reknit_driver::{DamageKind, Engine, Error, Plan, Registry, Report, Setup, Sources, Summary};
use reknit_heal::testing::{FakePeer, MemoryStore, State, holes};
use reknit_heal::{Keying, Kind};
use reknit_supervise::Scope;
use tempfile::TempDir;

use crate::error::NoState;
use crate::testing::{Fukuii, Wrapper};

const CLIENTS: Registry = Registry(&[&crate::Fukuii]);

struct Target {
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

impl Target {
    /// With its state in tables, and its best block in the log.
    fn new(wrapper: Wrapper) -> Self {
        let (home, own) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let target = Self { home, own, wrapper, state: State::generated(1500, 1, 0) };
        let fukuii = target.open();
        target.state.items.iter().for_each(|(item, value)| fukuii.put(item, Some(value)));
        fukuii.set("b", b"body", Some(&[7; 5000]));
        fukuii.flush();
        fukuii.add_block(200, target.state.root);
        target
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
        CLIENTS.check(&Scope::default(), self.setup()).await
    }

    fn peer(&self) -> Sources {
        let store = MemoryStore::new(Keying::Hash);
        self.state.write_to(&store);
        let mut sources = Sources::default();
        sources.peers = vec![FakePeer::new("peer", store)];
        sources
    }

    async fn plan(&self, sources: Sources) -> Plan {
        CLIENTS.lock(self.setup()).unwrap().plan(&Scope::default(), sources).await.unwrap()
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
        let target = Target::new(wrapper);
        let sound = target.check().await.unwrap();
        assert!(sound.is_complete());
        assert_eq!((sound.engine, sound.root), (Engine::RocksDb, Some(target.state.root)));
        assert_eq!(sound.nodes_read, target.state.count(Kind::Node) as u64);

        let harmed = target.damage();
        let before = target.files();
        assert_eq!(target.check().await.unwrap().faults.nodes, harmed.holes);
        let planned = target.plan(target.peer()).await.discard().await.unwrap();
        assert_eq!(planned.written.nodes + planned.written.codes, harmed.lost_values);
        assert!(!planned.is_complete() && !planned.next_step().may_start);
        assert_eq!(target.files(), before);

        let summary = target.repair(target.peer()).await;
        assert!(summary.is_complete() && summary.kept.is_some());
        CLIENTS.lock(target.setup()).unwrap().undo().unwrap();
        assert_eq!(target.files(), before);

        target.repair(target.peer()).await;
        let fukuii = target.open();
        for (item, value) in &target.state.items {
            assert_eq!(fukuii.get(item).as_ref(), Some(value));
        }
        drop(fukuii);
        let undone = CLIENTS.lock(target.setup()).unwrap().undo();
        assert!(matches!(undone, Err(Error::WrittenSince { .. })));
    }
}

#[actix_rt::test]
async fn values_that_a_killed_repair_had_found_do_not_pass_for_the_databases() {
    let target = Target::new(Wrapper::Basic);
    let harmed = target.damage();
    drop(target.plan(target.peer()).await);
    let report = target.check().await.unwrap();
    assert_eq!((report.resumed, report.faults.nodes), (false, harmed.holes));
}

#[actix_rt::test]
async fn an_interrupted_check_resumes_unless_fukuii_has_run() {
    let target = Target::new(Wrapper::Basic);
    let harmed = target.damage();
    for has_run in [false, true] {
        let (scope, setup) = (Scope::default(), target.setup());
        let mut progress = setup.progress();
        let interrupt = async {
            progress.changed().await.unwrap();
            scope.cancel();
        };
        let (result, ()) = tokio::join!(CLIENTS.check(&scope, setup), interrupt);
        assert!(matches!(result, Err(Error::Interrupted { is_saved: true, .. })), "{result:?}");
        if has_run {
            target.open();
        }
        let report = target.check().await.unwrap();
        assert_eq!((report.resumed, report.faults.nodes), (!has_run, harmed.holes));
    }
}

#[actix_rt::test]
async fn a_backup_in_another_mode_gives_what_it_has_and_the_rest_is_left() {
    let (target, backup) = (Target::new(Wrapper::Basic), Target::new(Wrapper::Archive));
    target.damage();
    let nowhere = target.state.items[2].0;
    backup.open().put(&nowhere, None);
    // Otherwise their tables would still have it.
    for fukuii in [target.open(), backup.open()] {
        fukuii.db.compact_range_cf(
            &fukuii.db.cf_handle("n").unwrap(),
            None::<&[u8]>,
            None::<&[u8]>,
        );
    }
    let mut sources = Sources::default();
    sources.folders = vec![backup.home.path().into()];
    let summary = target.repair(sources).await;
    assert!(summary.written.nodes > 50 && !summary.is_complete());
    assert_eq!((summary.left.nodes, summary.left.codes), (1, 0));
    let left = fs::read_to_string(summary.left_list.unwrap()).unwrap();
    assert!(left.contains(&nowhere.hash.to_string()), "{left}");
}

#[actix_rt::test]
async fn a_node_without_its_wrapper_is_wrong() {
    let target = Target::new(Wrapper::Basic);
    let (root, bare) = &target.state.items[0];
    target.open().set("n", root.hash.as_slice(), Some(bare));
    let summary = target.repair(target.peer()).await;
    assert_eq!((summary.found.faults.nodes, summary.written.nodes), (1, 1));
    assert_eq!(target.open().get(root).as_ref(), Some(bare));
}

#[actix_rt::test]
async fn the_root_is_the_one_that_fukuii_will_use() {
    let target = Target::new(Wrapper::Archive);
    let root = async || target.check().await.map(|report| report.root.unwrap());
    let reason = async || match root().await {
        Err(Error::NoState(reason)) => *reason.downcast::<NoState>().unwrap(),
        other => panic!("{other:?}"),
    };
    let note = |key, value: &str| target.open().note(key, value);
    let (newer, pivot) = (B256::repeat_byte(1), B256::repeat_byte(2));

    let old_hash = {
        let fukuii = target.open();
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
    assert_eq!(reason().await, NoState::NoBestBlock);
    target.open().set("t", &[], Some(b"a node by path"));
    assert_eq!(reason().await, NoState::NewerLayout);
}

#[actix_rt::test]
async fn a_damaged_file_is_replaced() {
    type Harm = fn(&Path);
    let lose: Harm = |path| fs::remove_file(path).unwrap();
    let cut: Harm = |path| fs::write(path, &fs::read(path).unwrap()[..9000]).unwrap();
    let garble_end: Harm = |path| [0.995, 0.998].into_iter().for_each(|share| flip(path, share));
    let harms: [(&str, Harm); 8] = [
        (".sst", |path| flip(path, 0.3)),
        (".sst", |path| flip(path, 0.99999)),
        (".sst", cut),
        (".sst", lose),
        ("MANIFEST", |path| flip(path, 0.3)),
        ("CURRENT", lose),
        ("MANIFEST", garble_end),
        ("MANIFEST", lose),
    ];
    for (name_part, harm) in harms {
        let target = Target::new(Wrapper::Basic);
        // From this node in the log, the pruning mode is known even if the table is lost.
        let (item, value) = &target.state.items[1];
        target.open().put(item, Some(value));
        let file = target.largest(name_part);
        harm(&file);
        let summary = target.repair(target.peer()).await;
        assert!(summary.found.damage.iter().any(|damage| file.ends_with(&damage.file)), "{file:?}");
        assert!(summary.is_complete(), "{:?}", summary.next_step());
        let fukuii = target.open();
        assert!(
            target.state.items.iter().all(|(item, value)| fukuii.get(item).as_ref() == Some(value))
        );
    }
}

#[actix_rt::test]
async fn a_table_that_has_lost_what_nothing_proves_is_left_alone() {
    let target = Target::new(Wrapper::Basic);
    let tables = target.open().db.live_files().unwrap();
    let bodies = tables.iter().find(|table| table.column_family_name == "b").unwrap();
    fs::remove_file(target.folder().join(bodies.name.trim_start_matches('/'))).unwrap();
    let before = target.files();
    let summary = target.repair(target.peer()).await;
    assert!(!summary.is_complete() && !summary.has_writes());
    assert_eq!(target.files(), before);
}

#[actix_rt::test]
async fn writes_to_a_family_whose_id_is_lost_are_not_dropped() {
    let target = Target::new(Wrapper::Basic);
    let mut fukuii = target.open();
    fukuii.flush();
    for family in ["g", "q"] {
        fukuii.db.drop_cf(family).unwrap();
        fukuii.db.create_cf(family, &Default::default()).unwrap();
        fukuii.set(family, b"key", Some(b"value"));
        if family == "g" {
            fukuii.db.flush_cf(&fukuii.db.cf_handle(family).unwrap()).unwrap();
        }
    }
    drop(fukuii);
    fs::remove_file(target.largest("MANIFEST")).unwrap();
    let error = target.check().await.unwrap_err().to_string();
    assert!(error.contains("column famil"), "{error}");
}

/// RocksDB flushes each family on its own, so the oldest log may have a quiet one's only writes.
#[actix_rt::test]
async fn an_old_log_counts_though_another_family_is_flushed_past_it() {
    let target = Target::new(Wrapper::Basic);
    let fukuii = target.open();
    for (family, key) in [("g", b"quiet"), ("q", b"later"), ("q", b"newer")] {
        fukuii.set(family, key, Some(b"value"));
        fukuii.set("b", key, Some(b"value"));
        fukuii.db.flush_cf(&fukuii.db.cf_handle("b").unwrap()).unwrap();
    }
    drop(fukuii);
    let is_log = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "log");
    let logs: Vec<PathBuf> = target.files().into_keys().filter(is_log).collect();

    let oldest = fs::read(&logs[0]).unwrap();
    fs::write(&logs[0], &oldest[..5]).unwrap();
    assert_eq!(target.check().await.unwrap().damage[0].kind, DamageKind::BadLog);
    fs::write(&logs[0], oldest).unwrap();

    fs::remove_file(&logs[1]).unwrap();
    fs::remove_file(target.largest("MANIFEST")).unwrap();
    target.repair(target.peer()).await;
    let fukuii = target.open();
    assert!(fukuii.db.get_cf(&fukuii.db.cf_handle("g").unwrap(), b"quiet").unwrap().is_some());
}

#[actix_rt::test]
async fn a_damaged_log_is_cut_and_the_nodes_that_it_held_are_fetched() {
    let target = Target::new(Wrapper::Basic);
    target.damage();
    let fukuii = target.open();
    target.state.items.iter().take(800).for_each(|(item, value)| fukuii.put(item, Some(value)));
    drop(fukuii);
    [0.1, 0.1001].into_iter().for_each(|share| flip(&target.largest(".log"), share));

    let summary = target.repair(target.peer()).await;
    assert_eq!(summary.found.damage[0].kind, DamageKind::BadLog);
    assert!(summary.is_log_cut && summary.written.nodes > 0 && summary.is_complete());
}
