//! The healer on RocksDB.

use std::sync::Arc;
use std::time::Duration;

use reknit_heal::rocks::RocksStore;
use reknit_heal::rocks::rocksdb::{DB, Options};
use reknit_heal::testing::{FakePeer, MemoryStore, State, holes};
use reknit_heal::{AddSource, B256, Config, Heal, Healer, Item, Keying, Kind, NodeStore, Report};
use reknit_supervise::Scope;

async fn ask(store: &Arc<RocksStore>, peer: &State, request: Heal) -> Report {
    let remote = MemoryStore::new(Keying::Hash);
    peer.write_to(&remote);
    let scope = Scope::default();
    let healer = Healer::start(&scope, store.clone(), Config::default()).unwrap();
    healer.do_send(AddSource(FakePeer::new("peer", remote)));
    let report = healer.send(request).await.unwrap().unwrap();
    scope.shutdown().await;
    report
}

fn host_database(dir: &tempfile::TempDir) -> Arc<DB> {
    let mut options = Options::default();
    options.create_if_missing(true);
    options.create_missing_column_families(true);
    Arc::new(DB::open_cf(&options, dir, ["state", "healer"]).unwrap())
}

#[actix_rt::test]
async fn a_heal_resumes_after_the_store_is_reopened() {
    let (dir, state) = (tempfile::tempdir().unwrap(), State::generated(2000, 1, 0));
    let mut holey = state.clone();
    holey.items.remove(1);
    let open = || Arc::new(RocksStore::open(dir.path()).unwrap());

    let request = Heal::root(state.root).give_up_after(Duration::from_millis(200));
    let first = ask(&open(), &holey, request).await;
    assert!(!first.is_complete());
    let store = open();
    let second = ask(&store, &state, Heal::root(state.root)).await;
    assert!(second.is_complete() && second.resumed);
    let healed = first.counts.nodes_healed + second.counts.nodes_healed;
    assert_eq!(healed, state.count(Kind::Node) as u64);
    assert_eq!(holes(&*store, state.root), []);
}

/// Never rewrite the fixture.
#[actix_rt::test]
async fn a_walk_that_was_stored_while_it_sorted_a_level_resumes() {
    let (dir, state) = (tempfile::tempdir().unwrap(), State::generated(60, 1, 0));
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/rocks-store");
    for file in std::fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    let store = Arc::new(RocksStore::open(dir.path()).unwrap());
    let report = ask(&store, &state, Heal::root(state.root)).await;
    assert!(report.is_complete() && report.resumed);
    assert!((1..state.count(Kind::Node) as u64).contains(&report.counts.nodes_read));
    assert_eq!(report.counts.nodes_healed, 1);
}

#[actix_rt::test]
async fn a_hosts_own_families_are_walked_and_mended() {
    let (dir, state) = (tempfile::tempdir().unwrap(), State::generated(4000, 2, 0));
    let db = host_database(&dir);
    let family = db.cf_handle("state").unwrap();
    let mut lost = 0;
    for (index, (item, value)) in state.items.iter().enumerate() {
        match index % 101 {
            50 => lost += 1,
            _ => db.put_cf(&family, item.hash, value).unwrap(),
        }
    }
    db.flush_cf(&family).unwrap();

    let store = Arc::new(RocksStore::over(db.clone(), "state", "state", "healer").unwrap());
    let report = ask(&store, &state, Heal::root(state.root)).await;
    assert_eq!(report.counts.nodes_healed + report.counts.codes_healed, lost);
    assert_eq!(holes(&*store, state.root), []);

    let refusal = RocksStore::over(db.clone(), "state", "code", "healer").err().unwrap();
    assert!(refusal.to_string().contains(r#"no column family "code""#));
}

#[test]
fn a_batch_of_any_density_reads_as_single_gets_do() {
    let dir = tempfile::tempdir().unwrap();
    let db = host_database(&dir);
    let family = db.cf_handle("state").unwrap();
    let hash = |number: u32| alloy_primitives::keccak256(number.to_be_bytes());
    for number in 0..30_000 {
        db.put_cf(&family, hash(number), hash(number + 1).repeat(4)).unwrap();
        if number % 12_000 == 0 {
            db.flush_cf(&family).unwrap();
        }
    }
    (0..30_000).step_by(7).for_each(|number| db.delete_cf(&family, hash(number)).unwrap());
    let store = RocksStore::over(db.clone(), "state", "state", "healer").unwrap();
    for step in [1, 5, 100, 900, 9000] {
        let hashes = (0..31_000).step_by(step).map(hash).chain([hash(1), B256::ZERO, hash(1)]);
        let items: Vec<Item> = hashes.map(Item::root).collect();
        let mut expected = items.iter().map(|item| store.read(item).unwrap());
        let compare = &mut |value: Option<&[u8]>| {
            assert_eq!(Some(value.map(Vec::from)), expected.next());
        };
        store.read_many(&items, compare).unwrap();
        assert_eq!(expected.next(), None);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_dense_batch_takes_few_read_calls() {
    let read_calls = || -> u64 {
        let io = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        io.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok()).unwrap()
    };
    let dir = tempfile::tempdir().unwrap();
    let db = host_database(&dir);
    let family = db.cf_handle("state").unwrap();
    let hash = |number: u32| alloy_primitives::keccak256(number.to_be_bytes());
    for number in 0..40_000 {
        let value = [1, 2, 3, 4].map(|word| hash(number * 5 + word).0);
        db.put_cf(&family, hash(number), value.as_flattened()).unwrap();
    }
    db.flush_cf(&family).unwrap();
    let store = RocksStore::over(db.clone(), "state", "state", "healer").unwrap();

    // One key in five, and one in a hundred.
    for step in [5, 100] {
        let items: Vec<Item> = (0..40_000).step_by(step).map(hash).map(Item::root).collect();
        let before = read_calls();
        store.read_many(&items, &mut |value| assert!(value.is_some())).unwrap();
        let calls = read_calls() - before;
        assert!(calls < 30, "{calls} calls for {} keys", items.len());
    }
}
