//! Notices damage to a database that is open.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::fault::Fault;
use super::inventory::Inventory;
use crate::error::Error;
use crate::parity_files::listing::Listing;

/// Reading a cut file through its map is a SIGBUS, so the files are listed again after this long.
/// A listing costs a system call for each of a few hundred files.
const INTERVAL_MS: u64 = 100;

#[derive(Debug)]
pub struct Watch {
    folder: PathBuf,
    inventory: Mutex<Inventory>,
    started: Instant,
    /// In milliseconds from `started`.
    next_look: AtomicU64,
    /// Once damaged, always.
    damage: OnceLock<String>,
}

impl Watch {
    pub(super) fn new(folder: &Path, inventory: Inventory) -> Self {
        Self {
            folder: folder.into(),
            inventory: Mutex::new(inventory),
            started: Instant::now(),
            next_look: AtomicU64::new(0),
            damage: OnceLock::new(),
        }
    }

    /// Fails if damage is known, or a look at the files now finds some.
    pub fn look(&self) -> Result<(), Error> {
        self.look_unless(|| false)
    }

    /// As [`Self::look`], but it does not wait for work that has [paused](Self::pause) the watch.
    pub fn look_unless_paused(&self) -> Result<(), Error> {
        match self.inventory.try_lock_for(Duration::from_millis(INTERVAL_MS)) {
            Some(mut inventory) => self.compare(&mut inventory),
            None => self.verdict(),
        }
    }

    /// As [`Self::look`], but cheap enough for every read.
    pub fn look_if_due(&self) -> Result<(), Error> {
        let is_recent = || self.now() < self.next_look.load(Ordering::Relaxed);
        if is_recent() { self.verdict() } else { self.look_unless(is_recent) }
    }

    /// Runs `work`, which may replace an index. A look meanwhile could miss both the old and the new.
    pub fn pause<T>(&self, work: impl FnOnce() -> T) -> T {
        let _inventory = self.inventory.lock();
        work()
    }

    /// Runs `work` on parity-db, unless the database is damaged. It is, if parity-db panics.
    pub fn guard<T>(
        &self,
        work: impl FnOnce() -> parity_db::Result<T>,
    ) -> Result<parity_db::Result<T>, Error> {
        self.look_if_due()?;
        let cause = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Err(error)) if is_corruption(&error) => error.to_string(),
            Ok(result) => return Ok(result),
            Err(_) => "parity-db panicked on it".into(),
        };
        Err(self.error(self.damage.get_or_init(|| cause)))
    }

    /// Takes on damage that an audit has found.
    pub fn note_damage(&self, cause: &str) {
        self.damage.get_or_init(|| cause.into());
    }

    fn look_unless(&self, is_needless: impl Fn() -> bool) -> Result<(), Error> {
        let mut inventory = self.inventory.lock();
        if is_needless() { self.verdict() } else { self.compare(&mut inventory) }
    }

    fn compare(&self, inventory: &mut Inventory) -> Result<(), Error> {
        self.verdict()?;
        let listing = match Listing::read(&self.folder) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Some(Listing::default()),
            // A process that is out of descriptors cannot look, and has learnt nothing.
            listing => listing.ok(),
        };
        if let Some(listing) = listing {
            match inventory.check_presence(&listing) {
                Err(Fault::Damage(cause)) => _ = self.damage.set(cause),
                _ => inventory.follow(&listing),
            }
        }
        self.next_look.store(self.now() + INTERVAL_MS, Ordering::Relaxed);
        self.verdict()
    }

    fn verdict(&self) -> Result<(), Error> {
        self.damage.get().map_or(Ok(()), |cause| Err(self.error(cause)))
    }

    fn error(&self, cause: &str) -> Error {
        Error::Damaged { path: self.folder.clone(), cause: cause.into() }
    }

    fn now(&self) -> u64 {
        self.started.elapsed().as_millis() as u64
    }
}

fn is_corruption(error: &parity_db::Error) -> bool {
    match error {
        parity_db::Error::Background(error) => is_corruption(error),
        error => matches!(error, parity_db::Error::Corruption(_)),
    }
}
