//! Bytes that must not be printed.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use zeroize::{Zeroize, Zeroizing};

use crate::keys::hex_digits;

/// A share, a piece of one, a nonce or a channel's key. It is wiped when dropped, and so is its hex.
#[derive(Clone, Default)]
pub(crate) struct Secret(pub Vec<u8>);

impl Secret {
    /// As `0x` hex. Neither buffer grows, which would leave a copy behind.
    pub fn to_hex(&self) -> Zeroizing<String> {
        let mut text = vec![b'0'; 2 + 2 * self.0.len()];
        text[1] = b'x';
        hex::encode_to_slice(&self.0, &mut text[2..]).expect("the length fits");
        Zeroizing::new(String::from_utf8(text).expect("hex is text"))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        let digits = hex_digits(text);
        let mut secret = Self(vec![0; digits.len() / 2]);
        hex::decode_to_slice(digits, &mut secret.0).ok().map(|()| secret)
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.to_hex())
    }
}

impl<'a> Deserialize<'a> for Secret {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        let text = Zeroizing::new(String::deserialize(from)?);
        Self::from_hex(&text).ok_or_else(|| de::Error::custom("a secret is not in hex"))
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}
