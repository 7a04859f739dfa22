//! Follows the flat state alongside a walk of the trie.

use std::cmp::Ordering;

use reknit_trie::B256;
use serde::Serialize;

use crate::fault::{Defect, Fault, Report};
use crate::span::{KeyRange, Span};
use crate::store::{Cancellation, Cursor, Error, Store};

/// How much of the flat state geth answers from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum FlatExtent {
    /// All of it.
    Whole,
    /// Keys up to and with this marker, without their prefix. geth is still building the rest.
    UpTo(Vec<u8>),
}

impl FlatExtent {
    #[inline]
    fn covers(&self, key: &[u8]) -> bool {
        match self {
            Self::Whole => true,
            Self::UpTo(marker) => key <= marker.as_slice(),
        }
    }
}

pub(crate) struct Flat<'a> {
    pub accounts: Entries<'a, 32>,
    pub slots: Entries<'a, 64>,
}

impl<'a> Flat<'a> {
    pub fn new(
        store: &'a dyn Store,
        span: Span,
        extent: &'a FlatExtent,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            accounts: Entries::new(store, &span.flat_accounts(), extent, is_cancelled),
            slots: Entries::new(store, &span.flat_slots(), extent, is_cancelled),
        }
    }

    /// Passes the entries below a hole, of which the trie says nothing, and counts them.
    pub fn pass_hole(
        &mut self,
        hole: Span,
        is_in_storage: bool,
        report: &mut Report<'_>,
    ) -> Result<u64, Error> {
        let mut hidden = self.slots.pass(&hole.first.bytes(), &hole.last.bytes(), report)?;
        if !is_in_storage {
            hidden += self.accounts.pass(&hole.first.account.0, &hole.last.account.0, report)?;
        }
        Ok(hidden)
    }

    /// Passes entries until it has counted more than `limit`.
    pub fn count_left(&mut self, limit: u64) -> Result<u64, Error> {
        let mut count = 0;
        while count <= limit
            && (self.accounts.next_if(|_| true)?.is_some()
                || self.slots.next_if(|_| true)?.is_some())
        {
            count += 1;
        }
        Ok(count)
    }

    /// Reports all that is left as extra.
    pub fn finish(mut self, report: &mut Report<'_>) -> Result<(), Error> {
        self.accounts.finish(report)?;
        self.slots.finish(report)
    }
}

/// A key without its prefix, and its value.
type FlatEntry<'a, const N: usize> = ([u8; N], &'a [u8]);

/// The flat accounts or the flat slots, whose keys have `N` bytes after the prefix.
pub(crate) struct Entries<'a, const N: usize> {
    cursor: Box<dyn Cursor + 'a>,
    extent: &'a FlatExtent,
    cancellation: Cancellation<'a>,
    /// The key of an entry that has been read, but that the walk has not reached.
    ahead: Option<[u8; N]>,
    value: Vec<u8>,
}

impl<'a, const N: usize> Entries<'a, N> {
    fn new(
        store: &'a dyn Store,
        range: &KeyRange,
        extent: &'a FlatExtent,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        let cancellation = Cancellation::new(is_cancelled);
        Self { cursor: store.cursor(range), extent, cancellation, ahead: None, value: Vec::new() }
    }

    /// Compares the entry at `key` with the trie's leaf. Those before it have no leaf.
    #[inline]
    pub fn compare(
        &mut self,
        key: &[u8; N],
        leaf: &[u8],
        agrees: impl FnOnce(&[u8]) -> bool,
        report: &mut Report<'_>,
    ) -> Result<(), Error> {
        if !self.extent.covers(key) {
            return Ok(());
        }
        if !self.advance_to(key, report)? {
            report(fault(Defect::Missing, key), leaf);
            return Ok(());
        }
        self.ahead = None;
        if !agrees(&self.value) {
            report(fault(Defect::Wrong, key), leaf);
        }
        Ok(())
    }

    /// The next key and value, if that key is wanted.
    #[inline]
    pub fn next_if(
        &mut self,
        is_wanted: impl FnOnce(&[u8; N]) -> bool,
    ) -> Result<Option<FlatEntry<'_, N>>, Error> {
        self.peek()?;
        Ok(self.ahead.take_if(|key| is_wanted(key)).map(|key| (key, &self.value[..])))
    }

    fn pass(
        &mut self,
        first: &[u8; N],
        last: &[u8; N],
        report: &mut Report<'_>,
    ) -> Result<u64, Error> {
        self.advance_to(first, report)?;
        let mut passed = 0;
        while self.peek()?.is_some_and(|key| key <= last) {
            self.ahead = None;
            passed += 1;
        }
        Ok(passed)
    }

    fn finish(&mut self, report: &mut Report<'_>) -> Result<(), Error> {
        while let Some(key) = self.peek()? {
            report(fault(Defect::Extra, key), &[]);
            self.ahead = None;
        }
        Ok(())
    }

    /// Reports the entries before `wanted` as extra, and says whether it is there itself.
    #[inline]
    fn advance_to(&mut self, wanted: &[u8; N], report: &mut Report<'_>) -> Result<bool, Error> {
        while let Some(key) = self.peek()? {
            match key.cmp(wanted) {
                Ordering::Less => report(fault(Defect::Extra, key), &[]),
                order => return Ok(order == Ordering::Equal),
            }
            self.ahead = None;
        }
        Ok(false)
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<&[u8; N]>, Error> {
        while self.ahead.is_none()
            && let Some((key, value)) = self.cursor.next()?
        {
            self.cancellation.step()?;
            // A hash may start with the same letter by chance.
            let Ok(key) = <[u8; N]>::try_from(&key[1..]) else { continue };
            // geth reads an empty value as no value.
            if !value.is_empty() && self.extent.covers(&key) {
                value.clone_into(&mut self.value);
                self.ahead = Some(key);
            }
        }
        Ok(self.ahead.as_ref())
    }
}

#[cold]
fn fault(defect: Defect, key: &[u8]) -> Fault {
    let (account, slot) = key.split_at(32);
    let account = B256::from_slice(account);
    match B256::try_from(slot) {
        Ok(slot) => Fault::FlatSlot { defect, account, slot },
        Err(_) => Fault::FlatAccount { defect, account },
    }
}
