//! What a quick check reads besides what a start depends on.

use std::collections::BTreeSet;

use reknit_kv::{KeyRange, KeyRanges};
use reknit_lsm::{Damage, Database};
use serde::Serialize;

use crate::error::{Error, Widening};
use crate::report::{Report, Term};
use crate::setup::Setup;
use crate::words::first_lines;

/// The files that a quick check has read in full, and the keys that a quick repair must prove.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Focus {
    /// The names of the files that the operator or the client suspects, with or without damage.
    pub suspects: BTreeSet<String>,
    /// Whether a repair follows. A check alone stops at the damage, whatever that has lost.
    pub is_repair: bool,
    read_files: BTreeSet<String>,
    /// For each database.
    lost: Vec<KeyRanges>,
    /// What those follow from.
    damage: Vec<Damage>,
}

impl Focus {
    /// None unless the check is quick. It reads every suspect table, and every table in which
    /// reads have met damage, so call it after all that a start needs is read. Blocks.
    pub fn find<'a>(
        setup: &Setup,
        databases: impl IntoIterator<Item = &'a Database>,
    ) -> Result<Option<Self>, Error> {
        if !setup.quick {
            return Ok(None);
        }
        let (suspects, is_repair) = (setup.suspects.clone(), setup.is_repair);
        let mut focus = Self { suspects, is_repair, ..Self::default() };
        for database in databases {
            let mut names = focus.suspects.clone();
            let mut lost = KeyRanges::default();
            if is_repair {
                names.extend(database.damage().into_iter().map(|damage| damage.file));
            }
            focus.read_files.extend(database.verify_named(&names)?);
            if is_repair {
                let damage = database.damage();
                lost = damage.iter().filter_map(|own| own.lost.clone()).collect();
                focus.damage.extend(damage);
            }
            if lost.iter().any(|range| *range == KeyRange::ALL) {
                return Err(Error::needs_full_check("any key may be lost"));
            }
            focus.lost.push(lost);
        }
        Ok(Some(focus))
    }

    /// The keys that the database at this place among all may have lost, and that must be proved.
    pub fn lost(&self, database: usize) -> &KeyRanges {
        &self.lost[database]
    }

    /// Notes a file that is no engine's, and that the client's check will read in full.
    pub fn add_read_file(&mut self, name: &str) {
        self.read_files.insert(name.to_owned());
    }

    /// The names of the files with damage that this focus does not account for.
    pub(super) fn files_beyond(&self, met: &[Damage]) -> Vec<String> {
        let unlabelled = met.iter().cloned().map(|mut damage| {
            // A report puts the database's folder before the name.
            damage.file = damage.file.rsplit('/').next().unwrap_or_default().to_owned();
            damage
        });
        unlabelled.filter(|own| !self.damage.contains(own)).map(|own| own.file).collect()
    }

    /// Says in `report` what was read, and what was not.
    pub(super) fn describe_in(&self, report: &mut Report) {
        report.is_quick = true;
        let list = |names: Vec<&String>| {
            first_lines(names.into_iter().map(|name| format!("{name:?}")), "and more").join(", ")
        };
        if !self.read_files.is_empty() {
            report
                .overview
                .push(format!("Read in full: {}.", list(self.read_files.iter().collect())));
        }
        let stem = |name: &'_ str| name.split('.').next().map(str::to_owned);
        let read: BTreeSet<_> = self.read_files.iter().map(|name| stem(name)).collect();
        let unread: Vec<_> =
            self.suspects.iter().filter(|name| !read.contains(&stem(name))).collect();
        if !unread.is_empty() {
            report.overview.push(format!("Not in use, and not read: {}.", list(unread)));
        }

        let mut terms = vec![Term::new("files", "the rest of the tables")];
        if !report.is_engine_only {
            terms.push(Term::new("state", "the rest of the state"));
            terms.push(Term::new("blocks", "the rest of the blocks"));
        }
        terms.retain(|term| report.not_checked.iter().all(|own| own.word != term.word));
        report.not_checked.splice(..0, terms);
    }
}

impl Error {
    /// For a quick repair whose losses only a full check can place. The driver then runs that.
    #[doc(hidden)]
    pub fn needs_full_check(reason: &'static str) -> Self {
        Self::TooNarrow(Widening::FullCheck(reason))
    }
}
