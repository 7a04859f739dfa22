//! A client that the driver has never heard of, with two databases and no trie. It needs nothing
//! but the driver's public traits, and is the smallest example of them.

use std::any::Any;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::LocalBoxFuture;
use reknit::supervise::Scope;
use reknit_driver::{
    Action, Check, Checkable, Client, Damage, Engine, Error, FaultCounts, Findings, Location,
    NamedCopy, Proposal, ReadBack, Registry, Report, Session, Setup, Sources, Stage, Summary, Task,
    TaskContext, TaskOutput,
};
use reknit_exchange::{ChangeSet, Exchange, NewFiles};
use reknit_lsm::{Database, LayerWriter, Lock, Rewrite};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const CLIENTS: Registry = Registry(&[&Toy, &reknit::geth::Geth]);
const DATABASES: [&str; 2] = ["app.db", "blocks.db"];
/// The toy starts only if each of its databases has this key.
const HEIGHT: &[u8] = b"height";

struct Toy;

impl Client for Toy {
    fn folder_names(&self) -> &[&'static str] {
        &["data"]
    }

    fn locate(&self, folder: &Path) -> Option<Location> {
        let [app, blocks] = DATABASES.map(|name| folder.join(name));
        if !app.is_dir() {
            return None;
        }
        Some(Location { other_databases: vec![blocks], ..Location::new("Toy", &app) })
    }

    fn open_check(&self, location: &Location, _: &Setup) -> Result<Arc<dyn Checkable>, Error> {
        Ok(ToyCheck::open(location)?)
    }

    fn plan_repair<'a>(
        &self,
        session: &'a Session,
        _: Sources,
        _: Vec<NamedCopy>,
    ) -> LocalBoxFuture<'a, Result<Proposal, Error>> {
        Box::pin(async move {
            let check = ToyCheck::open(&session.location)?;
            let (found, ()) = session.check(check.clone()).await?;
            let mut databases: Vec<Box<dyn NewFiles>> = Vec::new();
            for (database, name) in check.databases.iter().zip(DATABASES) {
                let folder = session.workspace.unfinished().join(name);
                fs::create_dir(&folder)?;
                let mut patch = LayerWriter::new(database, &folder);
                patch.put(HEIGHT, b"7")?;
                databases.push(Box::new(Rewrite::plan(database, patch.flush()?, &[])?));
            }
            let mut summary = Summary::unchanged(found);
            summary.written = std::mem::take(&mut summary.left);
            let changes = ChangeSet { databases, folders: Vec::new(), note: Default::default() };
            Ok(Proposal { summary, changes: Some(changes), read_back: Box::new(Toy) })
        })
    }

    fn open_copy(&self, _: &Location) -> Result<Box<dyn Any + Send>, Error> {
        Ok(Box::new(()))
    }
}

impl ReadBack for Toy {
    fn run<'a>(
        self: Box<Self>,
        session: &'a Session,
        _: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            summary.left = session.check(ToyCheck::open(&session.location)?).await?.0.faults;
            Ok(())
        })
    }
}

struct ToyCheck {
    databases: Vec<Database>,
    has_panicked: AtomicBool,
}

