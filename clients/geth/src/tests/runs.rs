//! Whole checks of a database in memory: interrupted, resumed, and with shards that die.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use reknit_chain::state_keys;
use reknit_chain::testing::snapshot_of;
use reknit_driver::{Damage, Engine, Error, Location, Report, Session, Setup};
use reknit_ethereum::{Finding, FlatState};
use reknit_kv::{CancellationToken, Cursor, KeyRange, Snapshot, StoreError};
use reknit_supervise::Scope;
use reknit_sweep::testing::State;
use reknit_sweep::{Defect, Fault, Scheme};
use tempfile::TempDir;

use crate::check::diagnosis::CheckDetails;
use crate::check::geth_check::GethCheck;
use crate::error::NoState;
use crate::files::Files;
use crate::surroundings::Surroundings;
use crate::testing::MemoryFiles;

const SCHEMES: [Scheme; 2] = [Scheme::Path, Scheme::Hash];

type BeforeRead = dyn Fn(u64, &Watched) + Send + Sync;

/// Calls `before` with the count of reads so far, and notes the ranges that are read or verified.
struct Watched {
    files: MemoryFiles,
    before: Box<BeforeRead>,
    reads: AtomicU64,
    writes: AtomicU64,
    ranges: Mutex<Vec<KeyRange>>,
}

impl Watched {
    fn new(files: &MemoryFiles, before: impl Fn(u64, &Self) + Send + Sync + 'static) -> Arc<Self> {
        let (reads, writes, ranges) = Default::default();
        Arc::new(Self { files: files.clone(), before: Box::new(before), reads, writes, ranges })
    }

    fn count(&self, range: Option<&KeyRange>) {
        (self.before)(self.reads.fetch_add(1, Ordering::Relaxed), self);
        self.ranges.lock().extend(range.cloned());
    }
}

impl Snapshot for Watched {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.count(None);
        self.files.get(key)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        self.count(Some(range));
        self.files.cursor(range)
    }
}

impl Files for Watched {
    fn folder(&self) -> &Path {
        self.files.folder()
    }

    fn engine(&self) -> Engine {
        self.files.engine()
    }

    fn size(&self, range: &KeyRange) -> u64 {
        self.files.size(range)
    }

    fn verify_metadata(&self, _: &CancellationToken) -> Result<(), Error> {
        self.count(None);
        Ok(())
    }

    fn verify(&self, range: &KeyRange, _: &CancellationToken) -> Result<(), Error> {
        self.count(Some(range));
        Ok(())
    }

    fn surroundings(&self) -> &Surroundings {
        self.files.surroundings()
    }

    fn damage(&self) -> Vec<Damage> {
        self.files.damage()
    }

    fn ancient(&self) -> &reknit_chain::Ancient {
        self.files.ancient()
    }

    fn fingerprint(&self) -> u64 {
        self.files.fingerprint + self.writes.load(Ordering::Relaxed)
    }
}

/// One data directory of reknit's.
struct Rig(TempDir);

impl Rig {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn setup(&self) -> Setup {
        let mut setup = Setup::new("/nonexistent");
        setup.datadir = Some(self.0.path().to_owned());
        setup.config.workers = 2;
        setup.config.save_interval = Duration::from_secs(3600);
        setup
    }

    async fn check(&self, files: &MemoryFiles) -> Result<Report, Error> {
        run(&Scope::default(), Arc::new(files.clone()), self.setup()).await
    }

    /// Cancels a check once it has made that share of its reads.
    async fn interrupt(&self, files: &MemoryFiles, percent: u64) {
        let at = reads_of(files).await * percent / 100;
        let scope = Scope::default();
        let canceller = scope.clone();
        let files = Watched::new(files, move |reads, _| {
            if reads == at {
                canceller.cancel();
            }
        });
        let result = run(&scope, files, self.setup()).await;
        assert!(matches!(result, Err(Error::Interrupted { is_saved: true, .. })), "{result:?}");
    }
}

async fn run(scope: &Scope, files: Arc<dyn Files>, setup: Setup) -> Result<Report, Error> {
    let session = Session::unlocked(scope.clone(), setup, Location::new("geth", files.folder()))?;
    let result = session.check(Arc::new(GethCheck::open(files, &session.setup)?)).await;
    scope.join().await;
    let (mut report, _) = result?;
    report.fault_list = session.close().await?;
    Ok(report)
}

