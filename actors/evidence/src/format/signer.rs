//! A validator's public key, and the forms in which it is written.

use std::fmt;
use std::str::FromStr;

use bech32::primitives::decode::CheckedHrpstring;
use bech32::{Bech32, Hrp};
use reknit_net::{Identity, PeerId};
use ripemd::Ripemd160;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::network::ThorNetwork;

/// What comes before the key in a `thorpub1…` string: amino's type and length.
const AMINO_PREFIX: [u8; 5] = [0xeb, 0x5a, 0xe9, 0x87, 0x21];

/// What comes before the key in a peer id: an identity multihash of libp2p's key message.
const PEER_ID_PREFIX: [u8; 6] = [0x00, 0x25, 0x08, 0x02, 0x12, 0x21];

/// A validator's compressed secp256k1 key, which is also its libp2p identity.
///
/// It prints as hex, and is read from hex, from `thorpub1…` or from a peer id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signer(pub(super) [u8; 33]);

/// Text that is not a [`Signer`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a secp256k1 public key as thorpub1…, as a peer id or as 66 hex digits")]
pub struct SignerError(String);

impl Signer {
    /// The key in these bytes, which are checked only when a signature is verified.
    pub fn from_bytes(key: [u8; 33]) -> Self {
        Self(key)
    }

    /// The compressed key.
    pub fn as_bytes(&self) -> &[u8; 33] {
        &self.0
    }

    /// The key inside a peer id, if it is a secp256k1 key.
    pub fn of_peer(peer: PeerId) -> Option<Self> {
        Self::after(&PEER_ID_PREFIX, &peer.to_bytes())
    }

    /// The libp2p id of this key.
    pub fn peer_id(&self) -> PeerId {
        PeerId::from_bytes(&[&PEER_ID_PREFIX[..], &self.0].concat())
            .expect("any 37 bytes make an identity multihash")
    }

    /// The node's address, `thor1…` on mainnet.
    pub fn address(&self, network: ThorNetwork) -> String {
        let hash = Ripemd160::digest(Sha256::digest(self.0));
        bech32::encode::<Bech32>(Hrp::parse_unchecked(network.address_prefix()), &hash)
            .expect("20 bytes are within bech32's length")
    }

    pub(super) fn after(prefix: &[u8], bytes: &[u8]) -> Option<Self> {
        bytes.strip_prefix(prefix)?.try_into().ok().map(Self)
    }
}

impl From<&Identity> for Signer {
    fn from(identity: &Identity) -> Self {
        Self(identity.public_key())
    }
}

impl FromStr for Signer {
    type Err = SignerError;

    fn from_str(text: &str) -> Result<Self, SignerError> {
        let lower = text.trim().to_ascii_lowercase();
        let from_bech32 = || {
            let bytes: Vec<_> = CheckedHrpstring::new::<Bech32>(&lower).ok()?.byte_iter().collect();
            Self::after(&AMINO_PREFIX, &bytes)
        };
        let from_hex = || Self::after(&[], &hex::decode(lower.trim_start_matches("0x")).ok()?);
        from_bech32()
            .or_else(from_hex)
            .or_else(|| Self::of_peer(text.trim().parse().ok()?))
            .filter(|signer| matches!(signer.0[0], 2 | 3))
            .ok_or_else(|| SignerError(text.into()))
    }
}

impl TryFrom<String> for Signer {
    type Error = SignerError;

    fn try_from(text: String) -> Result<Self, SignerError> {
        text.parse()
    }
}

impl From<Signer> for String {
    fn from(signer: Signer) -> Self {
        signer.to_string()
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{}", hex::encode(self.0))
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
