//! The contents of a directory tree, in memory.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    Directory,
    File(Rc<[u8]>),
}

/// Everything under a root, by absolute path.
pub type Tree = BTreeMap<PathBuf, Item>;

pub fn read(root: &Path) -> Tree {
    let mut tree = Tree::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
            if entry.file_type().unwrap().is_dir() {
                directories.push(entry.path());
                tree.insert(entry.path(), Item::Directory);
            } else {
                tree.insert(entry.path(), Item::File(fs::read(entry.path()).unwrap().into()));
            }
        }
    }
    tree
}

/// Makes the files under `root` those of `tree`. Files that share an `Rc` become hard links.
///
/// A file that is right already stays, because creating files takes most of a test's time.
pub fn restore(root: &Path, tree: &Tree) {
    let mut present = read(root);
    for (path, item) in present.clone().into_iter().rev() {
        let is_right = tree.get(&path) == Some(&item);
        match item {
            Item::Directory if is_right => continue,
            Item::Directory => fs::remove_dir(&path).unwrap(),
            Item::File(_) if is_right && path.metadata().unwrap().nlink() == 1 => continue,
            Item::File(_) => fs::remove_file(&path).unwrap(),
        }
        present.remove(&path);
    }
    let mut files = BTreeMap::new();
    for (path, item) in tree {
        let is_present = present.contains_key(path);
        match item {
            Item::Directory if is_present => {}
            Item::Directory => fs::create_dir(path).unwrap(),
            Item::File(contents) => match files.insert(contents.as_ptr(), path) {
                Some(original) => {
                    fs::remove_file(path).ok();
                    fs::hard_link(original, path).unwrap();
                }
                None if is_present => {}
                None => fs::write(path, contents).unwrap(),
            },
        }
    }
}

/// The paths at which two trees differ.
pub fn differences<'a>(a: &'a Tree, b: &'a Tree) -> Vec<&'a PathBuf> {
    let changed = a.keys().filter(|path| a.get(*path) != b.get(*path));
    changed.chain(b.keys().filter(|path| !a.contains_key(*path))).collect()
}

#[track_caller]
pub fn assert_same(a: &Tree, b: &Tree) {
    assert!(a == b, "the trees differ at {:#?}", differences(a, b));
}
