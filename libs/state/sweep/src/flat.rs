//! Follows the flat state alongside a walk of the trie.

use std::cmp::Ordering;

use reknit_kv::{CancellationToken, Cursor, ReadError};
use reknit_trie::{B256, Item};
use serde::Serialize;

use crate::cancel::CancelPoller;
use crate::column::Column;
use crate::fault::{Defect, Fault};
use crate::mender::{FlatBelow, Mender};
use crate::reader::StateReader;
use crate::span::Span;

/// How much of the flat state the client reads from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum FlatExtent {
    /// All of it.
    Whole,
    /// The keys up to and including this marker. The client is still generating the rest.
    UpTo(Vec<u8>),
    /// The entries that there are. For any other key it reads the trie.
    Present,
}

impl FlatExtent {
    #[inline]
    fn covers(&self, key: &[u8]) -> bool {
        match self {
            Self::Whole | Self::Present => true,
            Self::UpTo(marker) => key <= marker.as_slice(),
        }
    }
}

/// One cursor over the flat accounts of a span, and one over its flat slots.
pub(crate) struct FlatCursors<'a> {
    pub accounts: FlatCursor<'a, 32>,
    pub slots: FlatCursor<'a, 64>,
}

impl<'a> FlatCursors<'a> {
    pub fn new(
        state: &'a dyn StateReader,
        span: Span,
        extent: &'a FlatExtent,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            accounts: FlatCursor::new(state, Column::Accounts, span, extent, cancel),
            slots: FlatCursor::new(state, Column::Slots, span, extent, cancel),
        }
    }

    /// Skips and counts the entries below a faulty node. The trie has no leaf to compare them with.
    pub fn skip_hole(
        &mut self,
        hole: Span,
        is_in_storage: bool,
        mender: &mut dyn Mender,
    ) -> Result<u64, ReadError> {
        let mut hidden = self.slots.skip(&hole.first.bytes(), &hole.last.bytes(), mender)?;
        if !is_in_storage {
            hidden += self.accounts.skip(&hole.first.account.0, &hole.last.account.0, mender)?;
        }
        Ok(hidden)
    }

    /// The first entry below a faulty node, whose subtree lies wholly in the span.
    pub fn first_below(
        &mut self,
        node: &Item,
        mender: &mut dyn Mender,
    ) -> Result<FlatBelow<'_>, ReadError> {
        let hole = || Span::below(node.owner, &node.path);
        // Where all is lost, every node asks this of a cursor that has ended.
        if node.owner.is_some() && self.slots.peek()?.is_some() {
            let Span { first, last } = hole();
            self.slots.first_in(&first.bytes(), &last.bytes(), mender)
        } else if node.owner.is_none() && self.accounts.peek()?.is_some() {
            let Span { first, last } = hole();
            self.accounts.first_in(&first.account.0, &last.account.0, mender)
        } else {
            Ok(FlatBelow::Empty)
        }
    }

    /// Whether the client reads all below `node` from the flat state.
    pub fn covers(&self, node: &Item) -> bool {
        match self.slots.extent {
            FlatExtent::Whole => true,
            FlatExtent::Present => false,
            extent => extent.covers(&Span::below(node.owner, &node.path).last.bytes()),
        }
    }

    /// Counts the remaining entries, but stops once the count exceeds `limit`.
    pub fn count_left(&mut self, limit: u64) -> Result<u64, ReadError> {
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
    pub fn finish(mut self, mender: &mut dyn Mender) -> Result<(), ReadError> {
        self.accounts.finish(mender)?;
        self.slots.finish(mender)
    }
}

/// A key and its value.
type FlatEntry<'a, const N: usize> = ([u8; N], &'a [u8]);

/// The flat accounts or the flat slots, whose keys have `N` bytes.
pub(crate) struct FlatCursor<'a, const N: usize> {
    cursor: Box<dyn Cursor + 'a>,
    extent: &'a FlatExtent,
    poller: CancelPoller<'a>,
    /// The key of an entry that has been read, but that the walk has not reached.
    ahead: Option<[u8; N]>,
    value: Vec<u8>,
}

impl<'a, const N: usize> FlatCursor<'a, N> {
    fn new(
        state: &'a dyn StateReader,
        column: Column,
        span: Span,
        extent: &'a FlatExtent,
        cancel: &'a CancellationToken,
    ) -> Self {
        let poller = CancelPoller::new(cancel);
        let cursor = state.cursor(column, &span.keys_in(column));
        Self { cursor, extent, poller, ahead: None, value: Vec::new() }
    }

    /// Compares the entry at `key` with the trie's leaf. Entries before it are extra.
    #[inline]
    pub fn compare(
        &mut self,
        key: &[u8; N],
        leaf: &[u8],
        agrees: impl FnOnce(&[u8]) -> bool,
        mender: &mut dyn Mender,
    ) -> Result<(), ReadError> {
        if !self.extent.covers(key) {
            return Ok(());
        }
        if !self.advance_to(key, mender)? {
            if *self.extent == FlatExtent::Present {
                return Ok(());
            }
            return mender.take_fault(fault(Defect::Missing, key), leaf);
        }
        self.ahead = None;
        if !agrees(&self.value) {
            mender.take_fault(fault(Defect::Wrong, key), leaf)?;
        }
        Ok(())
    }

    /// The next key and value, if that key is wanted.
    #[inline]
    pub fn next_if(
        &mut self,
        is_wanted: impl FnOnce(&[u8; N]) -> bool,
    ) -> Result<Option<FlatEntry<'_, N>>, ReadError> {
        self.peek()?;
        Ok(self.ahead.take_if(|key| is_wanted(key)).map(|key| (key, &self.value[..])))
    }

    fn first_in(
        &mut self,
        first: &[u8; N],
        last: &[u8; N],
        mender: &mut dyn Mender,
    ) -> Result<FlatBelow<'_>, ReadError> {
        self.advance_to(first, mender)?;
        Ok(match self.ahead.filter(|key| key <= last) {
            Some(key) => FlatBelow::First(B256::from_slice(&key[N - 32..]), &self.value),
            None => FlatBelow::Empty,
        })
    }

    fn skip(
        &mut self,
        first: &[u8; N],
        last: &[u8; N],
        mender: &mut dyn Mender,
    ) -> Result<u64, ReadError> {
        self.advance_to(first, mender)?;
        let mut skipped = 0;
        while self.peek()?.is_some_and(|key| key <= last) {
            self.ahead = None;
            skipped += 1;
        }
        Ok(skipped)
    }

    fn finish(&mut self, mender: &mut dyn Mender) -> Result<(), ReadError> {
        while let Some(key) = self.peek()? {
            mender.take_fault(fault(Defect::Extra, key), &[])?;
            self.ahead = None;
        }
        Ok(())
    }

    /// Reports the entries before `wanted` as extra, and says whether it is there itself.
    #[inline]
    fn advance_to(&mut self, wanted: &[u8; N], mender: &mut dyn Mender) -> Result<bool, ReadError> {
        while let Some(key) = self.peek()? {
            match key.cmp(wanted) {
                Ordering::Less => mender.take_fault(fault(Defect::Extra, key), &[])?,
                order => return Ok(order == Ordering::Equal),
            }
            self.ahead = None;
        }
        Ok(false)
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<&[u8; N]>, ReadError> {
        while self.ahead.is_none()
            && let Some((key, value)) = self.cursor.next()?
        {
            self.poller.step()?;
            // A key of another length is not a flat entry's. It only shares the client's prefix.
            let Ok(key) = <[u8; N]>::try_from(key) else { continue };
            // An empty value counts as absent.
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
