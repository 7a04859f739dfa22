//! A file system that keeps no more after a power cut than POSIX promises.
//!
//! - A file's contents are safe once the file is synced. Until then they may be cut short.
//! - A change to a directory's entries is safe once that directory is synced. A rename between two
//!   directories needs both synced, and until then the file has either its old name or its new one.
//! - Changes to different names reach the disk in any order, and those to one name in their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::tree::{Item, Tree};
use crate::trace::Call;

/// A position in [`Model::inodes`].
type Inode = usize;
const ROOT: Inode = 0;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Name {
    directory: Inode,
    name: OsString,
}

type Entries = BTreeMap<Name, Inode>;

/// An atomic change to one or two directory entries.
#[derive(Clone)]
struct Change {
    removed: Option<Name>,
    added: Option<(Name, Inode)>,
    unsynced_directories: BTreeSet<Inode>,
    /// Whether the process that made it was killed afterwards.
    is_inherited: bool,
}

impl Change {
    fn names(&self) -> impl Iterator<Item = &Name> {
        self.removed.iter().chain(self.added.iter().map(|(name, _)| name))
    }

    fn apply_to(&self, entries: &mut Entries) {
        if let Some(name) = &self.removed {
            entries.remove(name);
        }
        entries.extend(self.added.clone());
    }
}

#[derive(Clone)]
pub struct Model {
    root: PathBuf,
    inodes: Vec<Item>,
    /// The entries that a running process sees.
    cached: Entries,
    /// The entries that survive if every pending change is lost.
    durable: Entries,
    pending: Vec<Change>,
    unsynced_files: BTreeSet<Inode>,
}

impl Model {
    /// A file system on which all of `tree` is durable.
    pub fn new(root: &Path, tree: &Tree) -> Self {
        let mut model = Self {
            root: root.to_owned(),
            inodes: vec![Item::Directory],
            cached: Entries::new(),
            durable: Entries::new(),
            pending: Vec::new(),
            unsynced_files: BTreeSet::new(),
        };
        for (path, item) in tree {
            model.create(path, item.clone());
        }
        model.durable = model.cached.clone();
        model.pending.clear();
        model
    }

    pub fn apply(&mut self, call: &Call) {
        match call {
            Call::CreateDirAll(path) => {
                let missing = path.ancestors().take_while(|path| self.inode(path).is_none());
                for directory in missing.collect::<Vec<_>>().into_iter().rev() {
                    self.create(directory, Item::Directory);
                }
            }
            Call::Write(path, contents) => {
                assert_eq!(self.inode(path), None, "{path:?} is overwritten in place");
                let inode = self.create(path, Item::File(contents.clone()));
                self.unsynced_files.insert(inode);
            }
            Call::Link { original, link } => {
                self.change(None, Some((self.name(link), self.inode(original).unwrap())));
            }
            Call::Rename { from, to } => {
                let inode = self.inode(from).unwrap();
                // A rename between two names of one file does nothing.
                if self.inode(to) != Some(inode) {
                    self.change(Some(self.name(from)), Some((self.name(to), inode)));
                }
            }
            Call::Remove(path) => {
                if self.inode(path).is_some() {
                    self.remove(self.name(path));
                }
            }
            Call::Sync(path) => self.sync(self.inode(path).unwrap()),
        }
    }

    /// Marks the pending changes as those of a process that was killed.
    pub fn kill(&mut self) {
        self.pending.iter_mut().for_each(|change| change.is_inherited = true);
    }

    pub fn has_inherited_changes(&self) -> bool {
        self.pending.iter().any(|change| change.is_inherited)
    }

    /// How many changes and files a power cut may keep or lose.
    pub fn unsynced(&self) -> usize {
        self.pending.len() + self.unsynced_files.len()
    }

    /// What a running process sees, and what a kill leaves.
    pub fn cached(&self) -> Tree {
        self.after_power_cut(&vec![true; self.unsynced()])
    }

    /// What is on disk if just these of the [`Self::unsynced`] changes and files have reached it.
    pub fn after_power_cut(&self, is_kept: &[bool]) -> Tree {
        let (changes, files) = is_kept.split_at(self.pending.len());
        let mut entries = self.durable.clone();
        for (change, is_kept) in self.pending.iter().zip(self.with_predecessors(changes)) {
            if is_kept {
                change.apply_to(&mut entries);
            }
        }
        let mut inodes = self.inodes.clone();
        for (inode, is_kept) in self.unsynced_files.iter().zip(files) {
            if !is_kept && let Item::File(contents) = &mut inodes[*inode] {
                *contents = Rc::from(&contents[..contents.len() / 2]);
            }
        }

        let mut tree = Tree::new();
        let mut directories = vec![(ROOT, self.root.clone())];
        while let Some((directory, path)) = directories.pop() {
            for (name, inode) in children(&entries, directory) {
                let path = path.join(&name.name);
                if inodes[*inode] == Item::Directory {
                    directories.push((*inode, path.clone()));
                }
                tree.insert(path, inodes[*inode].clone());
            }
        }
        tree
    }

    /// Extends a choice of pending changes to the earlier changes of the same names.
    fn with_predecessors(&self, is_chosen: &[bool]) -> Vec<bool> {
        let mut is_chosen = is_chosen.to_vec();
        let mut names = BTreeSet::new();
        for (change, is_chosen) in self.pending.iter().zip(&mut is_chosen).rev() {
            *is_chosen |= change.names().any(|name| names.contains(name));
            if *is_chosen {
                names.extend(change.names());
            }
        }
        is_chosen
    }

    fn sync(&mut self, inode: Inode) {
        self.unsynced_files.remove(&inode);
        let mut is_synced = Vec::new();
        for change in &mut self.pending {
            change.unsynced_directories.remove(&inode);
            is_synced.push(change.unsynced_directories.is_empty());
        }
        let is_durable = self.with_predecessors(&is_synced);
        for (change, is_durable) in std::mem::take(&mut self.pending).into_iter().zip(is_durable) {
            if is_durable {
                change.apply_to(&mut self.durable);
            } else {
                self.pending.push(change);
            }
        }
    }

    fn create(&mut self, path: &Path, item: Item) -> Inode {
        let inode = self.inodes.len();
        self.inodes.push(item);
        self.change(None, Some((self.name(path), inode)));
        inode
    }

    fn remove(&mut self, name: Name) {
        let inside = children(&self.cached, self.cached[&name]).map(|(child, _)| child.clone());
        for child in inside.collect::<Vec<_>>() {
            self.remove(child);
        }
        self.change(Some(name), None);
    }

    fn change(&mut self, removed: Option<Name>, added: Option<(Name, Inode)>) {
        let mut change =
            Change { removed, added, unsynced_directories: BTreeSet::new(), is_inherited: false };
        change.unsynced_directories = change.names().map(|name| name.directory).collect();
        change.apply_to(&mut self.cached);
        self.pending.push(change);
    }

    fn name(&self, path: &Path) -> Name {
        let directory = self.inode(path.parent().unwrap()).unwrap();
        Name { directory, name: path.file_name().unwrap().into() }
    }

    fn inode(&self, path: &Path) -> Option<Inode> {
        path.strip_prefix(&self.root).unwrap().iter().try_fold(ROOT, |directory, name| {
            self.cached.get(&Name { directory, name: name.into() }).copied()
        })
    }
}

fn children(entries: &Entries, directory: Inode) -> impl Iterator<Item = (&Name, &Inode)> {
    let start = |directory| Name { directory, name: OsString::new() };
    entries.range(start(directory)..start(directory + 1))
}
