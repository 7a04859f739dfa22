//! A BIP-340 key as Bitcoin's wallets take it.

use bech32::{hrp, segwit};

/// The characters of a descriptor, in the order that BIP-380 numbers them.
const DESCRIPTOR_CHARACTERS: &str = "0123456789()[],'/*abcdefgh@:$%{}\
    IJKLMNOPQRSTUVWXYZ&+-.;<=>?!^_|~ijklmnopqrstuvwxyzABCDEFGH`#\"\\ ";
const CHECKSUM_CHARACTERS: &[u8] = b"qpzry9x8gf2tvdw0s3jn54khce6mua7l";
const GENERATORS: [u64; 5] = [0xf5dee51989, 0xa9fdca3312, 0x1bab10e32d, 0x3706b1677a, 0x644d626ffd];

/// The mainnet address that pays to an output key.
pub fn address(output_key: &[u8; 32]) -> String {
    segwit::encode_v1(hrp::BC, output_key).expect("32 bytes are a Taproot program")
}

/// A wallet tweaks the key in `tr`, and takes that in `rawtr` as it is.
pub fn descriptor(output_key: &[u8; 32], internal_key: Option<[u8; 32]>) -> String {
    with_checksum(&match internal_key {
        Some(internal_key) => format!("tr({})", hex::encode(internal_key)),
        None => format!("rawtr({})", hex::encode(output_key)),
    })
}

fn with_checksum(descriptor: &str) -> String {
    let number = |character| DESCRIPTOR_CHARACTERS.find(character).unwrap_or(0) as u64;
    let numbers: Vec<u64> = descriptor.chars().map(number).collect();
    let mut symbols = Vec::new();
    for three in numbers.chunks(3) {
        symbols.extend(three.iter().map(|number| number % 32));
        symbols.push(three.iter().fold(0, |groups, number| 3 * groups + number / 32));
    }
    let mut remainder: u64 = 1;
    for symbol in symbols.into_iter().chain([0; 8]) {
        let top = remainder >> 35;
        remainder = (remainder & 0x7_ffff_ffff) << 5 ^ symbol;
        for (bit, generator) in GENERATORS.iter().enumerate() {
            if top >> bit & 1 == 1 {
                remainder ^= generator;
            }
        }
    }
    let character =
        |place: u64| CHECKSUM_CHARACTERS[((remainder ^ 1) >> (5 * place)) as usize % 32];
    let checksum: String = (0..8).rev().map(character).map(char::from).collect();
    format!("{descriptor}#{checksum}")
}

#[cfg(test)]
mod tests {
    use hex::FromHex;

    use super::*;

    #[test]
    fn the_address_and_checksum_match_the_vectors_of_bip_341_and_bip_380() {
        let key = "53a1f6e454df1aa2776a2814a721372d6258050de330b3c6d10ee8f4e0dda343";
        let output = <[u8; 32]>::from_hex(key).unwrap();
        assert_eq!(
            address(&output),
            "bc1p2wsldez5mud2yam29q22wgfh9439spgduvct83k3pm50fcxa5dps59h4z5"
        );
        assert_eq!(with_checksum("raw(deadbeef)"), "raw(deadbeef)#89f8spxm");
        assert!(descriptor(&output, None).starts_with(&format!("rawtr({key})#")));
        assert!(descriptor(&output, Some([1; 32])).starts_with("tr(0101"));
    }
}
