//! Walks of a store that prefers its reads in the order of their hashes.

use std::sync::Arc;

use parking_lot::Mutex;
use reknit_heal::testing::{FakePeer, MemoryStore, State, holes};
use reknit_heal::{
    AddSource, B256, Batch, Config, Heal, Healer, Item, Keying, Kind, NodeStore, Record, Report,
    StoreError, Table,
};
use reknit_supervise::{RestartPolicy, Scope};

/// Notes the hashes that the level readers ask for.
struct Sorted {
    inner: Arc<MemoryStore>,
    reads: Mutex<Vec<B256>>,
}

impl Sorted {
    fn holding(state: &State) -> Arc<Self> {
        tokio::time::pause();
        let inner = MemoryStore::new(Keying::Hash);
        state.write_to(&inner);
        Arc::new(Self { inner, reads: Mutex::default() })
    }

    /// One reader, so that reads have one order, and levels many times what is sorted at once.
    fn start(self: &Arc<Self>) -> (Scope, actix::Addr<Healer>) {
        let mut config = Config::default();
        config.readers = 1;
        config.chunk_size = 16;
        let scope = Scope::simulated(RestartPolicy::default(), None);
        let healer = Healer::start(&scope, self.clone(), config).unwrap();
        (scope, healer)
    }

    async fn ask(self: &Arc<Self>, request: Heal) -> Report {
        let (scope, healer) = self.start();
        let report = healer.send(request).await.unwrap().unwrap();
        scope.shutdown().await;
        report
    }

    fn passes(&self) -> usize {
        self.reads.lock().chunk_by(|a, b| a <= b).count()
    }
}

impl NodeStore for Sorted {
    fn keying(&self) -> Keying {
        Keying::Hash
    }

    fn prefers_hash_order(&self) -> bool {
        true
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        self.inner.read(item)
    }

    fn read_many(
        &self,
        items: &[Item],
        found: &mut dyn FnMut(Option<&[u8]>),
    ) -> Result<(), StoreError> {
        self.reads.lock().extend(items.iter().map(|item| item.hash));
        self.inner.read_many(items, found)
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.inner.records(table, from, limit)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        self.inner.commit(batch)
    }
}

/// The most steps from the root to any item.
fn depth(state: &State) -> usize {
    let above = |item: &Item| state.items.iter().filter(|(other, _)| other.covers(item)).count();
    state.items.iter().map(|(item, _)| above(item)).max().unwrap()
}

#[actix_rt::test]
async fn each_level_is_one_forward_pass() {
    let state = State::generated(1500, 3, 0);
    let store = Sorted::holding(&state);
    let report = store.ask(Heal::verify(state.root)).await;
    assert!(report.is_complete());
    assert_eq!(report.counts.nodes_read, state.count(Kind::Node) as u64);
    assert!(store.passes() <= depth(&state), "{} passes", store.passes());
    assert_eq!(store.inner.records(Table::Queue, &[], 1).unwrap(), []);
}

#[actix_rt::test]
async fn a_walk_that_is_killed_again_and_again_keeps_its_progress_and_finds_every_hole() {
    let state = State::generated(1500, 4, 0);
    let store = Sorted::holding(&state);
    for (item, _) in state.items.iter().skip(50).step_by(97) {
        store.inner.tamper(item, None);
    }
    let expected = holes(&*store.inner, state.root).len() as u64;
    let request = || Heal::root(state.root).give_up_after(std::time::Duration::ZERO);
    // Few enough commits that some kills fall while a level is being dealt.
    let mut kills = 0;
    while store.reads.lock().len() < state.items.len() / 2 {
        let (scope, healer) = store.start();
        tokio::select! {
            report = healer.send(request()) => panic!("it ended after {kills} kills: {report:?}"),
            () = store.inner.after_commits(3) => scope.shutdown().await,
        }
        kills += 1;
        assert!(kills < 1000, "it makes no progress");
    }
    assert!(kills > 20, "{kills}");
    let report = store.ask(request()).await;
    assert!(report.resumed);
    assert_eq!(report.holes_left, expected);
    assert!(report.counts.nodes_read < state.count(Kind::Node) as u64 - 400);

    let remote = MemoryStore::new(Keying::Hash);
    state.write_to(&remote);
    let (_scope, healer) = store.start();
    healer.do_send(AddSource(FakePeer::new("peer", remote)));
    assert!(healer.send(Heal::root(state.root)).await.unwrap().unwrap().is_complete());
    assert_eq!(holes(&*store.inner, state.root), []);
}

#[actix_rt::test]
async fn a_record_lost_while_its_level_is_sorted_brings_a_full_walk() {
    let state = State::generated(1500, 5, 0);
    let store = Sorted::holding(&state);
    let (_scope, healer) = store.start();
    let healing = healer.send(Heal::root(state.root));
    store.inner.after_commits(60).await;
    let (key, _) = store.inner.records(Table::Queue, &[], usize::MAX).unwrap().swap_remove(3);
    store.inner.tamper_record(Table::Queue, key, None);

    let report = healing.await.unwrap().unwrap();
    assert!(report.is_complete());
    assert!(report.counts.nodes_read > state.count(Kind::Node) as u64);
}