fn details(report: &Report) -> &CheckDetails {
    report.details.get().unwrap()
}

fn is_unchecked(report: &Report, word: &str) -> bool {
    report.not_checked.iter().any(|term| term.word == word)
}

async fn reads_of(files: &MemoryFiles) -> u64 {
    let files = Watched::new(files, |_, _| {});
    run(&Scope::default(), files.clone(), Rig::new().setup()).await.unwrap();
    files.reads.load(Ordering::Relaxed)
}

fn large(scheme: Scheme) -> (State, MemoryFiles) {
    let state = State::generate(5, 3000, scheme);
    let files = MemoryFiles::of(&state);
    (state, files)
}

/// Loses a leaf of the account trie and a code, and spoils every ninth flat slot.
fn damaged(scheme: Scheme) -> (MemoryFiles, [u64; 3]) {
    let (state, mut files) = large(scheme);
    let is_plain = |account| state.slots.iter().all(|(owner, _)| *owner != account);
    let (account, _) = state.accounts.iter().find(|(account, _)| is_plain(**account)).unwrap();
    let key = reknit_trie::Nibbles::unpack(account);
    let mut way =
        state.nodes.iter().filter(|node| node.owner.is_none() && key.starts_with(&node.path));
    files.store.remove(state_keys::item(scheme, way.next().unwrap()));
    files
        .store
        .remove(state_keys::code(state.accounts.values().rev().find_map(|code| *code).unwrap()));
    let spoilt = state.slots.iter().step_by(9);
    spoilt.clone().for_each(|(account, slot)| {
        files.store.put(state_keys::flat_slot(*account, *slot), [0x80])
    });
    (files, [1, 1, spoilt.count() as u64])
}

