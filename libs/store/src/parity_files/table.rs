//! A value table: a header, then slots of one size.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::listing::Name;

/// What a hashed column keeps of a key, before its value. The last 16 bytes are the key's own.
pub const KEY_BYTES: usize = 26;
/// A table grows by this much at a time.
pub const GROWTH_BYTES: u64 = 256 << 10;
const READ_BYTES: usize = 256 << 10;

/// The last tier holds longer values, each as a chain of slots.
const CHAINED_SLOT_BYTES: u16 = 4096;
/// parity-db's slot sizes for the other tiers, which are part of its format.
#[rustfmt::skip]
const SLOT_BYTES: [u16; 255] = [
    32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 46, 47, 48, 50, 51, 52, 54, 55, 57, 58, 60,
    62, 63, 65, 67, 69, 71, 73, 75, 77, 79, 81, 83, 85, 88, 90, 93, 95, 98, 101, 103, 106, 109,
    112, 115, 119, 122, 125, 129, 132, 136, 140, 144, 148, 152, 156, 160, 165, 169, 174, 179, 183,
    189, 194, 199, 205, 210, 216, 222, 228, 235, 241, 248, 255, 262, 269, 276, 284, 292, 300, 308,
    317, 325, 334, 344, 353, 363, 373, 383, 394, 405, 416, 428, 439, 452, 464, 477, 490, 504, 518,
    532, 547, 562, 577, 593, 610, 627, 644, 662, 680, 699, 718, 738, 758, 779, 801, 823, 846, 869,
    893, 918, 943, 969, 996, 1024, 1052, 1081, 1111, 1142, 1174, 1206, 1239, 1274, 1309, 1345,
    1382, 1421, 1460, 1500, 1542, 1584, 1628, 1673, 1720, 1767, 1816, 1866, 1918, 1971, 2025, 2082,
    2139, 2198, 2259, 2322, 2386, 2452, 2520, 2589, 2661, 2735, 2810, 2888, 2968, 3050, 3134, 3221,
    3310, 3402, 3496, 3593, 3692, 3794, 3899, 4007, 4118, 4232, 4349, 4469, 4593, 4720, 4850, 4984,
    5122, 5264, 5410, 5559, 5713, 5871, 6034, 6200, 6372, 6548, 6729, 6916, 7107, 7303, 7506, 7713,
    7927, 8146, 8371, 8603, 8841, 9085, 9337, 9595, 9860, 10133, 10413, 10702, 10998, 11302, 11614,
    11936, 12266, 12605, 12954, 13312, 13681, 14059, 14448, 14848, 15258, 15681, 16114, 16560,
    17018, 17489, 17973, 18470, 18981, 19506, 20046, 20600, 21170, 21756, 22358, 22976, 23612,
    24265, 24936, 25626, 26335, 27064, 27812, 28582, 29372, 30185, 31020, 31878, 32760,
];

