//! Finds by the index alone which items a damaged or suspect file concerns.

use std::io;
use std::ops::Range;

use crate::format::Location;
use crate::numbers::Numbers;
use crate::opening::Opening;
use crate::table::Table;

/// Items that are located at once.
const CHUNK: u64 = 64 << 10;

impl Table {
    /// Whether geth would keep every item before `end` when it opens this table.
    pub fn opens_up_to(&self, end: u64) -> io::Result<bool> {
        let keeps_all = matches!(self.opening(false)?, Opening::Items(items) if items.end >= end);
        Ok(keeps_all && self.usable()? >= end)
    }

    /// Those of `numbers` that have no place in a data file.
    pub fn misplaced_items(&self, numbers: Range<u64>) -> io::Result<Numbers> {
        self.select(numbers, |location| location.is_none_or(|at| !self.layout.fits(at)))
    }

    /// Those of `numbers` that lie in the data file with this name, if it is one of this table's.
    pub fn items_in(&self, name: &str, numbers: Range<u64>) -> io::Result<Numbers> {
        let Some(file) = self.layout.data_number(name) else { return Ok(Numbers::default()) };
        self.select(numbers, |location| location.is_none_or(|at| at.file == file))
    }

    fn select(
        &self,
        numbers: Range<u64>,
        is_wanted: impl Fn(Option<Location>) -> bool,
    ) -> io::Result<Numbers> {
        let mut selected = Numbers::default();
        for start in numbers.clone().step_by(CHUNK as usize) {
            let locations = self.locate(start..numbers.end.min(start + CHUNK))?;
            for (number, location) in (start..).zip(locations) {
                if is_wanted(location) {
                    selected.insert(number);
                }
            }
        }
        Ok(selected)
    }
}
