//! A JSON-RPC client that tells a passing failure from a lasting one.

use std::time::{Duration, SystemTime};

use alloy_primitives::{B256, U64};
use reknit_supervise::text::clipped;
use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::Error;

/// geth gives up on a call after 30 seconds.
const CALL_TIME: Duration = Duration::from_secs(45);
/// A block without its transactions has a few hundred KB at most.
const MAX_REPLY: usize = 16 << 20;

const NO_SUCH_METHOD: i64 = -32601;
const TIMED_OUT: i64 = -32002;
/// Providers use the code of EIP-1474, or HTTP's.
const RATE_LIMITED: [i64; 2] = [-32005, 429];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Block {
    pub number: U64,
    pub state_root: B256,
}

#[derive(Serialize)]
struct Call<'a, P> {
    jsonrpc: &'static str,
    id: usize,
    method: &'static str,
    params: &'a P,
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    code: i64,
    message: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Rpc {
    client: reqwest::Client,
    url: Url,
}

impl Rpc {
    /// A client that tries each call once. Its caller decides when to try again.
    pub fn new(url: &Url) -> Result<Self, Error> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::NotHttp(url.scheme().into()));
        }
        // A referer would hand an API key in the path to the target of a redirect.
        let client =
            reqwest::Client::builder().timeout(CALL_TIME).no_proxy().referer(false).build();
        let client = client.map_err(|error| endpoint_error(url, describe(error), None))?;
        Ok(Self { client, url: url.clone() })
    }

    /// The block with this number or tag, if the endpoint has it.
    pub async fn block(&self, name: impl Serialize) -> Result<Option<Block>, Error> {
        self.call("eth_getBlockByNumber", (name, false)).await
    }

    pub async fn head(&self) -> Result<Block, Error> {
        self.block("latest").await?.ok_or_else(|| self.error("it has no latest block".into()))
    }

    /// The hash of block 0, if the endpoint has it.
    pub async fn genesis(&self) -> Result<Option<B256>, Error> {
        #[derive(Deserialize)]
        struct Hashed {
            hash: Option<B256>,
        }
        let block: Option<Hashed> = self.call("eth_getBlockByNumber", (U64::ZERO, false)).await?;
        Ok(block.and_then(|block| block.hash))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
    ) -> Result<Option<T>, Error> {
        let body = self.post(&Call { jsonrpc: "2.0", id: 0, method, params: &params }).await?;
        let reply: Reply<T> = serde_json::from_slice(&body).map_err(|error| {
            let cause = clipped(&error.to_string());
            self.error(format!("its reply is not Ethereum JSON-RPC: {cause:?}"))
        })?;
        let Some(Refusal { code, message }) = reply.error else { return Ok(reply.result) };
        let message = clipped(&message);
        let passing = |cause: &str| self.passing(format!("{cause}: {message:?}"), Duration::ZERO);
        Err(match code {
            NO_SUCH_METHOD => Error::NoMethod(method),
            TIMED_OUT => passing("it is too busy"),
            _ if RATE_LIMITED.contains(&code) => passing("it limits our rate"),
            _ => self.error(format!("it refuses {method}: {message:?}")),
        })
    }

    async fn post(&self, request: &impl Serialize) -> Result<Vec<u8>, Error> {
        let broken = |error| self.passing(describe(error), Duration::ZERO);
        let mut response =
            self.client.post(self.url.clone()).json(request).send().await.map_err(broken)?;
        let retry_after = response.headers().get(RETRY_AFTER);
        let wait = retry_after.and_then(|value| asked_wait(value.to_str().ok()?));
        let wait = wait.unwrap_or_default();
        let status = response.status();
        let answered = format!("it answers HTTP {status}");
        match status {
            StatusCode::TOO_MANY_REQUESTS => {
                return Err(self.passing("it limits our rate".into(), wait));
            }
            // geth checks names, and lets any IP address through.
            StatusCode::FORBIDDEN if let Some(name) = self.url.domain() => {
                let cure = format!("if it is a geth, add {name} to --http.vhosts, or use its IP");
                return Err(self.error(format!("{answered}; {cure}")));
            }
            _ if status.is_server_error() => return Err(self.passing(answered, wait)),
            _ if !status.is_success() => return Err(self.error(answered)),
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_REPLY {
                return Err(self.error("its reply is too large".into()));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// A failure that another try would meet again.
    fn error(&self, cause: String) -> Error {
        endpoint_error(&self.url, cause, None)
    }

    /// A failure that may pass, though no sooner than after `wait`.
    fn passing(&self, cause: String, wait: Duration) -> Error {
        endpoint_error(&self.url, cause, Some(wait))
    }
}

/// Names only the origin, because the rest of a URL often holds an API key.
fn endpoint_error(url: &Url, cause: String, retry_after: Option<Duration>) -> Error {
    Error::Endpoint { origin: url.origin().ascii_serialization(), cause, retry_after }
}

/// `Retry-After` holds seconds or a date.
fn asked_wait(header: &str) -> Option<Duration> {
    let until = || httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok();
    header.parse().ok().map(Duration::from_secs).or_else(until)
}

/// The URL may hold an API key.
fn describe(error: reqwest::Error) -> String {
    reknit_supervise::text::innermost_cause(&error.without_url())
}
