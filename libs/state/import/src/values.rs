//! Numbers, words and code as genesis files and dumps spell them.

use alloy_primitives::{Address, B256, U256, hex};
use serde_json::value::RawValue;

/// Why a value is refused, to follow the name of its field.
pub type Parsed<T> = Result<T, String>;

/// A JSON string's contents, or a bare number's digits. No number passes through a float.
pub enum Scalar {
    Text(String),
    Bare(String),
}

impl Scalar {
    /// None for `null`.
    pub fn new(raw: &RawValue) -> Option<Self> {
        match serde_json::from_str::<Option<String>>(raw.get()) {
            Ok(text) => text.map(Self::Text),
            Err(_) => Some(Self::Bare(raw.get().into())),
        }
    }

    pub fn number(&self) -> Parsed<U256> {
        let (Self::Text(text) | Self::Bare(text)) = self;
        let text = text.trim();
        let (digits, radix) = strip_0x(text).map_or((text, 10), |digits| (digits, 16));
        if !digits.chars().all(|digit| digit.is_digit(radix)) {
            return Err(format!(
                "{} is neither a whole decimal number nor hex after 0x",
                quote(text)
            ));
        }
        U256::from_str_radix(digits, radix.into())
            .map_err(|_| format!("{} is too large: the limit is 256 bits", quote(text)))
    }

    pub fn text(&self) -> Parsed<&str> {
        match self {
            Self::Text(text) => Ok(text),
            Self::Bare(other) => Err(format!("{} is not a string of hex digits", quote(other))),
        }
    }
}

pub fn bytes(text: &str) -> Parsed<Vec<u8>> {
    hex::decode(digits(text)?)
        .map_err(|_| format!("{} has an odd number of hex digits", quote(text)))
}

/// Big-endian bytes, from any number of digits.
pub fn short_bytes(text: &str) -> Parsed<Vec<u8>> {
    let digits = digits(text)?;
    bytes(&format!("{}{digits}", "0".repeat(digits.len() % 2)))
}

/// A storage key, padded on the left.
pub fn word(text: &str) -> Parsed<B256> {
    let bytes = short_bytes(text)?;
    if bytes.len() > 32 {
        return Err(format!("{} is too large: the limit is 32 bytes", quote(text)));
    }
    Ok(B256::left_padding_from(&bytes))
}

pub fn hash(text: &str) -> Parsed<B256> {
    digits(text)?.parse().map_err(|_| format!("{} is not a hash of 64 hex digits", quote(text)))
}

pub fn address(text: &str) -> Parsed<Address> {
    let address = digits(text).ok().and_then(|digits| digits.parse().ok());
    address.ok_or_else(|| format!("{} is not an address of 40 hex digits", quote(text)))
}

fn digits(text: &str) -> Parsed<&str> {
    let digits = strip_0x(text.trim()).unwrap_or(text.trim());
    if digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        Ok(digits)
    } else {
        Err(format!("{} is not hex", quote(text)))
    }
}

fn strip_0x(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// The start of `text`, escaped.
pub fn quote(text: &str) -> String {
    let start: String = text.chars().take(90).collect();
    format!("{start:?}{}", if start.len() < text.len() { "…" } else { "" })
}
