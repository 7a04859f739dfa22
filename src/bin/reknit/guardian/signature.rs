//! What became of a request's signature, in words and in JSON.

use std::collections::BTreeSet;

use anyhow::Context as _;
use reknit::guardian::{PublicKey, Rule, Status, ThresholdKey, ThresholdSignature};
use reknit::store::file;
use reknit::supervise::text::printable;
use serde_json::json;

use super::command::Request;
use super::command_result::CommandResult;
use super::danger;

/// The coordinator's word on the signing of one request.
#[derive(Default, Clone)]
pub struct Outcome {
    pub signature: Option<ThresholdSignature>,
    /// Why there will be none.
    pub refusal: Option<String>,
    pub bad_shares: BTreeSet<PublicKey>,
    /// The coordinator's status, if there is no signature.
    pub status: Option<Status>,
}

impl Outcome {
    pub fn refuse(&mut self, reason: &str) {
        self.refusal = Some(printable(reason.chars().take(400)));
    }

    /// Checks the signature, and adds it to the result that lists the receipts.
    pub fn add_to(
        &self,
        result: &mut CommandResult,
        key: &ThresholdKey,
        request: &[u8],
        asked: &Request,
    ) -> anyhow::Result<()> {
        for guardian in &self.bad_shares {
            result.text += &format!("\n{guardian} sent a bad share: consider unseating it.");
        }
        result.json["scheme"] = json!(key.scheme());
        result.json["public_key"] = key.to_string().into();
        result.json["signature"] = json!(self.signature);
        result.json["bad_shares"] = json!(self.bad_shares);
        let Some(signature) = self.signature else {
            let (cause, advice) = self.explain(result);
            result.text += &format!("\nNot signed: {cause}. {advice}");
            result.json["unsigned"] = cause.into();
            result.complete = false;
            return Ok(());
        };
        key.verify(request, &signature).context("the coordinator sent a false signature")?;
        if let Some(path) = &asked.signature_out {
            file::replace(path, signature.as_ref())?;
            result.text += &format!("\nWrote the signature to {path:?}.");
        }
        result.text += &format!("\nSigned with the {} key {key:.10}:\n{signature}", key.scheme());
        Ok(())
    }

    fn explain(&self, receipts: &CommandResult) -> (String, &'static str) {
        let count = |field: &str| receipts.json[field].as_u64().unwrap_or(0);
        let approved = count("approved");
        let threshold = count("threshold");
        let listed = receipts.json["receipts"].as_array().into_iter().flatten();
        let checked_in = listed.filter(|receipt| receipt["verdict"] == "checked_in").count();
        let is_frozen = self.refusal == Some(Rule::Frozen.to_string());
        let advice = match &self.refusal {
            _ if is_frozen => "The guardians can vote to use it again: `reknit guardian unfreeze`.",
            _ if self.status.as_ref().is_some_and(|status| !status.freeze_voters.is_empty()) => {
                "A guardian takes back its vote to freeze with `reknit guardian freeze --withdraw`."
            }
            _ if checked_in > 0 && approved < threshold => {
                "A guardian only checks in, and approves nothing, until its guardian.program is set."
            }
            Some(_) if approved < threshold => "The receipts above say why.",
            _ => "Look at the guardians with `reknit guardian status`, then ask again.",
        };
        let unable = self.status.as_ref().and_then(danger::why_unable);
        let cause = match &self.refusal {
            Some(reason) => reason.clone(),
            None if let Some(unable) = unable => unable,
            None if approved < threshold => {
                format!("it takes {threshold} approvals, and {approved} came in time")
            }
            None => "enough guardians approved, but too few gave their shares in time".into(),
        };
        (cause, advice)
    }
}
