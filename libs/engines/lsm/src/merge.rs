//! Merges sources into one stream of keys, each with its newest version.

use std::cmp::Ordering;

use crate::error::Result;
use crate::source::{Scope, Source};

pub(crate) struct Merge<'a> {
    sources: Vec<Source<'a>>,
    /// The sources that have not ended, by key and then newest first. One source usually stays in
    /// front for many keys, which here costs one comparison each.
    order: Vec<usize>,
    /// The first two sources are at the same key.
    is_tied: bool,
    scope: Scope,
}

impl<'a> Merge<'a> {
    /// It has no key until its first seek.
    pub fn new(sources: Vec<Source<'a>>, scope: Scope) -> Self {
        Self { order: (0..sources.len()).collect(), sources, is_tied: false, scope }
    }

    /// The source with the newest version of the current key.
    #[inline]
    pub fn newest(&self) -> Option<&Source<'a>> {
        self.order.first().map(|first| &self.sources[*first])
    }

    /// Whether a range deletion hides the current key.
    #[inline]
    pub fn is_covered(&mut self) -> bool {
        let Some(first) = self.order.first() else { return false };
        let newest = &self.sources[*first];
        self.scope.tombstones.covers(newest.key(), newest.trailer().sequence())
    }

    pub fn seek(&mut self, key: &[u8]) -> Result<()> {
        let mut position = 0;
        while let Some(&source) = self.order.get(position) {
            if self.sources[source].seek(key, &mut self.scope)? {
                position += 1;
            } else {
                self.order.remove(position);
            }
        }
        // An insertion sort, since the order is mostly right already.
        for position in (0..self.order.len()).rev() {
            self.sink(position);
        }
        self.find_tie();
        Ok(())
    }

    /// Moves past every version of the current key.
    #[inline]
    pub fn next_key(&mut self) -> Result<()> {
        while self.is_tied {
            if self.sources[self.order[1]].next_key(&mut self.scope)? {
                self.sink(1);
            } else {
                self.order.remove(1);
            }
            self.find_tie();
        }
        let Some(&first) = self.order.first() else { return Ok(()) };
        if self.sources[first].next_key(&mut self.scope)? {
            let leads = |second: &usize| self.sources[first].key() < self.sources[*second].key();
            if self.order.get(1).is_none_or(leads) {
                return Ok(());
            }
            self.sink(0);
        } else {
            self.order.remove(0);
        }
        self.find_tie();
        Ok(())
    }

    /// Moves a source back to its place among those after it, which are in order.
    fn sink(&mut self, mut position: usize) {
        while let Some(&next) = self.order.get(position + 1) {
            let (source, next) = (&self.sources[self.order[position]], &self.sources[next]);
            if source.key().cmp(next.key()).then_with(|| source.cmp_age(next)) != Ordering::Greater
            {
                break;
            }
            self.order.swap(position, position + 1);
            position += 1;
        }
    }

    fn find_tie(&mut self) {
        self.is_tied = match self.order[..] {
            [first, second, ..] => self.sources[first].key() == self.sources[second].key(),
            _ => false,
        };
    }
}
