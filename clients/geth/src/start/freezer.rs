//! What geth makes of its freezers: it opens each table, and cuts them all to the shortest.

use std::collections::BTreeMap;
use std::ops::Range;

use reknit_chain::{Ancient, Chain, History, HistoryKind, Part};
use reknit_driver::Error;
use reknit_freezer::{Opening, Table};

/// One freezer, once geth has brought its tables into line.
#[derive(Debug, Clone, Default)]
pub struct Opened {
    pub is_refused: bool,
    pub items: Range<u64>,
    /// Whether it found a table empty beside full ones, and so hid every item.
    pub hides_all: bool,
}

/// Opening reads every index in full, so it is done once for all predictions.
pub struct OpenedFreezers {
    pub chain: Opened,
    pub histories: BTreeMap<HistoryKind, Opened>,
}

impl OpenedFreezers {
    pub fn new(ancient: &Ancient, chain: &Chain, histories: &[History]) -> Result<Self, Error> {
        let rules = Rules {
            needs_meta: ancient.has_meta_files(),
            // The release that brought this table also began to take an empty one for a new one.
            fills_empty_tables: ancient.chain[&Part::AccessList].exists(),
        };
        let has_own_tail = |part: &Part| matches!(part, Part::AccessList | Part::Blobs);
        let tables = chain.tables.iter().map(|(part, table)| (table, has_own_tail(part)));
        let mut opened =
            Self { chain: rules.open(tables, ancient.offset)?, histories: BTreeMap::new() };
        for history in histories {
            let tables = history.tables.iter().map(|table| (table, false));
            opened.histories.insert(history.kind, rules.open(tables, 0)?);
        }
        Ok(opened)
    }
}

struct Rules {
    needs_meta: bool,
    fills_empty_tables: bool,
}

impl Rules {
    /// Each table comes with whether its tail is its own. `offset` is where an empty table ends.
    fn open<'a>(
        &self,
        tables: impl Iterator<Item = (&'a Table, bool)>,
        offset: u64,
    ) -> Result<Opened, Error> {
        let mut opened = Opened::default();
        let (mut tail, mut ends, mut empty) = (offset, Vec::new(), Vec::new());
        for (table, has_own_tail) in tables {
            match table.opening(self.needs_meta)? {
                Opening::Refused => opened.is_refused = true,
                // It looks up its first visible item, and finds the index too short.
                Opening::Items(items) if table.tail() > items.end => opened.is_refused = true,
                Opening::Items(items) if items.end <= offset && has_own_tail => {}
                Opening::Items(items) if items.end <= offset && self.fills_empty_tables => {
                    empty.push(table)
                }
                Opening::Items(items) => {
                    ends.push(items.end);
                    if !has_own_tail {
                        tail = tail.max(items.start);
                    }
                }
            }
        }
        let end = ends.into_iter().min().unwrap_or(offset);
        if end > offset && !empty.is_empty() {
            opened.is_refused |= empty.iter().any(|table| !table.layout().is_prunable);
            opened.hides_all = true;
            tail = end;
        }
        opened.is_refused |= tail > end;
        opened.items = tail..end;
        Ok(opened)
    }
}
