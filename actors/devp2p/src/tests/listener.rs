//! The listening side of RLPx, which the product does not need.

use alloy_primitives::{B256, hex};
use alloy_rlp::{Decodable, Rlp};
use futures::{SinkExt, StreamExt};
use secp256k1::Message;
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::frame::{Receiver, Sender};
use crate::handshake::{Half, ciphers, read_packet};
use crate::message::{self, Eth, HELLO, STATUS, field, list};
use crate::{Enode, NodeKey, ecies, key, testing};

fn own_key() -> NodeKey {
    NodeKey::from_secret([9; 32]).unwrap()
}

pub fn enode(port: u16) -> Enode {
    format!("enode://{}@127.0.0.1:{port}", hex::encode(own_key().id())).parse().unwrap()
}

pub struct Listener<S> {
    input: FramedRead<ReadHalf<S>, Receiver>,
    output: FramedWrite<WriteHalf<S>, Sender>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Listener<S> {
    /// Exchanges keys, and reads the dialler's Hello.
    pub async fn accept(mut stream: S) -> Self {
        let auth = read_packet(&mut stream).await.unwrap();
        let plain = ecies::open(&own_key(), &auth).unwrap();
        let mut fields = Rlp::new(&plain).unwrap();
        let signature: [u8; 65] = field(&mut fields).unwrap();
        let dialler_key = key::from_wire(&field(&mut fields).unwrap()).unwrap();
        let dialler = Half { nonce: field(&mut fields).unwrap(), packet: auth };
        let signed = Message::from_digest((own_key().agree(&dialler_key) ^ dialler.nonce).0);
        let recovery = RecoveryId::from_u8_masked(signature[64]);
        let signature = RecoverableSignature::from_compact(&signature[..64], recovery).unwrap();

        let (ephemeral, nonce) = (NodeKey::generate(), B256::repeat_byte(3));
        let ack = list(&[&ephemeral.id(), &nonce, &99u8, &"a field of a later version"]);
        let ours = Half { nonce, packet: ecies::seal(&dialler_key, &ack) };
        stream.write_all(&ours.packet).await.unwrap();
        let agreed = ephemeral.agree(&signature.recover(signed).unwrap());
        let (ingress, egress) = ciphers(agreed, &dialler, &ours);
        let (input, output) = tokio::io::split(stream);
        let mut input = FramedRead::new(input, Receiver::new(ingress));
        assert_eq!(u64::decode(&mut &input.next().await.unwrap().unwrap()[..]), Ok(HELLO));
        Self { input, output: FramedWrite::new(output, Sender::new(egress)) }
    }

    /// Exchanges Hello and Status, and gives the dialler's Status.
    pub async fn greet(&mut self, eth: Eth) -> Vec<u8> {
        self.send_body(testing::hello(&[("eth", eth as u64), ("snap", 1), ("snap", 2)])).await;
        self.send_body(testing::status(eth)).await;
        let (id, status) = self.receive().await.unwrap();
        assert_eq!(id, STATUS);
        status
    }

    /// Tells whether the dialler is still there.
    pub async fn send_body(&mut self, body: Vec<u8>) -> bool {
        self.output.send(body).await.is_ok()
    }

    /// Bytes as someone without the session's keys would send them.
    pub async fn send_unframed(&mut self, bytes: &[u8]) {
        self.output.get_mut().write_all(bytes).await.unwrap();
    }

    pub async fn send(&mut self, id: u64, payload: &[u8]) -> bool {
        self.send_body(message::pack(id, payload, true)).await
    }

    pub async fn receive(&mut self) -> Option<(u64, Vec<u8>)> {
        let mut body = &self.input.next().await?.ok()?[..];
        Some((u64::decode(&mut body).unwrap(), message::inflate(body, usize::MAX).unwrap()))
    }
}
