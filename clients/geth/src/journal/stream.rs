//! Takes RLP apart from front to back, through a window, whatever the size of its lists.
//!
//! Each method takes the `end` of the list that it reads in.

use std::ops::Range;

use alloy_rlp::{Decodable, EMPTY_LIST_CODE, EMPTY_STRING_CODE};
use reknit_driver::Error;

use super::source::Source;

const WINDOW_BYTES: u32 = 1 << 20;
/// The longest number or hash, with its header.
const MAX_SCALAR_BYTES: u32 = 33;
/// A payload of up to this length has it in its first byte.
const MAX_SHORT_LENGTH: u8 = 55;

/// Why the stream cannot go on.
pub enum Stop {
    /// The journal is malformed or ends here, or has a bad sector.
    Broken,
    Failed(Error),
}

pub struct Stream<'a> {
    source: &'a Source,
    position: u32,
    /// The source's size, or the first bad sector that was met.
    readable: u32,
    window: Vec<u8>,
    window_start: u32,
}

impl<'a> Stream<'a> {
    pub fn new(source: &'a Source) -> Self {
        Self { source, position: 0, readable: source.size(), window: Vec::new(), window_start: 0 }
    }

    pub fn position(&self) -> u32 {
        self.position
    }

    /// A number, a flag or a hash.
    pub fn scalar<T: Decodable>(&mut self, end: u32) -> Result<T, Stop> {
        let mut bytes = self.peek(MAX_SCALAR_BYTES, end)?;
        let available = bytes.len();
        let scalar = T::decode(&mut bytes).map_err(|_| Stop::Broken)?;
        self.position += (available - bytes.len()) as u32;
        Ok(scalar)
    }

    /// Enters a list, and gives its end.
    pub fn list(&mut self, end: u32) -> Result<u32, Stop> {
        Ok(self.header(true, end)?.end)
    }

    /// Passes over a string, and gives the place of its payload.
    pub fn string(&mut self, end: u32) -> Result<Range<u32>, Stop> {
        let payload = self.header(false, end)?;
        self.skip_to(payload.end)?;
        Ok(payload)
    }

    /// The place and the payload of a string of at most `longest` bytes.
    pub fn short_string(&mut self, longest: u32, end: u32) -> Result<(u32, &[u8]), Stop> {
        let payload = self.header(false, end)?;
        if self.peek(longest, payload.end)?.len() < payload.len() {
            return Err(Stop::Broken);
        }
        self.position = payload.end;
        let start = (payload.start - self.window_start) as usize;
        Ok((payload.start, &self.window[start..][..payload.len()]))
    }

    pub fn is_at_list(&mut self, end: u32) -> Result<bool, Stop> {
        Ok(self.peek(1, end)?.first().is_some_and(|first| *first >= EMPTY_LIST_CODE))
    }

    /// Reads what it passes over, since geth would meet a bad sector there too.
    pub fn skip_to(&mut self, end: u32) -> Result<(), Stop> {
        while self.window_end() < end {
            self.position = self.window_end();
            if self.peek(1, end)?.is_empty() {
                return Err(Stop::Broken);
            }
        }
        self.position = end;
        Ok(())
    }

    /// Takes an item's header, and gives the place of its payload. Like geth it takes only the
    /// shortest encoding. alloy's decoder would need the whole payload in memory.
    fn header(&mut self, is_list: bool, end: u32) -> Result<Range<u32>, Stop> {
        let (&first, rest) = self.peek(9, end)?.split_first().ok_or(Stop::Broken)?;
        if (first >= EMPTY_LIST_CODE) != is_list {
            return Err(Stop::Broken);
        }
        let code = first.checked_sub(if is_list { EMPTY_LIST_CODE } else { EMPTY_STRING_CODE });
        let (header_length, length) = match code {
            None => (0, 1),
            Some(1) if !is_list && rest.first().is_some_and(|byte| *byte < EMPTY_STRING_CODE) => {
                return Err(Stop::Broken);
            }
            Some(length @ ..=MAX_SHORT_LENGTH) => (1, u64::from(length)),
            Some(code) => {
                let digits =
                    rest.get(..usize::from(code - MAX_SHORT_LENGTH)).ok_or(Stop::Broken)?;
                let length = digits.iter().fold(0, |sum, digit| sum << 8 | u64::from(*digit));
                if digits[0] == 0 || length <= MAX_SHORT_LENGTH.into() {
                    return Err(Stop::Broken);
                }
                (1 + digits.len() as u32, length)
            }
        };
        self.position += header_length;
        if length > u64::from(end - self.position) {
            return Err(Stop::Broken);
        }
        Ok(self.position..self.position + length as u32)
    }

    /// The next `wanted` bytes, or as many as can be read before `end`.
    fn peek(&mut self, wanted: u32, end: u32) -> Result<&[u8], Stop> {
        let end = end.min(self.position.saturating_add(wanted));
        if self.window_end() < end.min(self.readable) {
            self.refill().map_err(Stop::Failed)?;
        }
        let [start, end] =
            [self.position, end.min(self.window_end())].map(|at| (at - self.window_start) as usize);
        Ok(&self.window[start..end])
    }

    fn window_end(&self) -> u32 {
        self.window_start + self.window.len() as u32
    }

    fn refill(&mut self) -> Result<(), Error> {
        let offset = self.window_end();
        self.window.drain(..(self.position - self.window_start) as usize);
        self.window_start = self.position;
        let (kept, wanted) = (self.window.len(), WINDOW_BYTES.min(self.readable - offset) as usize);
        self.window.resize(kept + wanted, 0);
        let read = self.source.read(offset, &mut self.window[kept..])?;
        if read < wanted {
            self.window.truncate(kept + read);
            self.readable = self.window_end();
        }
        Ok(())
    }
}