fn listed(report: &Report) -> Vec<Fault> {
    let list = std::fs::read_to_string(report.fault_list.as_ref().unwrap()).unwrap();
    list.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The findings and the list. A walk names a shared code for whichever account it reads first.
fn settled(report: &Report) -> (Vec<Finding>, Vec<Fault>) {
    let (mut findings, mut list) = (details(report).findings.clone(), listed(report));
    for fault in findings.iter_mut().map(|finding| &mut finding.fault).chain(&mut list) {
        if let (Some("hash"), Fault::Code { account, .. }) = (report.scheme, fault) {
            *account = None;
        }
    }
    (findings, list)
}

fn bad_block(file: &str, offset: u64) -> Damage {
    let damage = serde_json::json!({"file": file, "kind": "bad_block", "offset": offset});
    serde_json::from_value(damage).unwrap()
}

#[actix_rt::test]
async fn a_sound_state_is_complete_and_every_key_is_read_or_verified() {
    for (scheme, has_flat) in [(Scheme::Path, true), (Scheme::Path, false), (Scheme::Hash, true)] {
        let (state, mut files) = large(scheme);
        if !has_flat {
            files.store.remove("SnapshotRoot");
        }
        let (rig, watched) = (Rig::new(), Watched::new(&files, |_, _| {}));
        let setup = rig.setup();
        let progress = setup.progress();
        let report = run(&Scope::default(), watched.clone(), setup).await.unwrap();
        assert!(report.is_complete() && report.fault_list.is_none(), "{report:?}");
        let word = if scheme == Scheme::Path { "path" } else { "hash" };
        assert_eq!((report.scheme, report.root), (Some(word), Some(state.root)));
        assert_eq!(is_unchecked(&report, "flat"), !has_flat);
        let distinct: BTreeSet<_> =
            state.nodes.iter().map(|node| state_keys::item(scheme, node)).collect();
        assert!((distinct.len()..=state.nodes.len()).contains(&(report.nodes_read as usize)));
        assert_eq!(progress.borrow().percent, 100.0);

        let mut ranges = watched.ranges.lock().clone();
        ranges.sort_by(|a, b| a.from.cmp(&b.from));
        let mut covered_to = Vec::new();
        let open_ended = ranges.iter().position(|range| range.to.is_empty()).unwrap();
        for KeyRange { from, to } in &ranges[..=open_ended] {
            assert!(*from <= covered_to, "nothing reads from {covered_to:?} to {from:?}");
            covered_to = covered_to.max(to.clone());
        }
    }
}

#[actix_rt::test]
async fn every_fault_is_counted_and_listed() {
    for scheme in SCHEMES {
        let ((files, expected), rig) = (damaged(scheme), Rig::new());
        let report = rig.check(&files).await.unwrap();
        assert_eq!([report.faults.nodes, report.faults.codes, report.faults.flat], expected);
        assert!(!report.is_complete() && is_unchecked(&report, "below_holes"));
        assert!(matches!(
            details(&report).findings[0].fault,
            Fault::Node { defect: Defect::Missing, .. }
        ));
        // The path scheme's check rebuilds the lost leaf, and so reaches its flat value.
        assert_eq!(
            (details(&report).findings.len(), details(&report).out_of_reach, report.unlisted),
            (100, u64::from(scheme == Scheme::Hash), 0)
        );
        let slots =
            listed(&report).into_iter().filter(|fault| matches!(fault, Fault::FlatSlot { .. }));
        assert_eq!(slots.count() as u64, expected[2]);
    }
}

#[actix_rt::test]
async fn a_resumed_check_finds_the_same_with_fewer_reads() {
    for scheme in SCHEMES {
        let ((mut files, _), first_rig) = (damaged(scheme), Rig::new());
        files.damage = vec![bad_block("1.sst", 0), bad_block("1.sst", 4096), bad_block("2.sst", 0)];
        let whole = first_rig.check(&files).await.unwrap();
        assert_eq!(whole.faults.files, 2);
        for percent in [5, 40, 75] {
            let rig = Rig::new();
            rig.interrupt(&files, percent).await;
            // A new reader has not met the damage in the parts that are done.
            let reopened = MemoryFiles { damage: Vec::new(), ..files.clone() };
            let resumed = rig.check(&reopened).await.unwrap();
            assert!(resumed.resumed && (percent < 75 || resumed.nodes_read < whole.nodes_read));
            assert_eq!((resumed.faults, &resumed.damage), (whole.faults, &whole.damage));
            assert_eq!(settled(&resumed), settled(&whole));
            assert!(!rig.check(&files).await.unwrap().resumed);
        }
    }
}

#[actix_rt::test]
async fn progress_is_void_once_the_database_or_the_checkpoint_has_changed() {
    for scheme in SCHEMES {
        let (files, _) = damaged(scheme);
        let (rig, (_, mended)) = (Rig::new(), large(scheme));
        rig.interrupt(&files, 75).await;
        let report = rig.check(&MemoryFiles { fingerprint: 1, ..mended }).await.unwrap();
        assert!(!report.resumed && report.is_complete());
    }

    let ((files, _), rig) = (damaged(Scheme::Path), Rig::new());
    rig.interrupt(&files, 75).await;
    let mut setup = rig.setup();
    setup.rescan = true;
    assert!(!run(&Scope::default(), Arc::new(files.clone()), setup).await.unwrap().resumed);

    rig.interrupt(&files, 75).await;
    let folders = std::fs::read_dir(rig.0.path()).unwrap().map(|entry| entry.unwrap().path());
    let checkpoint =
        folders.map(|folder| folder.join("unfinished/checkpoint")).find(|path| path.exists());
    let mut stored = std::fs::read(checkpoint.as_ref().unwrap()).unwrap();
    let digit = stored.iter().rposition(u8::is_ascii_digit).unwrap();
    stored[digit] ^= 1;
    std::fs::write(checkpoint.unwrap(), stored).unwrap();
    assert!(!rig.check(&files).await.unwrap().resumed);
}

#[actix_rt::test]
async fn a_shard_that_dies_is_repeated_but_not_for_ever() {
    let (files, expected) = damaged(Scheme::Path);
    let halfway = reads_of(&files).await / 2;
    let rig = Rig::new();
    let flaky = Watched::new(&files, move |reads, _| assert_ne!(reads, halfway));
    let report = run(&Scope::default(), flaky, rig.setup()).await.unwrap();
    assert_eq!([report.faults.nodes, report.faults.codes, report.faults.flat], expected);
    let other_rig = Rig::new();
    assert_eq!(listed(&report), listed(&other_rig.check(&files).await.unwrap()));

    let broken = Watched::new(&files, move |reads, _| assert!(reads < halfway));
    assert!(matches!(run(&Scope::default(), broken, rig.setup()).await, Err(Error::Died(_))));
}

#[actix_rt::test]
async fn a_database_that_changes_meanwhile_gets_no_verdict() {
    let (_, files) = large(Scheme::Path);
    let files = Watched::new(&files, |reads, files| files.writes.store(reads, Ordering::Relaxed));
    assert!(matches!(run(&Scope::default(), files, Rig::new().setup()).await, Err(Error::Changed)));
}

#[actix_rt::test]
async fn a_first_sync_is_no_damage_but_its_files_may_have_some() {
    let (mut files, _) = damaged(Scheme::Path);
    files.store.put("SnapSyncStatus", [1]);
    let rig = Rig::new();
    let Err(Error::NoState(reason)) = rig.check(&files).await else { panic!() };
    assert_eq!(reason.downcast_ref(), Some(&NoState::FirstSync));
    files.damage.push(bad_block("1.sst", 0));
    let report = rig.check(&files).await.unwrap();
    assert_eq!((report.faults.files, report.faults.nodes, report.root), (1, 0, None));
    assert!(is_unchecked(&report, "state"));
}

#[actix_rt::test]
async fn a_hole_in_the_flat_states_older_trie_is_damage_since_a_crash_goes_back_there() {
    let (older, mut files) = large(Scheme::Hash);
    let head = State::generate(6, 50, Scheme::Hash);
    files.store.0.extend(
        snapshot_of(&head).0.into_iter().filter(|(key, _)| key.len() == 32 || key[0] == b'c'),
    );
    files.set_chain(&[older.root, head.root], 0);
    let rig = Rig::new();
    assert_eq!(details(&rig.check(&files).await.unwrap()).flat_state, Some(FlatState::Checked));

    files.store.remove(older.nodes.iter().find(|node| node.owner.is_none()).unwrap().hash);
    let report = rig.check(&files).await.unwrap();
    assert!(report.faults.nodes == 1 && is_unchecked(&report, "flat"));
}

#[actix_rt::test]
async fn a_data_directory_inside_the_checked_folder_is_not_used() {
    let ((files, expected), rig) = (damaged(Scheme::Hash), Rig::new());
    let mut setup = Setup::new(rig.0.path());
    setup.datadir = Some(rig.0.path().join("reknit"));
    let report = run(&Scope::default(), Arc::new(files), setup).await.unwrap();
    assert_eq!((report.faults.flat, report.fault_list), (expected[2], None));
    assert_eq!(std::fs::read_dir(rig.0.path()).unwrap().count(), 0);
}

#[actix_rt::test]
async fn a_flat_state_that_trails_the_head_is_compared_through_its_journal() {
    let (state, mut files) = large(Scheme::Hash);
    let accounts: Vec<_> = state.accounts.keys().copied().collect();
    let (older_root, deleted) = (!state.root, !accounts[7]);
    let created = files.store.remove(state_keys::flat_account(accounts[1]));
    let changed = files.store.remove(state_keys::flat_account(accounts[2]));
    files.store.put(state_keys::flat_account(accounts[2]), &created);
    files.store.put(state_keys::flat_account(deleted), &created);
    files.store.put("SnapshotRoot", older_root);
    assert_eq!(
        details(&Rig::new().check(&files).await.unwrap()).flat_state,
        Some(FlatState::OtherRoot)
    );

    let changes = [(accounts[1], &created[..]), (accounts[2], &changed[..]), (deleted, &[][..])];
    files.set_flat_journal(older_root, state.root, &changes, &[]);
    files.store.remove(state_keys::flat_account(accounts[3]));
    let report = Rig::new().check(&files).await.unwrap();
    assert_eq!((details(&report).flat_state, report.faults.flat), (Some(FlatState::Checked), 1));
    assert_eq!(details(&report).findings[0].fault.account(), Some(accounts[3]));
}
