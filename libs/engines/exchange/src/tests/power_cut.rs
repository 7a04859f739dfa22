//! Cuts the power after every file-system call of an exchange, and checks what is left on disk.
//!
//! docs/dev/testing.md describes the method. `--nocapture` prints the counts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{Hash, Hasher};
use std::path::Path;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_lsm::{Damage, Database};
use xxhash_rust::xxh3::Xxh3Default;

use super::model::Model;
use super::node::Node;
use super::tree::{self, Item, Tree, assert_same};
use crate::exchange::Exchange;
use crate::record::Phase;
use crate::staging::REPAIRS;
use crate::trace::{Call, HAS_HARD_LINKS, calls_of};

/// How many random subsets of what is unsynced survive, at each cut.
const RANDOM_SUBSETS: usize = 3;

#[test]
fn pebble_v1_alone_without_hard_links() {
    HAS_HARD_LINKS.set(false);
    prove(Node::with_databases(&["pebble-v1"]));
}

#[test]
fn pebble_v2_alone() {
    prove(Node::with_databases(&["pebble-v2"]));
}

#[test]
fn leveldb_alone() {
    prove(Node::with_databases(&["leveldb"]));
}

#[test]
fn one_database_with_folders() {
    prove(Node::with_databases(&["pebble-v2"]).with_folders());
}

#[test]
fn three_databases_with_folders() {
    prove(Node::with_databases(&["leveldb", "pebble-v1", "pebble-v2"]).with_folders());
}

/// What the caller has been told, and so what a power cut must not take back.
#[derive(Clone, Copy, PartialEq, Hash)]
enum Promise {
    /// An operation is under way, so the files may be old or new.
    Nothing,
    Finished,
    /// The files are new, and the old ones may be gone.
    Removing,
    Undone,
}

/// What the engine's reader finds in a database.
#[derive(PartialEq)]
struct Reading {
    contents: BTreeMap<Vec<u8>, Vec<u8>>,
    damage: Vec<Damage>,
}

fn read(database: &Path) -> Reading {
    let database = Database::open(database).unwrap();
    database.verify_tables(|_| true).unwrap();
    let mut contents = BTreeMap::new();
    let mut cursor = database.cursor(&[], &[]);
    while let Some((key, value)) = cursor.next().unwrap() {
        contents.insert(key.to_vec(), value.to_vec());
    }
    Reading { contents, damage: database.damage() }
}

/// All that the client has before the exchange, or after it.
struct Version {
    tree: Tree,
    readings: Vec<Reading>,
}

impl Version {
    fn on_disk(node: &Node) -> Self {
        let readings = node.databases.iter().map(|database| read(database)).collect();
        Self { tree: without_repairs(tree::read(&node.root)), readings }
    }
}

fn without_repairs(mut tree: Tree) -> Tree {
    tree.retain(|path, _| !path.iter().any(|name| name == REPAIRS));
    tree
}

fn prove(node: Node) {
    let old = Version::on_disk(&node);
    let prepare = calls_of(|| drop(node.prepare().unwrap()));
    let finish = calls_of(|| node.last().unwrap().finish().unwrap());
    let new = Version::on_disk(&node);
    for (old, new) in old.readings.iter().zip(&new.readings) {
        let mut patched = old.contents.clone();
        patched.insert(b"patched".into(), b"yes".into());
        assert!(new.contents == patched && new.damage.is_empty() && !old.damage.is_empty());
    }

    let mut model = Model::new(&node.root, &old.tree);
    let random = ChaCha8Rng::seed_from_u64(1);
    let mut proof = Proof { node, old, new, random, cuts: 0, checked: HashSet::new() };
    proof.replay(&mut model, &prepare, Promise::Nothing);
    proof.replay_with_kills(&mut model, &finish);
    proof.cut_power(&model, Promise::Finished);

    let remove = proof.record(&model, |exchange| exchange.remove().unwrap());
    proof.replay(&mut model.clone(), &remove, Promise::Removing);

    let undo = proof.record(&model, |exchange| exchange.undo().unwrap());
    proof.replay_with_kills(&mut model, &undo);
    proof.cut_power(&model, Promise::Undone);

    let calls = prepare.len() + finish.len() + remove.len() + undo.len();
    println!("{calls} calls, {} power cuts, {} states", proof.cuts, proof.checked.len());
}

struct Proof {
    node: Node,
    old: Version,
    new: Version,
    random: ChaCha8Rng,
    cuts: usize,
    /// The hashes of the states that have been checked.
    checked: HashSet<u64>,
}

impl Proof {
    /// The calls that `operation` makes on the files of `model`. Empty if they hold no exchange.
    fn record(&self, model: &Model, operation: fn(Exchange)) -> Vec<Call> {
        tree::restore(&self.node.root, &model.cached());
        let calls = calls_of(|| match self.node.last() {
            Some(exchange) => operation(exchange),
            None => Exchange::clear_scratch(&self.node.databases[0]).unwrap(),
        });
        // The model would stray from the disk if a call had gone unrecorded.
        let mut model = model.clone();
        calls.iter().for_each(|call| model.apply(call));
        assert_same(&model.cached(), &tree::read(&self.node.root));
        calls
    }

