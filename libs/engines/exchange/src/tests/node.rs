//! A client's data directory to exchange files in, made of databases that real engines wrote.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use reknit_kv::CancellationToken;
use reknit_lsm::{Database, LayerWriter, Rewrite};
use tempfile::TempDir;

use crate::changes::{ChangeSet, NewFiles};
use crate::error::Error;
use crate::exchange::Exchange;
use crate::trace::{self, Call};

/// The first two databases lie side by side. The third is far from them, as if on another disk.
const DATABASES: [&str; 3] = ["data/first", "data/second", "disk/third"];

pub struct Node {
    pub root: PathBuf,
    pub databases: Vec<PathBuf>,
    pub changes: ChangeSet,
    _temporary: TempDir,
}

impl Node {
    /// Each database has a flipped bit, so that a table is replaced, and gets a new key.
    pub fn with_databases(engines: &[&str]) -> Self {
        // A file system in memory, where there is one, is several times as fast.
        let temporary = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let root = temporary.path().join("root");
        let mut changes = ChangeSet { databases: vec![], folders: vec![], note: "a note".into() };
        for (engine, name) in engines.iter().zip(DATABASES) {
            let folder = root.join(name);
            copy_damaged(engine, &folder);
            let database = Database::open(&folder).unwrap();
            database.verify_tables(|_| true).unwrap();
            let patch_folder = temporary.path().join(name);
            fs::create_dir_all(&patch_folder).unwrap();
            let mut patch = LayerWriter::new(&database, &patch_folder);
            patch.put(b"patched", b"yes").unwrap();
            let rewrite = Rewrite::plan(&database, patch.flush().unwrap(), &database.damage());
            changes.databases.push(Box::new(Traced(rewrite.unwrap())));
        }
        let databases = changes.databases.iter().map(|files| files.folder().to_owned()).collect();
        Self { root, databases, changes, _temporary: temporary }
    }

    /// Adds a folder inside the first database, one that does not exist yet, and one that is idle.
    pub fn with_folders(mut self) -> Self {
        let freezer = self.databases[0].join("ancient");
        fs::create_dir(&freezer).unwrap();
        for name in ["kept", "removed", "replaced"] {
            fs::write(freezer.join(name), format!("old {name}")).unwrap();
        }
        self.add_folder(freezer, &["added", "replaced"], &["absent", "removed"]);
        self.add_folder(self.root.join("data/triedb/journals"), &["journal"], &[]);
        self.add_folder(self.root.join("data/idle"), &[], &["absent"]);
        self
    }

    pub fn add_folder(&mut self, folder: PathBuf, new: Names, removed: Names) {
        self.changes.folders.push(Box::new(Traced(PlainFiles { folder, new, removed, bytes: 0 })));
    }

    pub fn prepare(&self) -> Result<Exchange, Error> {
        Exchange::prepare(&self.changes, &CancellationToken::new())
    }

    pub fn last(&self) -> Option<Exchange> {
        Exchange::last(&self.databases[0]).unwrap()
    }
}

fn copy_damaged(engine: &str, folder: &Path) {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../lsm/tests/fixtures").join(engine);
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("LOCK"), "").unwrap();
    for entry in fs::read_dir(fixture).unwrap().map(Result::unwrap) {
        let mut contents = fs::read(entry.path()).unwrap();
        if entry.path().extension().is_some_and(|suffix| suffix == "sst" || suffix == "ldb") {
            contents[100] ^= 1;
        }
        fs::write(folder.join(entry.file_name()), contents).unwrap();
    }
}

type Names = &'static [&'static str];

pub struct PlainFiles {
    pub folder: PathBuf,
    pub new: Names,
    pub removed: Names,
    pub bytes: u64,
}

impl NewFiles for PlainFiles {
    fn folder(&self) -> &Path {
        &self.folder
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn write(&self, staging: &Path, _: &CancellationToken) -> io::Result<BTreeSet<String>> {
        for name in self.new {
            fs::write(staging.join(name), format!("new {name}"))?;
        }
        Ok(self.removed.iter().map(|name| name.to_string()).collect())
    }
}

/// Records the files that a [`NewFiles`] leaves as written, and not synced.
struct Traced<T>(T);

impl<T: NewFiles> NewFiles for Traced<T> {
    fn folder(&self) -> &Path {
        self.0.folder()
    }

    fn bytes(&self) -> u64 {
        self.0.bytes()
    }

    fn write(&self, staging: &Path, cancel: &CancellationToken) -> io::Result<BTreeSet<String>> {
        let replaced = self.0.write(staging, cancel)?;
        let paths = fs::read_dir(staging)?.map(|entry| entry.unwrap().path());
        for path in paths.collect::<BTreeSet<_>>() {
            trace::record(Call::Write(path.clone(), fs::read(path)?.into()));
        }
        Ok(replaced)
    }
}
