//! Reads a line or a whole log of geth's, and says what it shows. It needs no database.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use reknit_driver::{Recognition, for_each_line};
use serde::Serialize;

use super::cause::{Cause, Damage};
use super::folders::Folders;
use super::phrases::Phrases;
use super::records::{Record, Splitter};
use super::{signs, text};

/// One cause, and the first record of a log that shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Symptom {
    /// What the record shows.
    pub cause: Cause,
    /// The number of its first line, from 1.
    pub line: u64,
    /// The record, or the telling part of a long one.
    pub excerpt: String,
    /// Whether geth imported blocks afterwards, which it cannot while this cause lasts.
    pub is_past: bool,
}

/// What a line or a log of geth's shows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Explanation {
    symptoms: BTreeMap<Cause, Symptom>,
    folders: Folders,
    has_records: bool,
}

impl Explanation {
    /// Reads `log` to its end, in memory that does not grow with it.
    pub fn read(log: impl Read) -> io::Result<Self> {
        let mut explanation = Self::default();
        let mut splitter = Splitter::default();
        for_each_line(log, |line| splitter.push(line, |record| explanation.absorb(record)))?;
        explanation.absorb(&splitter.into_last());
        Ok(explanation)
    }

    /// Explains `text`.
    pub fn of(text: &str) -> Self {
        // Reading from memory cannot fail.
        Self::read(text.as_bytes()).unwrap_or_default()
    }

    /// One symptom for each cause that the log shows. The one to act on is first.
    pub fn symptoms(&self) -> Vec<&Symptom> {
        let mut symptoms: Vec<&Symptom> = self.symptoms.values().collect();
        // What geth has got over yields to any failure that may still stop it.
        symptoms.sort_by_key(|symptom| {
            if !symptom.is_past {
                (symptom.cause, false)
            } else if symptom.cause.damage() == Damage::None {
                (Cause::PrunedHistory, true)
            } else {
                (Cause::Settings, true)
            }
        });
        symptoms
    }

    /// The cause to act on, if the log shows any.
    pub fn cause(&self) -> Option<Cause> {
        self.symptoms().first().map(|symptom| symptom.cause)
    }

    /// What that cause shows to be damaged.
    pub fn damage(&self) -> Damage {
        self.cause().map_or(Damage::Unknown, Cause::damage)
    }

    /// The `chaindata` folder, if the log names it.
    pub fn database(&self) -> Option<&Path> {
        self.folders.database.as_deref().map(Path::new)
    }

    /// The ancient folder, if the log names one that is not `ancient` in [`Self::database`].
    pub fn moved_ancient(&self) -> Option<&Path> {
        self.folders.moved_ancient().map(Path::new)
    }

    pub(crate) fn recognition(&self) -> Recognition {
        if !self.symptoms.is_empty() {
            Recognition::Cause
        } else if self.has_records {
            Recognition::Format
        } else {
            Recognition::Nothing
        }
    }

    pub(crate) fn absorb(&mut self, record: &Record) {
        // A compressed log may hold the start of a record by chance.
        if record.has_start && !record.text.contains('\0') {
            self.has_records = true;
        }
        let cause = self.judge(&record.text, record.line);
        // Among bare lines, a full disk in one does not explain a lost node in another.
        let may_hide_damage = cause.is_some_and(|cause| cause >= Cause::DiskFault);
        if may_hide_damage && !record.has_start {
            for (line, text) in (record.line..).zip(record.text.lines()) {
                self.judge(text, line);
            }
        }
    }

    fn judge(&mut self, record: &str, line: u64) -> Option<Cause> {
        // A line break may have fallen within a colour code.
        let phrases = Phrases::of(&text::plain(&record.lines().collect::<String>()));
        let is_engines = phrases.has(signs::OPENS_ENGINE);
        if is_engines || phrases.has(signs::OPENS_FREEZER) {
            self.folders.learn(record, is_engines);
        }
        if phrases.has(signs::IMPORTED) {
            for symptom in self.symptoms.values_mut() {
                symptom.is_past = symptom.cause.ends_with_an_import();
            }
        }
        let (cause, position) = phrases.meaning()?;
        if self.symptoms.get(&cause).is_none_or(|known| known.is_past) {
            self.folders.learn(record, is_engines);
            let record = text::plain(record);
            let excerpt = text::excerpt(&record, position);
            let symptom = Symptom { cause, line, excerpt, is_past: false };
            self.symptoms.insert(cause, symptom);
        }
        Some(cause)
    }
}
