//! Private channels through the coordinator: HPKE (RFC 9180) with X25519 and ChaCha20-Poly1305.

use hpke::aead::ChaCha20Poly1305;
use hpke::kdf::HkdfSha256;
use hpke::kem::X25519HkdfSha256;
use hpke::{Deserializable, Kem, OpModeR, OpModeS, Serializable};

use crate::payload::Payload;
use crate::secret::Secret;

type X25519 = X25519HkdfSha256;

/// The length of the sender's one-time key, which leads what is sealed.
const ENCAPSULATED_KEY: usize = 32;

/// A new private key, and its public half.
pub(crate) fn channel() -> (Secret, Payload) {
    let (private, public) = X25519::gen_keypair();
    (Secret(private.to_bytes().to_vec()), Payload(public.to_bytes().to_vec()))
}

/// None if `channel` is no usable key.
pub(crate) fn seal(channel: &Payload, label: &[u8], piece: &Secret) -> Option<Payload> {
    let recipient = Deserializable::from_bytes(&channel.0).ok()?;
    let seal = hpke::single_shot_seal::<ChaCha20Poly1305, HkdfSha256, X25519>;
    let (encapsulated, ciphertext) = seal(&OpModeS::Base, &recipient, label, &piece.0, &[]).ok()?;
    Some(Payload([&encapsulated.to_bytes()[..], &ciphertext].concat()))
}

/// None unless it was sealed to this channel, under this label.
pub(crate) fn open(channel: &Secret, label: &[u8], sealed: &Payload) -> Option<Secret> {
    let private = Deserializable::from_bytes(&channel.0).ok()?;
    let (encapsulated, ciphertext) = sealed.0.split_at_checked(ENCAPSULATED_KEY)?;
    let encapsulated = Deserializable::from_bytes(encapsulated).ok()?;
    let open = hpke::single_shot_open::<ChaCha20Poly1305, HkdfSha256, X25519>;
    open(&OpModeR::Base, &private, &encapsulated, label, ciphertext, &[]).ok().map(Secret)
}
