//! The threshold key's public half, as other tools read it.

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ValueEnum;
use reknit::guardian::{Roster, Scheme, ThresholdKey};
use serde_json::{Value, json};

use super::taproot;

/// The DER of an Ed25519 SubjectPublicKeyInfo, up to the key (RFC 8410).
const SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
/// The type and the key's length, as SSH frames them (RFC 8709).
const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

pub const TWEAK_WARNING: &str = "Give a wallet the descriptor or the address. It would tweak the \
    output key again, and nothing paid to the result could be spent.";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Form {
    /// The 32 bytes; for BIP-340, the output key, which is already tweaked
    Hex,
    /// For OpenSSL
    Pem,
    /// A line for OpenSSH
    Ssh,
    /// As CometBFT writes a validator's key
    Base64,
    /// As Solana writes an address
    Base58,
    /// For BIP-340: the key before its Taproot tweak
    Internal,
    /// For BIP-340: the address on Bitcoin's mainnet
    Address,
    /// For BIP-340: what a wallet imports
    Descriptor,
}

impl Form {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn suits(self, scheme: Scheme) -> bool {
        match self {
            Self::Hex => true,
            Self::Pem | Self::Ssh | Self::Base64 | Self::Base58 => scheme == Scheme::Ed25519,
            Self::Internal | Self::Address | Self::Descriptor => scheme == Scheme::Bip340,
        }
    }

    /// `key` is that of `roster`.
    pub fn write(self, key: &ThresholdKey, roster: &Roster) -> Result<String> {
        let scheme = key.scheme();
        ensure!(self.suits(scheme), "a {scheme} key has no {} form: use --format hex", self.name());
        let bytes = key.to_bytes();
        let after = |prefix: &[u8]| STANDARD.encode([prefix, &bytes].concat());
        Ok(match self {
            Self::Hex => key.to_string(),
            Self::Pem => {
                format!(
                    "-----BEGIN PUBLIC KEY-----\n{}\n-----END PUBLIC KEY-----\n",
                    after(SPKI_PREFIX)
                )
            }
            Self::Ssh => format!("ssh-ed25519 {}", after(SSH_PREFIX)),
            Self::Base64 => after(&[]),
            Self::Base58 => bs58::encode(bytes).into_string(),
            Self::Internal => match roster.internal_key() {
                Some(internal) => format!("0x{}", hex::encode(internal)),
                None => bail!("this key was made without keeping that: use --format descriptor"),
            },
            Self::Address => taproot::address(&bytes),
            Self::Descriptor => taproot::descriptor(&bytes, roster.internal_key()),
        })
    }
}

/// The key for a person to read. A bare BIP-340 key invites a second tweak, which loses the funds.
pub fn text(key: &ThresholdKey, roster: &Roster) -> String {
    if key.scheme() != Scheme::Bip340 {
        return key.to_string();
    }
    let mut lines = Vec::new();
    for (label, form) in [
        ("address", Form::Address),
        ("descriptor", Form::Descriptor),
        ("internal key", Form::Internal),
        ("output key", Form::Hex),
    ] {
        lines.extend(form.write(key, roster).map(|text| format!("  {label:<14}{text}")));
    }
    lines.push(TWEAK_WARNING.into());
    lines.join("\n")
}

/// Its scheme, and every form that it has.
pub fn json(key: &ThresholdKey, roster: &Roster) -> Value {
    let mut json = json!(key);
    if let Some(chain) = roster.validator_chain() {
        json["chain_id"] = json!(chain);
        json["imported"] = roster.is_key_imported().into();
        json["survives_dishonest"] = roster.head().survives_dishonest().into();
    }
    for form in Form::value_variants().iter().filter(|form| **form != Form::Hex) {
        if let Ok(text) = form.write(key, roster) {
            json[form.name()] = text.into();
        }
    }
    json
}
