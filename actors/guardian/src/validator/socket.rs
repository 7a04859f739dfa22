//! The connection to a CometBFT node: plain on a Unix socket, and a SecretConnection on TCP.
//!
//! A node serves one signer at a time, and leaves any other in its backlog. That is where a standby
//! waits, so nothing here has a time limit once connected. TCP's keepalive finds a node that is gone.

use std::io;
use std::time::Duration;

use cometbft_p2p::{AsyncReadMsg, AsyncSecretConnection, AsyncWriteMsg, IdentitySecret};
use prost::Message;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixStream};

use super::address::PrivvalAddr;
use super::proto::Envelope;
use super::refusal::Refusal;
use crate::limits::{LINK_TIMEOUT, MAX_PRIVVAL_MESSAGE};

const KEEPALIVE: Duration = Duration::from_secs(1);
const LONGEST_VARINT: usize = 10;

enum Socket {
    Unix(BufReader<UnixStream>),
    Tcp(Box<AsyncSecretConnection<TcpStream>>),
}

pub(crate) struct NodeSocket {
    socket: Socket,
    /// A message was refused unread, so the start of the next one cannot be found.
    is_out_of_step: bool,
}

impl NodeSocket {
    pub async fn dial(address: &PrivvalAddr) -> io::Result<Self> {
        let socket = match address {
            PrivvalAddr::Unix(path) => {
                Socket::Unix(BufReader::new(UnixStream::connect(path).await?))
            }
            PrivvalAddr::Tcp(address) => {
                let stream =
                    tokio::time::timeout(LINK_TIMEOUT, TcpStream::connect(address)).await??;
                stream.set_nodelay(true)?;
                let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE);
                SockRef::from(&stream).set_tcp_keepalive(&keepalive)?;
                // The node checks no signer's identity.
                let identity = IdentitySecret::from_bytes(&rand::random());
                let secret = AsyncSecretConnection::new(stream, &identity).await;
                Socket::Tcp(secret.map_err(into_io)?.into())
            }
        };
        Ok(Self { socket, is_out_of_step: false })
    }

    /// The next message, or the refusal that it is owed.
    pub async fn read(&mut self) -> io::Result<Result<Envelope, Refusal>> {
        if self.is_out_of_step {
            return Err(io::Error::other("the node sent a message that is too long"));
        }
        let length = match &mut self.socket {
            Socket::Tcp(connection) => match connection.read_msg().await {
                Ok(envelope) => return Ok(Ok(envelope)),
                Err(cometbft_p2p::Error::Decode(cause)) => {
                    return Ok(Err(Refusal::malformed(cause)));
                }
                Err(cometbft_p2p::Error::MessageSize { size }) => size,
                Err(other) => return Err(into_io(other)),
            },
            Socket::Unix(stream) => match read_length(stream).await? {
                length @ ..=MAX_PRIVVAL_MESSAGE => {
                    let mut body = vec![0; length];
                    stream.read_exact(&mut body).await?;
                    return Ok(Envelope::decode(&body[..]).map_err(Refusal::malformed));
                }
                length => length,
            },
        };
        self.is_out_of_step = true;
        Ok(Err(Refusal::malformed(format!("it has {length} bytes, which is too long"))))
    }

    pub async fn write(&mut self, envelope: Envelope) -> io::Result<()> {
        match &mut self.socket {
            Socket::Tcp(connection) => connection.write_msg(envelope).await.map_err(into_io),
            Socket::Unix(stream) => {
                stream.write_all(&envelope.encode_length_delimited_to_vec()).await
            }
        }
    }
}

async fn read_length(stream: &mut BufReader<UnixStream>) -> io::Result<usize> {
    let mut varint = Vec::new();
    while varint.len() < LONGEST_VARINT && varint.last().is_none_or(|byte| byte & 0x80 != 0) {
        varint.push(stream.read_u8().await?);
    }
    Ok(prost::decode_length_delimiter(&varint[..]).unwrap_or(usize::MAX))
}

fn into_io(error: cometbft_p2p::Error) -> io::Error {
    match error {
        cometbft_p2p::Error::Io(cause) => cause,
        other => io::Error::other(other.to_string()),
    }
}