impl ToyCheck {
    fn open(location: &Location) -> Result<Arc<Self>, Error> {
        let databases = vec![
            Database::open(&location.database)?,
            Database::open(&location.other_databases[0])?,
        ];
        Ok(Arc::new(Self { databases, has_panicked: AtomicBool::new(false) }))
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct LostHeights(u64);

impl Findings for LostHeights {
    fn merge(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Check for ToyCheck {
    type Task = usize;
    type Findings = LostHeights;
    type Diagnosis = ();

    fn stages(self: &Arc<Self>) -> Result<Vec<Stage<Self>>, Error> {
        Ok(vec![Stage::Tasks(vec![Task::new(0, 1), Task::new(1, 1)])])
    }

    fn subject(&self) -> impl Serialize {}

    fn fingerprint(&self) -> Result<u64, Error> {
        Ok(self.databases.iter().map(Database::fingerprint).fold(0, u64::wrapping_add))
    }

    fn engine(&self) -> Engine {
        self.databases[0].engine()
    }

    fn run_task(
        &self,
        index: usize,
        mut context: TaskContext<'_, LostHeights>,
    ) -> Result<TaskOutput<LostHeights>, Error> {
        assert!(self.has_panicked.swap(true, Ordering::Relaxed), "the first task dies once");
        let is_lost = self.databases[index].get(HEIGHT)?.is_none();
        if is_lost {
            context.fault_list.add(&DATABASES[index]);
        }
        context.fault_list.close();
        Ok(TaskOutput { findings: LostHeights(is_lost.into()), nodes_read: 0 })
    }

    fn damage(&self) -> Vec<Damage> {
        self.databases.iter().flat_map(Database::damage).collect()
    }

    fn count_faults(&self, lost: &LostHeights) -> FaultCounts {
        FaultCounts { metadata: lost.0, ..FaultCounts::default() }
    }

    fn judge(&self, _: LostHeights, report: &mut Report) -> Result<(), Error> {
        report.client = "toy";
        Ok(())
    }
}

struct Node {
    home: TempDir,
    own: TempDir,
}

impl Node {
    fn new() -> Self {
        let node = Self { home: TempDir::new().unwrap(), own: TempDir::new().unwrap() };
        let fixtures =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("libs/engines/lsm/tests/fixtures");
        for (folder, engine) in node.folders().into_iter().zip(["pebble-v2", "leveldb"]) {
            fs::create_dir_all(&folder).unwrap();
            for file in fs::read_dir(fixtures.join(engine)).unwrap().flatten() {
                fs::copy(file.path(), folder.join(file.file_name())).unwrap();
            }
            fs::write(folder.join("LOCK"), "").unwrap();
        }
        node
    }

    fn folders(&self) -> [PathBuf; 2] {
        DATABASES.map(|name| self.home.path().join("data").join(name))
    }

    fn setup(&self) -> Setup {
        let mut setup = Setup::new(self.home.path());
        setup.datadir = Some(self.own.path().into());
        setup
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = self.folders().into_iter().flat_map(fs::read_dir).flatten().flatten();
        entries.map(|file| (file.path(), fs::read(file.path()).unwrap_or_default())).collect()
    }
}

#[actix_rt::test]
async fn it_is_found_checked_mended_and_undone_across_its_databases() {
    let (node, scope) = (Node::new(), Scope::default());
    let before = node.files();
    let report = CLIENTS.check(&scope, node.setup()).await.unwrap();
    assert_eq!((report.client, report.faults.metadata), ("toy", 2));
    assert!(report.next_step().to_string().starts_with("Keep Toy stopped"));
    let list = fs::read_to_string(report.fault_list.unwrap()).unwrap();
    assert_eq!(list, "\"app.db\"\n\"blocks.db\"\n");

    let plan = async || CLIENTS.lock(node.setup())?.plan(&scope, Sources::default()).await;
    let declined = plan().await.unwrap().discard().await.unwrap();
    assert!(!declined.is_complete() && declined.unmendable.is_zero());
    assert_eq!((declined.next_step().action, node.files()), (Action::Confirm, before.clone()));

    let summary = plan().await.unwrap().apply().await.unwrap();
    assert_eq!(summary.next_step().to_string(), "All is mended. Start Toy.");
    assert!(CLIENTS.check(&scope, node.setup()).await.unwrap().is_complete());

    CLIENTS.lock(node.setup()).unwrap().undo().unwrap();
    assert_eq!(node.files(), before);
}

#[actix_rt::test]
async fn a_lock_or_a_write_in_its_second_database_counts_too() {
    let (node, scope) = (Node::new(), Scope::default());
    let [_, blocks] = node.folders();
    let running = Lock::take(&blocks.join("LOCK")).unwrap();
    assert!(matches!(CLIENTS.lock(node.setup()), Err(Error::Running { client: "Toy", .. })));
    drop(running);

    let plan = CLIENTS.lock(node.setup()).unwrap().plan(&scope, Sources::default()).await.unwrap();
    fs::write(blocks.join("000999.log"), "").unwrap();
    assert!(matches!(plan.apply().await, Err(Error::Changed)));
}

#[test]
fn a_host_that_sets_nothing_still_waits_for_a_peer() {
    assert_eq!(Sources::default().patience.as_secs(), 60);
}
