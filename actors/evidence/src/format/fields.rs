//! A protobuf message's fields, one at a time, with nothing allocated.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use super::malformed::Malformed;

/// A field's number, and its contents if it is length-delimited.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub number: u32,
    contents: Option<&'a [u8]>,
}

impl<'a> Field<'a> {
    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        let wrong = || Malformed::Protobuf(format!("field {} has the wrong type", self.number));
        self.contents.ok_or_else(wrong)
    }
}

/// The fields of the bytes that are left. It ends after an error.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The contents of each field with this number.
    pub fn numbered(self, number: u32) -> impl Iterator<Item = Result<&'a [u8], Malformed>> {
        self.filter(move |field| field.as_ref().map_or(true, |field| field.number == number))
            .map(|field| field?.bytes())
    }

    fn read(&mut self) -> Result<Field<'a>, Malformed> {
        let (number, wire_type) = decode_key(&mut self.0)?;
        if wire_type != WireType::LengthDelimited {
            skip_field(wire_type, number, &mut self.0, DecodeContext::default())?;
            return Ok(Field { number, contents: None });
        }
        let length = usize::try_from(decode_varint(&mut self.0)?).unwrap_or(usize::MAX);
        let cut_off = || Malformed::Protobuf(format!("field {number} is cut off"));
        let (contents, rest) = self.0.split_at_checked(length).ok_or_else(cut_off)?;
        self.0 = rest;
        Ok(Field { number, contents: Some(contents) })
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.read().inspect_err(|_| self.0 = &[]))
    }
}
