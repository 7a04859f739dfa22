//! The little of boopickle 1.4, Fukuii's encoding of Scala values, that a check needs.

/// Begins an object that has not been written before.
pub const OBJECT: u8 = 0;
/// Begins an `Int` in its longest form, four bytes in little-endian order.
pub const FULL_INT: u8 = 0xe0;

pub struct Unpickler<'a>(&'a [u8]);

impl<'a> Unpickler<'a> {
    /// Reads the fields of an object.
    pub fn object(bytes: &'a [u8]) -> Option<Self> {
        bytes.strip_prefix(&[OBJECT]).map(Self)
    }

    /// An array of bytes, or a `BigInt` as Java writes it.
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let (length, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        self.0.split_off(..u32::from_le_bytes(*length) as usize)
    }

    pub fn skip_int(&mut self) -> Option<()> {
        let more = match *self.0.split_off_first()? {
            0x00..0x80 => 0,
            0x80..0xa0 => 1,
            0xa0..0xc0 => 2,
            0xc0..0xe0 => 3,
            FULL_INT => 4,
            _ => return None,
        };
        self.0.split_off(..more).map(drop)
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }
}

pub fn put_bytes(pickled: &mut Vec<u8>, bytes: &[u8]) {
    pickled.extend((bytes.len() as u32).to_le_bytes());
    pickled.extend(bytes);
}

/// As Java's `BigInteger.toByteArray`: the fewest bytes that leave the sign bit clear.
pub fn big_int(number: u64) -> Vec<u8> {
    let length = (u64::BITS - number.leading_zeros()) as usize / 8 + 1;
    u128::from(number).to_be_bytes()[16 - length..].to_vec()
}
