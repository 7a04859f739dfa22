//! The two files of CometBFT's own signer, from which a validator moves in. Neither is ever changed.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::SigningKey;
use reknit_store::file;
use serde::Deserialize;
use serde_json::Value;
use zeroize::Zeroizing;

use super::chain::ChainId;
use super::mark::Mark;
use super::message::Signed;
use super::signable::{Place, Signable, Step};
use crate::error::Error;
use crate::json;
use crate::keys::PublicKey;
use crate::secret::Secret;
use crate::threshold::scheme::{Scheme, ThresholdKey, ThresholdSignature};

const ED25519: &str = "tendermint/PrivKeyEd25519";

#[derive(Deserialize)]
struct KeyFile {
    priv_key: TypedKey,
}

#[derive(Deserialize)]
struct TypedKey {
    #[serde(rename = "type")]
    kind: String,
    value: String,
}

#[derive(PartialEq, Deserialize)]
struct StateFile {
    height: Value,
    round: Value,
    step: Value,
    signature: Option<String>,
    signbytes: Option<String>,
}

/// A validator's `priv_validator_key.json` and `priv_validator_state.json`, read and checked.
pub struct FileSigner {
    pub(crate) chain: ChainId,
    /// The scalar that signs. The seed that it comes from is not kept.
    pub(crate) scalar: Secret,
    pub(crate) mark: Mark,
    pub(crate) last: Option<Signed>,
    key: ThresholdKey,
    state: StateFile,
    state_path: PathBuf,
}

impl FileSigner {
    /// Reads the files of a validator of `chain`, whose node must be stopped. It blocks.
    pub fn load(chain: ChainId, key_path: &Path, state_path: &Path) -> Result<Self, Error> {
        let (scalar, public_key) = load_key(key_path)?;
        let key = ThresholdKey { scheme: Scheme::Ed25519, public_key };
        let state = load_state(state_path)?;
        let (mark, last) = read_mark(&state, chain, &key)
            .map_err(|cause| Error::Invalid(format!("{state_path:?} cannot be taken: {cause}")))?;
        let signer = Self { chain, scalar, mark, last, key, state, state_path: state_path.into() };
        signer.check_is_stopped()?;
        Ok(signer)
    }

    /// The validator's public key.
    pub fn key(&self) -> ThresholdKey {
        self.key
    }

    /// Where it signed last.
    pub fn place(&self) -> Place {
        self.mark.place()
    }

    /// A node that still signs would leave the guardians with an old mark.
    pub(crate) fn check_is_stopped(&self) -> Result<(), Error> {
        let lock = self.state_path.with_file_name("blockstore.db").join("LOCK");
        let is_held = reknit_disk::is_locked(&lock).map_err(reknit_store::Error::io(&lock))?;
        if is_held || load_state(&self.state_path)? != self.state {
            return Err(Error::Invalid(format!(
                "the node of {:?} is running, and would sign beside the guardians: stop it first",
                self.state_path
            )));
        }
        Ok(())
    }
}

fn load_key(path: &Path) -> Result<(Secret, PublicKey), Error> {
    let invalid = |cause: &str| Error::Invalid(format!("{path:?} {cause}"));
    let text = Zeroizing::new(file::read_text(path)?);
    // The parser's own message might quote the secret.
    let KeyFile { priv_key: TypedKey { kind, value } } = serde_json::from_str(&text)
        .map_err(|_| invalid("is not a priv_validator_key.json: it has no `priv_key`"))?;
    let value = Zeroizing::new(value);
    if kind != ED25519 {
        return Err(invalid("holds no Ed25519 key, and the guardians can share no other kind"));
    }
    let mut pair = Zeroizing::new(Vec::with_capacity(value.len()));
    let is_decoded = STANDARD.decode_vec(value.trim(), &mut pair).is_ok();
    let key = pair[..].try_into().ok().and_then(|pair| SigningKey::from_keypair_bytes(pair).ok());
    match key {
        Some(key) if is_decoded => {
            let scalar = Zeroizing::new(key.to_scalar());
            Ok((Secret(scalar.as_bytes().into()), PublicKey(key.verifying_key().to_bytes())))
        }
        _ => Err(invalid("is damaged: its private key is not a seed with its public key")),
    }
}

fn load_state(path: &Path) -> Result<StateFile, Error> {
    json::load(path, "a priv_validator_state.json")
}

fn read_mark(
    state: &StateFile,
    chain: ChainId,
    key: &ThresholdKey,
) -> Result<(Mark, Option<Signed>), String> {
    // CometBFT writes the height as text, and older releases the round too.
    let number = |value: &Value| {
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        number.filter(|number| *number >= 0).ok_or("its height, round or step is not a count")
    };
    let steps = [Step::Start, Step::Proposal, Step::Prevote, Step::Precommit];
    let place = Place {
        height: number(&state.height)?,
        round: number(&state.round)?.try_into().map_err(|_| "its round is out of range")?,
        step: *steps.get(number(&state.step)? as usize).ok_or("its step is not 0 to 3")?,
    };
    let Some(bytes) = state.signbytes.as_ref().filter(|bytes| !bytes.is_empty()) else {
        return Ok((Mark::Closed(place), None));
    };
    let signable = hex::decode(bytes).ok().and_then(|bytes| Signable::parse(&bytes).ok());
    let signable = signable.ok_or("its `signbytes` are no vote or proposal")?;
    if signable.chain != chain {
        return Err(format!("it last signed for the chain {}, not for {chain}", signable.chain));
    }
    let signature = state.signature.as_ref().and_then(|text| STANDARD.decode(text).ok());
    let signature = signature.and_then(|bytes| bytes.try_into().ok()).map(ThresholdSignature);
    let signed = signature.map(|signature| Signed { signable: signable.clone(), signature });
    let signed = signed.filter(|signed| signed.is_by(key));
    let signed = signed.ok_or("its signature is not by this key, so it is another validator's")?;
    // An owner may have raised the height by hand, and left the rest.
    let mark = Mark::Signed(signable);
    Ok((if mark.place() == place { mark } else { mark.join(&Mark::Closed(place)) }, Some(signed)))
}
