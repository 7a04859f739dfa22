//! Takes RLP apart without knowing its meaning, since forks add fields and types.

use alloy_rlp::Header;

#[derive(Debug, Clone, Copy)]
pub struct Item<'a> {
    /// With its header.
    pub encoded: &'a [u8],
    pub payload: &'a [u8],
    pub is_list: bool,
}

impl<'a> Item<'a> {
    /// The first item of `input`, which it consumes.
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let start = *input;
        let header = Header::decode(input).ok()?;
        let payload = input.split_off(..header.payload_length)?;
        Some(Self { encoded: &start[..start.len() - input.len()], payload, is_list: header.list })
    }

    /// None if anything follows it.
    pub fn whole(mut input: &'a [u8]) -> Option<Self> {
        Self::take(&mut input).filter(|_| input.is_empty())
    }

    /// The items of a list.
    pub fn items(self) -> Option<Vec<Self>> {
        let mut rest = self.is_list.then_some(self.payload)?;
        let mut items = Vec::new();
        while !rest.is_empty() {
            if items.len() == MAX_ITEMS {
                return None;
            }
            items.push(Self::take(&mut rest)?);
        }
        Some(items)
    }

    /// The items of a list that has exactly so many.
    pub fn fields<const N: usize>(self) -> Option<[Self; N]> {
        let mut rest = self.is_list.then_some(self.payload)?;
        let mut fields = [self; N];
        for field in &mut fields {
            *field = Self::take(&mut rest)?;
        }
        rest.is_empty().then_some(fields)
    }
}

/// Far more transactions than any block has, or logs than any receipt. It keeps a list of single
/// bytes from taking forty times its size.
const MAX_ITEMS: usize = 1 << 20;

/// Appends the list of these encoded items.
pub fn write_list(items: &[&[u8]], out: &mut Vec<u8>) {
    Header { list: true, payload_length: items.iter().map(|item| item.len()).sum() }.encode(out);
    items.iter().for_each(|item| out.extend_from_slice(item));
}
