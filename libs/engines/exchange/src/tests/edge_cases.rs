//! Exchanges that are refused, or that have unusual parts.

use std::fs;

use reknit_kv::CancellationToken;
use reknit_lsm::{Database, Layer, Rewrite};

use super::node::{Node, PlainFiles};
use super::tree::{self, assert_same};
use crate::error::Error;
use crate::exchange::Exchange;
use crate::trace::{Call, calls_of};

fn node() -> Node {
    Node::with_databases(&["leveldb", "pebble-v1", "pebble-v2"]).with_folders()
}

#[test]
fn the_needs_of_one_device_add_up() {
    let mut node = Node::with_databases(&["leveldb"]);
    let before = tree::read(&node.root);
    for name in ["a", "b"] {
        let folder = node.root.join(name);
        let files = PlainFiles { folder, new: &["file"], removed: &[], bytes: 10_u64.pow(18) };
        node.changes.folders.push(Box::new(files));
    }
    let Err(Error::NoSpace { needed_mb, .. }) = node.prepare() else { panic!("it fits") };
    assert_eq!(needed_mb, 2 * 10_u64.pow(12) + 2);
    assert_same(&tree::read(&node.root), &before);
}

#[test]
fn a_cancelled_or_failed_preparation_leaves_nothing() {
    let mut node = node();
    let before = tree::read(&node.root);
    let cancel = CancellationToken::new();
    cancel.cancel();
    assert!(matches!(Exchange::prepare(&node.changes, &cancel), Err(Error::Cancelled)));
    assert_same(&tree::read(&node.root), &before);

    node.add_folder(node.root.join("last"), &["no/such/folder"], &[]);
    assert!(matches!(node.prepare(), Err(Error::Io { .. })));
    assert_same(&tree::read(&node.root), &before);
}

#[test]
fn a_write_to_any_database_outdates_it() {
    let node = node();
    node.prepare().unwrap().finish().unwrap();
    for database in &node.databases {
        let log = database.join("000099.log");
        fs::write(&log, "").unwrap();
        let before = tree::read(&node.root);
        assert!(node.last().unwrap().is_outdated().unwrap());
        assert!(matches!(node.last().unwrap().undo(), Err(Error::Outdated(_))));
        assert_same(&tree::read(&node.root), &before);
        fs::remove_file(log).unwrap();
    }
}

#[test]
fn a_client_that_opened_one_database_is_not_left_barred_from_another() {
    let node = node();
    let mut exchange = node.prepare().unwrap();
    // A crash left only the first database barred, and the client then wrote to the second.
    let lock = node.databases[0].join("LOCK");
    fs::write(node.databases[1].join("000099.log"), "").unwrap();
    let unbarred = tree::read(&node.root);
    fs::rename(&lock, exchange.folder().join("LOCK")).unwrap();
    fs::create_dir(&lock).unwrap();

    assert!(!exchange.is_outdated().unwrap());
    assert!(matches!(exchange.finish(), Err(Error::Outdated(_))));
    assert_same(&tree::read(&node.root), &unbarred);
    assert!(exchange.is_outdated().unwrap());
}

#[test]
fn nothing_is_undone_if_an_old_file_is_gone() {
    let node = node();
    node.prepare().unwrap().finish().unwrap();
    let finished = tree::read(&node.root);
    let old_files = finished.keys().filter(|path| path.parent().unwrap().ends_with("old"));
    assert_eq!(old_files.clone().count(), 16);
    for path in old_files {
        tree::restore(&node.root, &finished);
        fs::remove_file(path).unwrap();
        let before = tree::read(&node.root);
        assert!(matches!(node.last().unwrap().undo(), Err(Error::Io { .. })), "{path:?}");
        assert_same(&tree::read(&node.root), &before);
    }
}

#[test]
fn folders_that_coincide_get_staging_dirs_of_their_own() {
    let mut node = node();
    let before = tree::read(&node.root);
    let (first, second) = (node.databases[0].clone(), node.databases[1].clone());
    node.add_folder(first.clone(), &["side file"], &[]);
    node.add_folder(second.clone(), &["side file"], &[]);
    node.prepare().unwrap().finish().unwrap();
    for database in [first, second] {
        assert_eq!(fs::read_to_string(database.join("side file")).unwrap(), "new side file");
    }
    assert_eq!(node.last().unwrap().staging_dirs().len(), 6);
    node.last().unwrap().undo().unwrap();
    assert_same(&tree::read(&node.root), &before);
}

/// Finishes the exchange, and counts the databases that were barred meanwhile.
fn count_bars(node: &Node) -> usize {
    let calls = calls_of(|| node.prepare().unwrap().finish().unwrap());
    let is_bar = |call: &&Call| matches!(call, Call::CreateDirAll(path) if path.ends_with("LOCK"));
    calls.iter().filter(is_bar).count()
}

#[test]
fn two_databases_are_barred_even_without_folders() {
    assert_eq!(count_bars(&Node::with_databases(&["leveldb", "pebble-v2"])), 2);
}

#[test]
fn an_idle_rewrite_and_an_idle_folder_change_nothing() {
    let mut node = Node::with_databases(&["pebble-v2"]);
    let database = Database::open(&node.databases[0]).unwrap();
    node.changes.databases[0] = Box::new(Rewrite::plan(&database, &Layer::default(), &[]).unwrap());
    node.add_folder(node.root.join("idle"), &[], &["absent"]);
    let before = tree::read(&node.root);
    assert_eq!((node.changes.bytes(), count_bars(&node)), (0, 0));
    node.last().unwrap().remove().unwrap();
    assert_same(&tree::read(&node.root), &before);
}