    fn replay(&mut self, model: &mut Model, calls: &[Call], promise: Promise) {
        for call in calls {
            model.apply(call);
            self.cut_power(model, promise);
        }
    }

    /// Also kills the process on the way, and cuts the power while the next one finishes or
    /// undoes the exchange. That one builds on changes that it sees, but that nobody has synced.
    fn replay_with_kills(&mut self, model: &mut Model, calls: &[Call]) {
        let operations: [fn(Exchange); 2] =
            [|mut exchange| exchange.finish().unwrap(), |exchange| exchange.undo().unwrap()];
        for (position, call) in calls.iter().enumerate() {
            model.apply(call);
            self.cut_power(model, Promise::Nothing);
            // The process is killed just before a sync, when the most is unsynced.
            if matches!(call, Call::Sync(_))
                || !matches!(calls.get(position + 1), Some(Call::Sync(_)))
            {
                continue;
            }
            for operation in operations {
                let mut resumed = model.clone();
                resumed.kill();
                for call in self.record(model, operation) {
                    if !resumed.has_inherited_changes() {
                        break;
                    }
                    resumed.apply(&call);
                    if !matches!(call, Call::Sync(_)) {
                        self.cut_power(&resumed, Promise::Nothing);
                    }
                }
            }
        }
    }

    /// Of what is unsynced it keeps none, all, the last change alone, and random subsets.
    fn cut_power(&mut self, model: &Model, promise: Promise) {
        self.cuts += 1;
        let count = model.unsynced();
        let mut subsets = BTreeSet::from([vec![false; count], vec![true; count]]);
        subsets.insert((0..count).map(|position| position + 1 == count).collect());
        for _ in 0..RANDOM_SUBSETS {
            subsets.insert((0..count).map(|_| self.random.random()).collect());
        }
        for subset in subsets {
            let tree = model.after_power_cut(&subset);
            let mut hasher = Xxh3Default::new();
            (&tree, promise).hash(&mut hasher);
            if self.checked.insert(hasher.finish()) {
                tree::restore(&self.node.root, &tree);
                self.check_what_the_client_finds(&tree);
                if promise != Promise::Removing {
                    self.check_no_old_file_is_lost(&tree);
                }
                self.check_recovery(&tree, promise);
            }
        }
    }

    /// Every database and folder is old, or every one is new, or every database is barred.
    fn check_what_the_client_finds(&self, tree: &Tree) {
        let databases = &self.node.databases;
        let is_barred =
            |database: &Path| tree.get(&database.join("LOCK")) == Some(&Item::Directory);
        if databases.iter().all(|database| is_barred(database)) {
            let is_alone = databases.len() == 1 && self.node.changes.folders.is_empty();
            assert!(!is_alone, "a database alone needs no bar");
            return;
        }
        let readings: Vec<_> = databases.iter().map(|database| read(database)).collect();
        let found = self.plain_files(tree);
        let is_found = |version: &Version| {
            readings == version.readings && found == self.plain_files(&version.tree)
        };
        assert!(is_found(&self.old) || is_found(&self.new), "a mixture: {:#?}", tree.keys());
    }

    fn plain_files(&self, tree: &Tree) -> Tree {
        let is_plain = |path: &Path| {
            self.node.changes.folders.iter().any(|files| path.parent() == Some(files.folder()))
        };
        let mut files = tree.clone();
        files.retain(|path, item| *item != Item::Directory && is_plain(path));
        files
    }

    /// Each old file is in its place, or in a staging directory of its folder.
    fn check_no_old_file_is_lost(&self, tree: &Tree) {
        for (path, item) in &self.old.tree {
            let staging = path.with_file_name(REPAIRS).join("1");
            let name = path.file_name().unwrap();
            let places = [path.clone(), staging.join("old").join(name), staging.join(name)];
            assert!(places.iter().any(|place| tree.get(place) == Some(item)), "{path:?} is lost");
        }
    }

    /// Finishing gives the new files. Undoing, before or after that, gives the old and nothing else.
    fn check_recovery(&self, tree: &Tree, promise: Promise) {
        let root = &self.node.root;
        let Some(mut exchange) = self.node.last() else {
            assert!(promise != Promise::Finished, "a finished exchange is gone");
            Exchange::clear_scratch(&self.node.databases[0]).unwrap();
            let expected = if promise == Promise::Removing { &self.new } else { &self.old };
            return assert_same(&tree::read(root), &expected.tree);
        };
        match promise {
            Promise::Nothing => {}
            Promise::Finished | Promise::Removing => assert_eq!(exchange.phase(), Phase::Done),
            Promise::Undone => panic!("an undone exchange is back"),
        }
        assert!(!exchange.is_outdated().unwrap());
        exchange.finish().unwrap();
        assert_same(&without_repairs(tree::read(root)), &self.new.tree);
        exchange.undo().unwrap();
        assert_same(&tree::read(root), &self.old.tree);

        tree::restore(root, tree);
        self.node.last().unwrap().undo().unwrap();
        assert_same(&tree::read(root), &self.old.tree);
    }
}
