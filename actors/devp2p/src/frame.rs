//! Encrypted, authenticated frames: `header | MAC | padded body | MAC`.

use aes::Aes256;
use aes::cipher::{BlockCipherEncrypt, KeyInit, KeyIvInit, StreamCipher};
use alloy_primitives::{B128, B256, Keccak256};
use bytes::{BufMut, Bytes, BytesMut};
use subtle::ConstantTimeEq;
use tokio_util::codec::{Decoder, Encoder};

use crate::error::Error;
use crate::limits;

const BLOCK: usize = 16;
/// The rest of a header: an RLP list of two zeros that no client reads.
const HEADER_DATA: [u8; 3] = [0xc2, 0x80, 0x80];

/// One direction's key stream and running MAC.
pub struct Cipher {
    stream: ctr::Ctr128BE<Aes256>,
    mac_key: Aes256,
    mac_state: Keccak256,
}

impl Cipher {
    /// `nonce` is the receiving side's, and `packet` the sending side's.
    pub fn new(aes: B256, mac: B256, nonce: B256, packet: &[u8]) -> Self {
        let mut mac_state = Keccak256::new();
        mac_state.update(mac ^ nonce);
        mac_state.update(packet);
        Self {
            stream: ctr::Ctr128BE::new(&aes.0.into(), &[0; BLOCK].into()),
            mac_key: Aes256::new(&mac.0.into()),
            mac_state,
        }
    }

    fn digest(&self) -> B128 {
        B128::from_slice(&self.mac_state.clone().finalize()[..BLOCK])
    }

    fn header_mac(&mut self, header: &[u8]) -> B128 {
        let mut block = self.digest().0.into();
        self.mac_key.encrypt_block(&mut block);
        self.mac_state.update(B128::from_slice(&block) ^ B128::from_slice(header));
        self.digest()
    }

    fn body_mac(&mut self, body: &[u8]) -> B128 {
        self.mac_state.update(body);
        self.header_mac(self.digest().as_slice())
    }

    /// Appends `plain` to `out`: padded, encrypted and followed by its MAC.
    fn seal(&mut self, plain: &[u8], mac: fn(&mut Self, &[u8]) -> B128, out: &mut BytesMut) {
        let start = out.len();
        out.put_slice(plain);
        out.resize(start + plain.len().next_multiple_of(BLOCK), 0);
        self.stream.apply_keystream(&mut out[start..]);
        let mac = mac(self, &out[start..]);
        out.put_slice(mac.as_slice());
    }

    /// Takes `size` bytes, their padding and their MAC from `input`, once it holds them all.
    fn open(
        &mut self,
        size: usize,
        mac: fn(&mut Self, &[u8]) -> B128,
        input: &mut BytesMut,
    ) -> Result<Option<Bytes>, Error> {
        let padded = size.next_multiple_of(BLOCK);
        if input.len() < padded + BLOCK {
            return Ok(None);
        }
        let mut text = input.split_to(padded);
        let claimed = input.split_to(BLOCK);
        if !bool::from(mac(self, &text).as_slice().ct_eq(&claimed)) {
            return Err(Error::BadMac);
        }
        self.stream.apply_keystream(&mut text);
        text.truncate(size);
        Ok(Some(text.freeze()))
    }
}

/// Turns bodies into frames.
pub struct Sender(Cipher);

impl Sender {
    pub fn new(cipher: Cipher) -> Self {
        Self(cipher)
    }

    /// Appends the header of a frame of `size` bytes.
    pub fn header(&mut self, size: u32, out: &mut BytesMut) {
        self.0.seal(&[&size.to_be_bytes()[1..], &HEADER_DATA].concat(), Cipher::header_mac, out);
    }
}

impl Encoder<Vec<u8>> for Sender {
    type Error = Error;

    fn encode(&mut self, body: Vec<u8>, out: &mut BytesMut) -> Result<(), Error> {
        self.header(body.len() as u32, out);
        self.0.seal(&body, Cipher::body_mac, out);
        Ok(())
    }
}

/// Turns frames into bodies.
pub struct Receiver {
    cipher: Cipher,
    /// The size of the body whose header was read.
    expected: Option<usize>,
}

impl Receiver {
    pub fn new(cipher: Cipher) -> Self {
        Self { cipher, expected: None }
    }
}

impl Decoder for Receiver {
    type Item = Bytes;
    type Error = Error;

    fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Bytes>, Error> {
        let size = match self.expected {
            Some(size) => size,
            None => {
                let Some(header) = self.cipher.open(BLOCK, Cipher::header_mac, input)? else {
                    return Ok(None);
                };
                let size = u32::from_be_bytes([0, header[0], header[1], header[2]]) as usize;
                Error::check_size("a frame", size, limits::MESSAGE)?;
                size
            }
        };
        let body = self.cipher.open(size, Cipher::body_mac, input)?;
        self.expected = body.is_none().then_some(size);
        Ok(body)
    }
}
