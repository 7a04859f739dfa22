//! What nodes and commands say to each other: one request on a stream, then its replies.

use std::time::Duration;

use futures::{AsyncRead, AsyncWrite};
use reknit_net::framing::{self, ReadError};
use reknit_net::{PeerId, Stream, StreamProtocol, Transport};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::call::{Receipt, Response, SignedCall};
use crate::error::{Error, Rule};
use crate::json;
use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::limits::{EXCHANGE_TIMEOUT, MAX_FRAME};
use crate::payload::Payload;
use crate::private_key::Key;
use crate::roster::bundle::Bundle;
use crate::status::Status;
use crate::threshold::census::ShareCount;
use crate::threshold::message::{Basis, KeyReply, KeyStep};
use crate::threshold::scheme::{Scheme, ThresholdKey};
use crate::threshold::signing::SigningStep;
use crate::validator::chain::ChainId;

pub(crate) const PROTOCOL: StreamProtocol = StreamProtocol::new("/reknit/guardian/1");

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Request {
    Call(SignedCall),
    /// Gives `bundle`, and asks for records from version `from`.
    Sync {
        hello: Option<Hello>,
        from: u64,
        bundle: Bundle,
        /// The sender's sharing. A certificate is long, so it is sent only where these differ.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sharing: Option<Hash>,
    },
    Status {
        group: Hash,
    },
    /// Asks a peer to show that it knows the group id, and does not give that away.
    Token,
    /// Asks the coordinator for turns. The request is dropped when the stream closes.
    Submit {
        hello: Hello,
        request: Payload,
    },
    /// As `Submit`, and has the request signed with the threshold key.
    Sign {
        hello: Hello,
        request: Payload,
    },
    /// Asks the coordinator for the threshold key. Its generation stops when the stream closes.
    Keygen {
        hello: Hello,
        scheme: Scheme,
        /// The chain, for a validator's key.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        chain: Option<ChainId>,
    },
    /// Asks the coordinator for new shares, for as long as the stream is open.
    Refresh {
        hello: Hello,
    },
    Key(Box<KeyCall>),
    /// Has the coordinator's node pass a step of an import on to a guardian.
    Relay {
        hello: Hello,
        guardian: PublicKey,
        step: Box<KeyStep>,
    },
    /// Opens a coordinator's stream to a guardian, for a validator's votes.
    Cosign {
        hello: Hello,
    },
    /// Opens a stream on which one coordinator or standby passes its nodes' requests to another.
    Forward {
        hello: Hello,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Response(Response),
    Roster {
        hello: Option<Hello>,
        version: u64,
        head: Hash,
        bundle: Bundle,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sharing: Option<Hash>,
        /// The node was restored, so what it has may be old.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_catching_up: bool,
    },
    Status(Box<Status>),
    Token(Hash),
    /// The request is queued. Receipts or steps of signing follow, then `Finished`.
    Accepted,
    Receipt(Box<Receipt>),
    Finished,
    NotCoordinator,
    Refused(String),
    Signing(SigningStep),
    Generated(ThresholdKey),
    /// The generation of the new shares.
    Refreshed(u64),
    Key(KeyReply),
}

impl Reply {
    /// The error for a reply that is not the one hoped for.
    pub fn unwelcome(self) -> Error {
        match self {
            Self::Refused(reason) => Error::Rejected(reason.chars().take(400).collect()),
            Self::NotCoordinator => Rule::NotCoordinator.into(),
            _ => Error::Invalid("the peer's reply is of the wrong kind".into()),
        }
    }
}

/// A key's word that a libp2p peer speaks for it. The transport authenticates that peer, so
/// nobody else gains by replaying it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Hello {
    pub key: PublicKey,
    signature: Signature,
}

impl Hello {
    pub fn new(key: &Key, group: Hash, peer: PeerId) -> Self {
        Self { key: key.public(), signature: key.sign(&Self::statement(group, peer)) }
    }

    pub fn verify(&self, group: Hash, peer: PeerId) -> Result<PublicKey, Error> {
        self.key.verify(&Self::statement(group, peer), &self.signature).map(|()| self.key)
    }

    pub fn statement(group: Hash, peer: PeerId) -> Statement {
        Statement::new("hello", Some(group)).bytes(peer.to_bytes())
    }
}

/// What shows `asker` that `peer` knows the group id. It is of no use between any other two.
pub(crate) fn token(group: Hash, peer: PeerId, asker: PeerId) -> Hash {
    Statement::new("token", Some(group)).bytes(peer.to_bytes()).bytes(asker.to_bytes()).hash()
}

/// The body of a message's frame.
pub(crate) fn body(message: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(message).expect("every map has string keys")
}

pub(crate) async fn write(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> Result<(), Error> {
    let body = body(message);
    let send = async { framing::write(stream, &[&body]).await.map_err(unreachable) };
    within(EXCHANGE_TIMEOUT, send).await
}

pub(crate) async fn read<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
) -> Result<T, Error> {
    let body = framing::read(stream, MAX_FRAME).await.map_err(|error| match error {
        ReadError::TooLong { .. } => Error::Invalid(error.to_string()),
        ReadError::Io(cause) => unreachable(cause),
    })?;
    serde_json::from_slice(&body).map_err(|cause| {
        Error::Invalid(format!("a malformed message: {}", json::printable(&cause)))
    })
}

/// Sends `request`, and returns the first reply and the stream. The caller sets the deadline.
pub(crate) async fn ask(
    transport: &dyn Transport,
    peer: PeerId,
    request: &Request,
) -> Result<(Reply, Stream), Error> {
    let mut stream = transport.open(peer, PROTOCOL).await.map_err(unreachable)?;
    write(&mut stream, request).await?;
    Ok((read(&mut stream).await?, stream))
}

pub(crate) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late =
        || Error::Unreachable(format!("nothing came in {}", humantime::format_duration(limit)));
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(late()))
}

fn unreachable(error: std::io::Error) -> Error {
    Error::Unreachable(match error.kind() {
        std::io::ErrorKind::UnexpectedEof => "the peer closed the stream".into(),
        _ => error.to_string(),
    })
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct KeyCall {
    /// Proves that the coordinator is at the other end of the stream.
    pub hello: Hello,
    pub basis: Basis,
    pub step: KeyStep,
    /// With a check: what the last round of checks found, so that every guardian can show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<ShareCount>,
}
