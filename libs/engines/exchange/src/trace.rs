//! Records the file-system calls of the current thread, for tests.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

/// A call that succeeded.
#[derive(Clone, Debug)]
pub enum Call {
    CreateDirAll(PathBuf),
    /// Creates a file with these contents.
    Write(PathBuf, Rc<[u8]>),
    Link {
        original: PathBuf,
        link: PathBuf,
    },
    Rename {
        from: PathBuf,
        to: PathBuf,
    },
    /// Removes a file, or a directory with all that is in it, if it exists.
    Remove(PathBuf),
    Sync(PathBuf),
}

thread_local! {
    static CALLS: RefCell<Option<Vec<Call>>> = const { RefCell::new(None) };
    /// A test clears this to stand for a file system without hard links.
    pub static HAS_HARD_LINKS: Cell<bool> = const { Cell::new(true) };
}

pub fn record(call: Call) {
    CALLS.with_borrow_mut(|calls| {
        if let Some(calls) = calls {
            calls.push(call);
        }
    });
}

/// Runs `work`, and returns the calls that it made.
pub fn calls_of(work: impl FnOnce()) -> Vec<Call> {
    CALLS.set(Some(Vec::new()));
    work();
    CALLS.take().unwrap()
}
