//! CometBFT's remote signer protocol: what a node's message asks for, and the reply to it.

use prost::Message;

use super::chain::ChainId;
use super::message::{SignRequest, SignResult};
use super::proto::{self, Body, Envelope};
use super::refusal::{Refusal, Unsigned};
use super::signable::Signable;
use crate::limits::MAX_EXTENSION;
use crate::payload::Payload;
use crate::threshold::scheme::ThresholdKey;

/// Makes the body of one kind of response.
type Response = fn(Vec<u8>) -> Body;

/// Answers `message` for `key`, which serves `chain`. Gives the reply, and the refusal in it if any.
pub(crate) async fn answer(
    message: Result<Envelope, Refusal>,
    key: &ThresholdKey,
    chain: ChainId,
    sign: impl AsyncFnOnce(SignRequest) -> SignResult,
) -> (Envelope, Option<Refusal>) {
    let (response, result): (Response, _) = match message.map(|envelope| envelope.body) {
        Ok(Some(Body::PingRequest(_))) => (Body::PingResponse, Ok(Vec::new())),
        Ok(Some(Body::PubKeyRequest(body))) => {
            (Body::PubKeyResponse, public_key(&body, key, chain))
        }
        Ok(Some(Body::SignVoteRequest(body))) => {
            (Body::SignedVoteResponse, sign_vote(&body, chain, sign).await)
        }
        Ok(Some(Body::SignProposalRequest(body))) => {
            (Body::SignedProposalResponse, sign_proposal(&body, chain, sign).await)
        }
        Ok(Some(Body::SignBytesRequest(_))) => {
            let text = "raw bytes are never signed, since they could be a vote";
            (Body::SignBytesResponse, Err(Refusal::new(Unsigned::RawBytes, text)))
        }
        // The protocol has no reply for these. Only a vote can be too long, so they get that of a vote.
        Ok(_) => (Body::SignedVoteResponse, Err(Refusal::malformed("it is of no known kind"))),
        Err(refusal) => (Body::SignedVoteResponse, Err(refusal)),
    };
    let (body, refusal) = match result {
        Ok(body) => (body, None),
        Err(refusal) => {
            let error = Some(proto::RemoteSignerError { description: refusal.to_string() });
            (proto::ErrorResponse { error }.encode_to_vec(), Some(refusal))
        }
    };
    (Envelope { body: Some(response(body)) }, refusal)
}

fn public_key(body: &[u8], key: &ThresholdKey, chain: ChainId) -> Result<Vec<u8>, Refusal> {
    let request = proto::PubKeyRequest::decode(body).map_err(Refusal::malformed)?;
    expect_chain(&request.chain_id, chain)?;
    let response = proto::PubKeyResponse {
        pub_key: Some(proto::PubKey { ed25519: key.to_bytes().into() }),
        pub_key_bytes: key.to_bytes().into(),
        pub_key_type: "ed25519".into(),
    };
    Ok(response.encode_to_vec())
}

async fn sign_vote(
    body: &[u8],
    chain: ChainId,
    sign: impl AsyncFnOnce(SignRequest) -> SignResult,
) -> Result<Vec<u8>, Refusal> {
    let request = proto::SignVoteRequest::decode(body).map_err(Refusal::malformed)?;
    expect_chain(&request.chain_id, chain)?;
    let mut vote = request.vote.ok_or_else(|| Refusal::malformed("it has no vote"))?;
    let signable = Signable::of_vote(chain, &vote)?;
    if vote.extension.len() > MAX_EXTENSION {
        return Err(Refusal::malformed(format!("its extension is over {MAX_EXTENSION} bytes")));
    }
    let extension = if request.skip_extension_signing {
        None
    } else if signable.takes_extension() {
        Some(Payload(vote.extension.clone()))
    } else if vote.extension.is_empty() {
        None
    } else {
        return Err(Refusal::malformed("only a precommit for a block has an extension"));
    };
    let signatures = sign(SignRequest { signable, extension }).await?;
    vote.timestamp = Some(signatures.signed.signable.timestamp);
    vote.signature = signatures.signed.signature.0.into();
    vote.extension_signature = signatures.extension.map(|it| it.0.into()).unwrap_or_default();
    Ok(proto::SignedVoteResponse { vote: Some(vote) }.encode_to_vec())
}

async fn sign_proposal(
    body: &[u8],
    chain: ChainId,
    sign: impl AsyncFnOnce(SignRequest) -> SignResult,
) -> Result<Vec<u8>, Refusal> {
    let request = proto::SignProposalRequest::decode(body).map_err(Refusal::malformed)?;
    expect_chain(&request.chain_id, chain)?;
    let mut proposal = request.proposal.ok_or_else(|| Refusal::malformed("it has no proposal"))?;
    let signable = Signable::of_proposal(chain, &proposal)?;
    let signed = sign(SignRequest { signable, extension: None }).await?.signed;
    proposal.timestamp = Some(signed.signable.timestamp);
    proposal.signature = signed.signature.0.into();
    Ok(proto::SignedProposalResponse { proposal: Some(proposal) }.encode_to_vec())
}

fn expect_chain(asked: &str, chain: ChainId) -> Result<(), Refusal> {
    if asked == chain.as_str() {
        return Ok(());
    }
    let asked: String = asked.chars().take(60).collect();
    let text = format!("this key signs for the chain {:?}, not for {asked:?}", chain.as_str());
    Err(Refusal::new(Unsigned::OtherChain, text))
}
