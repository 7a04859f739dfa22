//! The dialler's side of the EIP-8 key exchange.

use alloy_primitives::{B256, B512, keccak256};
use alloy_rlp::{Rlp, RlpEncodable};
use secp256k1::PublicKey;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::Error;
use crate::frame::{Cipher, Receiver, Sender};
use crate::key::NodeKey;
use crate::message::field;
use crate::{ecies, key, limits};

/// Makes the packet longer than one of the format before EIP-8, which is how peers tell them apart.
const PADDING: usize = 150;

#[derive(RlpEncodable)]
struct Auth {
    signature: [u8; 65],
    key: B512,
    nonce: B256,
    version: u8,
}

/// A key exchange that waits for the peer's answer.
pub struct Initiator {
    key: NodeKey,
    ephemeral: NodeKey,
    ours: Half,
}

/// What one side contributes to the secrets.
pub struct Half {
    pub nonce: B256,
    pub packet: Vec<u8>,
}

impl Initiator {
    pub fn new(key: &NodeKey, peer: &PublicKey) -> Self {
        let ephemeral = NodeKey::generate();
        let nonce = B256::new(rand::random());
        let signature = ephemeral.sign(key.agree(peer) ^ nonce);
        let mut auth = alloy_rlp::encode(Auth { signature, key: key.id(), nonce, version: 4 });
        auth.extend([0; PADDING]);
        Self { key: key.clone(), ephemeral, ours: Half { nonce, packet: ecies::seal(peer, &auth) } }
    }

    /// The packet to send.
    pub fn auth(&self) -> &[u8] {
        &self.ours.packet
    }

    /// Takes the peer's packet, and gives both directions of the connection.
    pub fn finish(self, ack: Vec<u8>) -> Result<(Sender, Receiver), Error> {
        let plain = ecies::open(&self.key, &ack)?;
        let mut fields = Rlp::new(&plain)?;
        let ephemeral = key::from_wire(&field(&mut fields)?)
            .ok_or(Error::Breach("its handshake holds no valid key"))?;
        let theirs = Half { nonce: field(&mut fields)?, packet: ack };
        let (egress, ingress) = ciphers(self.ephemeral.agree(&ephemeral), &self.ours, &theirs);
        Ok((Sender::new(egress), Receiver::new(ingress)))
    }
}

/// The ciphers for what the dialler sends, and for what the listener sends.
pub fn ciphers(agreed: B256, dialler: &Half, listener: &Half) -> (Cipher, Cipher) {
    let join = |first: B256, second: B256| keccak256([first.0, second.0].as_flattened());
    let shared = join(agreed, join(listener.nonce, dialler.nonce));
    let aes = join(agreed, shared);
    let mac = join(agreed, aes);
    (
        Cipher::new(aes, mac, listener.nonce, &dialler.packet),
        Cipher::new(aes, mac, dialler.nonce, &listener.packet),
    )
}

/// Reads one packet of the key exchange, with its size prefix.
pub async fn read_packet(stream: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>, Error> {
    let size = stream.read_u16().await.map_err(|_| Error::Refused)?;
    Error::check_size("a handshake", size.into(), limits::HANDSHAKE_PACKET)?;
    let mut packet = size.to_be_bytes().to_vec();
    packet.resize(2 + usize::from(size), 0);
    stream.read_exact(&mut packet[2..]).await?;
    Ok(packet)
}