const FREE: u16 = 0xffff;
const CHAIN_MIDDLE: u16 = 0xfffe;
const CHAIN_HEAD: u16 = 0xfffd;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Slot<'a> {
    /// On the list of free slots. `next` is 0 at its end.
    Free {
        next: u64,
    },
    /// A whole value.
    Value(&'a [u8]),
    /// The start of a chain. `len` does not count a key.
    Head {
        len: u64,
        next: u64,
        bytes: &'a [u8],
    },
    Middle {
        next: u64,
        bytes: &'a [u8],
    },
    Tail(&'a [u8]),
    Malformed,
}

/// The two numbers at the start of a table.
#[derive(Debug, Clone, Copy)]
pub struct Header {
    pub first_free: u64,
    /// Slots from this one on have never been used.
    pub filled: u64,
}

impl Header {
    /// Where the file has `filled`.
    pub const FILLED_OFFSET: u64 = 8;
}

pub struct Table {
    pub name: Name,
    file: File,
    len: u64,
    slot_bytes: usize,
    is_chained: bool,
}

impl Table {
    pub fn open(folder: &Path, column: u8, tier: u8) -> io::Result<Self> {
        let name = Name::Table { column, tier };
        let file = File::open(folder.join(name.to_string()))?;
        let len = file.metadata()?.len();
        let is_chained = usize::from(tier) == SLOT_BYTES.len();
        Ok(Self { name, file, len, slot_bytes: slot_bytes(tier), is_chained })
    }

    pub fn file_len(&self) -> u64 {
        self.len
    }

    /// How many slots fit in the file. The first is the header's.
    pub fn capacity(&self) -> u64 {
        self.len / self.slot_bytes as u64
    }

    pub fn header(&self) -> io::Result<Header> {
        let mut numbers = [[0; 8]; 2];
        self.file.read_exact_at(numbers.as_flattened_mut(), 0)?;
        let [first_free, filled] = numbers.map(u64::from_le_bytes);
        Ok(Header { first_free, filled: filled.max(1) })
    }

    /// The bytes of a slot, unless the file has no such slot.
    pub fn read(&self, index: u64) -> io::Result<Option<Vec<u8>>> {
        if index == 0 || index >= self.capacity() {
            return Ok(None);
        }
        let mut bytes = vec![0; self.slot_bytes];
        self.file.read_exact_at(&mut bytes, index * self.slot_bytes as u64)?;
        Ok(Some(bytes))
    }

    /// The slots below `end`, in runs. Each is its first index and its bytes.
    pub fn runs(&self, end: u64) -> impl Iterator<Item = (u64, io::Result<Vec<u8>>)> {
        let end = end.min(self.capacity());
        let step = READ_BYTES / self.slot_bytes;
        (1..end).step_by(step).map(move |first| {
            let count = (end - first).min(step as u64) as usize;
            let mut bytes = vec![0; count * self.slot_bytes];
            let read = self.file.read_exact_at(&mut bytes, first * self.slot_bytes as u64);
            (first, read.map(|()| bytes))
        })
    }

    pub fn slots<'a>(&self, run: &'a [u8]) -> impl Iterator<Item = Slot<'a>> {
        run.chunks(self.slot_bytes).map(|bytes| self.parse(bytes))
    }

    pub fn parse<'a>(&self, bytes: &'a [u8]) -> Slot<'a> {
        self.try_parse(bytes).unwrap_or(Slot::Malformed)
    }

    fn try_parse<'a>(&self, bytes: &'a [u8]) -> Option<Slot<'a>> {
        let (size, rest) = bytes.split_first_chunk()?;
        let (number, after) = split_number(rest)?;
        Some(match (u16::from_le_bytes(*size), self.is_chained) {
            (FREE, _) => Slot::Free { next: number },
            (CHAIN_HEAD, true) => {
                let (next, bytes) = split_number(after)?;
                Slot::Head { len: number, next, bytes }
            }
            (CHAIN_MIDDLE, true) => Slot::Middle { next: number, bytes: after },
            (size, true) => Slot::Tail(rest.get(..size.into())?),
            (size, false) => Slot::Value(rest.get(..size.into())?),
        })
    }

    /// The value that starts in `slot`, after any key. None if none does, or its chain is broken.
    pub fn value(&self, slot: Slot<'_>) -> io::Result<Option<Vec<u8>>> {
        let (len, mut next, mut value) = match slot {
            Slot::Value(bytes) => return Ok(Some(bytes.to_vec())),
            Slot::Head { len, next, bytes } => (len, next, bytes.to_vec()),
            _ => return Ok(None),
        };
        // A damaged chain may be a circle, and its head may claim any length.
        let limit = len.min(MAX_VALUE_BYTES) as usize + KEY_BYTES;
        while value.len() <= limit {
            let Some(slot) = self.read(next)? else { break };
            match self.parse(&slot) {
                Slot::Middle { next: after, bytes } => {
                    value.extend_from_slice(bytes);
                    next = after;
                }
                Slot::Tail(bytes) => return Ok(Some([&value, bytes].concat())),
                _ => break,
            }
        }
        Ok(None)
    }
}

pub fn slot_bytes(tier: u8) -> usize {
    usize::from(*SLOT_BYTES.get(usize::from(tier)).unwrap_or(&CHAINED_SLOT_BYTES))
}

/// The tier in which parity-db puts `len` bytes of key and value. None if they need a chain.
pub fn tier_for(len: usize) -> Option<u8> {
    let tier = SLOT_BYTES.partition_point(|slot| usize::from(*slot) < size_of::<u16>() + len);
    (tier < SLOT_BYTES.len()).then_some(tier as u8)
}

/// Well above the largest record, which is a page of evidence.
pub const MAX_VALUE_BYTES: u64 = 256 << 20;

pub fn split_number(bytes: &[u8]) -> Option<(u64, &[u8])> {
    let (number, rest) = bytes.split_first_chunk()?;
    Some((u64::from_le_bytes(*number), rest))
}

/// The tier and the index that an address names.
pub fn split_address(address: u64) -> (u8, u64) {
    (address as u8, address >> 8)
}

pub fn join_address(tier: u8, index: u64) -> u64 {
    index << 8 | u64::from(tier)
}
