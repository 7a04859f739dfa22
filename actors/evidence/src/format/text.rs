//! Go's handling of text and numbers, where it decides what is hashed or signed.

use ruint::aliases::U256;
use sha2::{Digest, Sha256};

use super::malformed::Malformed;
use super::proto::{Asset, Coin, OutputRef};

/// Go reads each byte that is not UTF-8 as one replacement character.
fn runes(text: &[u8]) -> impl Iterator<Item = char> {
    text.utf8_chunks().flat_map(|chunk| {
        chunk.valid().chars().chain(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER))
    })
}

/// Go maps one character to one: `ß` stays as it is.
pub fn upper(text: &[u8]) -> Vec<u8> {
    runes(text).map(simple_upper).collect::<String>().into()
}

fn simple_upper(rune: char) -> char {
    let mut full = rune.to_uppercase();
    let simple = match rune {
        // Greek letters with an iota below have a capital of one letter, and Rust gives that of two.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => char::from_u32(u32::from(rune) + 8),
        'ᾳ' | 'ῃ' | 'ῳ' => char::from_u32(u32::from(rune) + 9),
        _ if full.len() == 1 => full.next(),
        _ => None,
    };
    simple.unwrap_or(rune)
}

pub fn trimmed_lower(text: &[u8]) -> Vec<u8> {
    let lower: String =
        runes(text).map(|rune| rune.to_lowercase().next().unwrap_or(rune)).collect();
    lower.trim().into()
}

pub fn is_blank(text: &[u8]) -> bool {
    runes(text).all(char::is_whitespace)
}

pub fn decimal(number: impl ToString) -> Vec<u8> {
    number.to_string().into()
}

/// Upper-case hex SHA-256 of the parts, joined by `|`.
pub fn hash_joined(parts: &[&[u8]]) -> Vec<u8> {
    hex::encode_upper(Sha256::digest(parts.join(&b'|'))).into()
}

/// An asset in THORChain's notation, such as `BTC.BTC`.
pub fn asset(asset: &Asset) -> Vec<u8> {
    let separator = match (asset.secured, asset.trade, asset.synth) {
        (true, _, _) => b'-',
        (_, true, _) => b'~',
        (_, _, true) => b'/',
        _ => b'.',
    };
    [upper(&asset.chain), upper(&asset.symbol)].join(&separator)
}

/// `amount ASSET` for each coin, joined by commas.
pub fn coins(coins: &[Coin]) -> Vec<u8> {
    let text = |coin: &Coin| [&coin.amount[..], &asset(&coin.asset)].join(&b' ');
    coins.iter().map(text).collect::<Vec<_>>().join(&b", "[..])
}

pub fn output_ref(output: &OutputRef) -> Vec<u8> {
    let index = decimal(output.output_index);
    [&output.tx_hash[..], &index, &output.key_image, &output.spend_tx_hash].join(&b':')
}

/// Rewrites an amount as plain decimal. Go takes any of its own integer literals, with a sign.
pub fn normalise_amount(amount: &mut Vec<u8>) -> Result<(), Malformed> {
    let value = if amount.is_empty() { Some(U256::ZERO) } else { parse_amount(amount) };
    *amount = decimal(value.ok_or(Malformed::Amount)?);
    Ok(())
}

pub fn parse_amount(text: &[u8]) -> Option<U256> {
    let unsigned = text.strip_prefix(b"+").or(text.strip_prefix(b"-")).unwrap_or(text);
    let (radix, digits) = match unsigned {
        [b'0', b'x' | b'X', digits @ ..] => (16, digits),
        [b'0', b'b' | b'B', digits @ ..] => (2, digits),
        [b'0', b'o' | b'O', digits @ ..] => (8, digits),
        [b'0', digits @ ..] if !digits.is_empty() => (8, digits),
        digits => (10, digits),
    };
    let digits = str::from_utf8(digits).ok()?;
    // An underscore may stand between digits, or after a prefix.
    let digits = digits.strip_prefix('_').filter(|_| radix != 10).unwrap_or(digits);
    let is_run = |run: &str| !run.is_empty() && run.chars().all(|digit| digit.is_digit(radix));
    digits.split('_').all(is_run).then_some(())?;
    let value = U256::from_str_radix(digits, radix.into()).ok()?;
    (value.is_zero() || !text.starts_with(b"-")).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_go_reads_them() {
        let read = |text: &str| {
            let mut amount = text.into();
            normalise_amount(&mut amount).ok().map(|()| String::from_utf8(amount).unwrap())
        };
        let good =
            [("", "0"), ("0x10", "16"), ("010", "8"), ("0b_11", "3"), ("+1_0", "10"), ("-0", "0")];
        for (text, value) in good {
            assert_eq!(read(text).as_deref(), Some(value), "{text}");
        }
        assert_eq!(read(&U256::MAX.to_string()), Some(U256::MAX.to_string()));
        let too_large = format!("0x1{}", "0".repeat(64));
        for text in ["-1", "08", "0x", "_1", "1_", "1__0", " 1", "1.0", "+", &too_large] {
            assert_eq!(read(text), None, "{text}");
        }
    }

    #[test]
    fn case_is_mapped_as_go_maps_it() {
        assert_eq!(upper("straße é".as_bytes()), "STRAßE É".as_bytes());
        assert_eq!(upper("ᾀᾗᾧᾳῃῳᾈᾲ".as_bytes()), "ᾈᾟᾯᾼῌῼᾈᾲ".as_bytes());
        assert_eq!(trimmed_lower(b" A\xe2\x82 \n"), "a\u{fffd}\u{fffd}".as_bytes());
    }
}
