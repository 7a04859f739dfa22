//! Another node's CometBFT RPC.

use std::io::Read;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prost::Message;
use reknit_driver::Error;
use reknit_iavl::Path;
use reknit_kv::CancellationToken;
use reknit_supervise::text::{clipped, innermost_cause, printable};
use serde_json::{Value, json};
use url::Url;

use super::rpc_json;
use super::source::Source;
use crate::block::WholeBlock;
use crate::error::Refusal;
use crate::proto::{BlockId, Commit, Params, ValidatorSet};

const CALL_TIME: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// Enough for a block of 22 MB, the default limit, in base64.
const MAX_REPLY_BYTES: u64 = 32 << 20;
/// A parsed value takes far more memory than the two bytes that it may take in a reply.
const MAX_REPLY_VALUES: usize = 400_000;
const VALIDATORS_PER_PAGE: usize = 100;
const MAX_VALIDATOR_PAGES: usize = 100;

pub struct Rpc {
    client: reqwest::blocking::Client,
    url: Url,
    patience: Duration,
    cancel: CancellationToken,
    /// Why it was given up.
    failure: Mutex<Option<String>>,
    /// The last error that it answered with.
    refusal: Mutex<Option<String>>,
}

impl Rpc {
    /// Fails unless the endpoint answers, and is of the chain `chain_id`. Blocks.
    pub fn connect(
        url: &Url,
        chain_id: Option<&str>,
        patience: Duration,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        let refuse =
            |reason: String| Refusal::Endpoint(name(url), printable(clipped(&reason).chars()));
        // A redirect could hand a key in the URL to another host.
        let client = reqwest::blocking::Client::builder()
            .timeout(CALL_TIME)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .map_err(|error| refuse(innermost_cause(&error)))?;
        let (url, cancel) = (url.clone(), cancel.clone());
        let rpc = Self {
            client,
            url,
            patience,
            cancel,
            failure: Mutex::default(),
            refusal: Mutex::default(),
        };
        let status = rpc.post("status", &json!({})).map_err(refuse)?;
        match status["result"]["node_info"]["network"].as_str() {
            None => Err(refuse("it is no CometBFT RPC".into()).into()),
            Some(network) if chain_id.is_some_and(|own| own != network) => {
                Err(refuse(format!("it is of another chain, {network}")).into())
            }
            Some(_) => Ok(rpc),
        }
    }

    fn post(&self, method: &str, params: &Value) -> Result<Value, String> {
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let response = self.client.post(self.url.clone()).json(&call).send();
        let response = response.map_err(|error| innermost_cause(&error.without_url()))?;
        let (status, mut body) = (response.status(), Vec::new());
        response
            .take(MAX_REPLY_BYTES)
            .read_to_end(&mut body)
            .map_err(|error| innermost_cause(&error))?;
        if body.iter().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count() > MAX_REPLY_VALUES
        {
            return Err("its answer is too large".into());
        }
        let reply =
            serde_json::from_slice::<Value>(&body).ok().filter(|reply| reply["jsonrpc"] == "2.0");
        reply.ok_or_else(|| format!("its answer is not JSON-RPC ({status})"))
    }

    /// Tries again until the patience is used up, and then never asks again.
    fn call(&self, method: &str, params: Value) -> Option<Value> {
        let began = Instant::now();
        while self.failure.lock().is_none() && !self.cancel.is_cancelled() {
            match self.post(method, &params) {
                Ok(mut reply) if reply["error"].is_null() => return Some(reply["result"].take()),
                Ok(reply) => {
                    *self.refusal.lock() = Some(format!("refused `{method}`: {}", reply["error"]));
                    break;
                }
                Err(reason) if began.elapsed() >= self.patience => {
                    *self.failure.lock() = Some(format!("was given up: {reason}"));
                }
                Err(_) => std::thread::sleep(RETRY_PAUSE),
            }
        }
        None
    }

    fn at_height(&self, method: &str, height: u64) -> Option<Value> {
        self.call(method, json!({"height": height.to_string()}))
    }
}

/// Without the path and the password, which may hold a key.
fn name(url: &Url) -> String {
    url.origin().ascii_serialization()
}

impl Source for Rpc {
    fn block(&self, height: u64, _: &BlockId) -> Option<WholeBlock> {
        let block = rpc_json::block(&self.at_height("block", height)?["block"])?;
        WholeBlock::decode(height, block.encode_to_vec())
    }

    fn commits(&self, height: u64, _: &ValidatorSet) -> Vec<Commit> {
        let result = self.at_height("commit", height).unwrap_or_default();
        Vec::from_iter(rpc_json::commit(&result["signed_header"]["commit"]))
    }

    fn validators(&self, height: u64) -> Option<ValidatorSet> {
        let mut set = ValidatorSet::default();
        for page in 1..=MAX_VALIDATOR_PAGES {
            let [height, page, per_page] =
                [height as usize, page, VALIDATORS_PER_PAGE].map(|number| number.to_string());
            let result = self.call(
                "validators",
                json!({"height": height, "page": page, "per_page": per_page}),
            )?;
            let members = rpc_json::list(&result["validators"], rpc_json::validator)?;
            set.validators.extend(members.into_iter().take(VALIDATORS_PER_PAGE));
            if set.validators.len() >= rpc_json::number(&result["total"])? {
                break;
            }
        }
        // The RPC names no proposer. The last one is usually the one that has just dropped furthest.
        set.proposer = set.validators.iter().min_by_key(|member| member.proposer_priority).cloned();
        Some(set)
    }

    fn params(&self, height: u64) -> Option<Params> {
        rpc_json::params(&self.at_height("consensus_params", height)?["consensus_params"])
    }

    fn path(&self, store: &str, version: u64, from: &[u8]) -> Option<Path> {
        // The SDK refuses an empty key, and stores none.
        let key = hex::encode(if from.is_empty() { &[0] } else { from });
        let query = json!({"path": format!("/store/{store}/key"), "data": key, "height": version.to_string(), "prove": true});
        let response = &self.call("abci_query", query)?["response"];
        if response["code"] != 0 {
            *self.refusal.lock() = Some(format!("refused a proof: {}", response["log"]));
        }
        rpc_json::path(response)
    }

    fn trouble(&self) -> Option<String> {
        let trouble = self.failure.lock().clone().or_else(|| self.refusal.lock().clone())?;
        Some(format!("{} {}", name(&self.url), printable(clipped(&trouble).chars())))
    }
}
