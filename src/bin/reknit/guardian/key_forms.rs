//! The threshold key's public half, as other tools read it.

use anyhow::Context as _;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::ValueEnum;
use reknit::guardian::{Scheme, ThresholdKey};
use serde_json::{Value, json};

/// The DER of an Ed25519 SubjectPublicKeyInfo, up to the key (RFC 8410).
const SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
/// The type and the key's length, as SSH frames them (RFC 8709).
const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Form {
    /// The 32 bytes; for BIP-340, the x-only key
    Hex,
    /// For OpenSSL
    Pem,
    /// A line for OpenSSH
    Ssh,
    /// As CometBFT writes a validator's key
    Base64,
    /// As Solana writes an address
    Base58,
}

impl Form {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn write(self, key: &ThresholdKey) -> anyhow::Result<String> {
        let bytes = key.to_bytes();
        let after = |prefix: &[u8]| STANDARD.encode([prefix, &bytes].concat());
        let text = match self {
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
        };
        let exists = self == Self::Hex || key.scheme() == Scheme::Ed25519;
        exists.then_some(text).with_context(|| {
            format!("a {} key has no {} form: use --format hex", key.scheme(), self.name())
        })
    }
}

/// Its scheme, and every form that it has.
pub fn json(key: &ThresholdKey) -> Value {
    let mut json = json!(key);
    for form in Form::value_variants().iter().filter(|form| **form != Form::Hex) {
        if let Ok(text) = form.write(key) {
            json[form.name()] = text.into();
        }
    }
    json
}
