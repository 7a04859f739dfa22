//! A JSON-RPC client that tells a passing failure from a lasting one.

use std::time::{Duration, SystemTime};

use alloy_primitives::{B256, U64};
use reknit_supervise::backoff::Backoff;
use reknit_supervise::text::clipped;
use reqwest::StatusCode;
use reqwest::header::RETRY_AFTER;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use url::Url;

use crate::Error;

/// geth gives up on a call after 30 seconds.
const CALL_TIME: Duration = Duration::from_secs(45);
/// geth caps a batch's reply at 25 MB. Only its snapshot journal is larger.
const MAX_REPLY: usize = 256 * 1024 * 1024;
const RETRY: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(10));

const INVALID_REQUEST: i64 = -32600;
const NO_SUCH_METHOD: i64 = -32601;
const TIMED_OUT: i64 = -32002;
const REPLY_TOO_LARGE: i64 = -32003;
/// Providers use the code of EIP-1474, or HTTP's.
const RATE_LIMITED: [i64; 2] = [-32005, 429];

/// What one call gave: its result, or the server's words about it.
pub(crate) type Answer<T> = Result<T, String>;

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
    id: Option<usize>,
    result: Option<T>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    code: i64,
    message: String,
}

/// Why one attempt failed.
enum Failure {
    /// It may work later: no sooner than this.
    Passing(String, Duration),
    /// A smaller batch may work.
    TooLarge,
    Lasting(Error),
}

#[derive(Debug, Clone)]
pub(crate) struct Rpc {
    client: reqwest::Client,
    url: Url,
    patience: Duration,
}

impl Rpc {
    /// A client that tries each call once.
    pub fn new(url: &Url) -> Result<Self, Error> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Error::NotHttp(url.scheme().into()));
        }
        // A referer would hand an API key in the path to the target of a redirect.
        let client =
            reqwest::Client::builder().timeout(CALL_TIME).no_proxy().referer(false).build();
        let client = client.map_err(|error| endpoint_error(url, describe(error), None))?;
        Ok(Self { client, url: url.clone(), patience: Duration::ZERO })
    }

    /// The same client, retrying rate limits and broken connections for this long.
    pub fn with_patience(&self, patience: Duration) -> Self {
        Self { patience, ..self.clone() }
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

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: impl Serialize,
    ) -> Result<Option<T>, Error> {
        let call = Call { jsonrpc: "2.0", id: 0, method, params: &params };
        let attempt = || async { self.judge(method, self.post(&call).await?) };
        let answer = self.retry(attempt).await?.unwrap_or_else(|| Err("too large".into()));
        answer.map_err(|message| self.error(format!("it refuses {method}: {message:?}")))
    }

    /// Calls `method` with each of `params`, in as few batches as the endpoint takes.
    pub async fn batch<T: DeserializeOwned, P: Serialize>(
        &self,
        method: &'static str,
        params: &[P],
    ) -> Result<Vec<Answer<T>>, Error> {
        let mut answers = Vec::with_capacity(params.len());
        let mut size = params.len();
        while let Some(next) = params[answers.len()..].chunks(size.max(1)).next() {
            match self.retry(|| self.try_batch(method, next)).await? {
                Some(more) => answers.extend(more),
                None if next.len() > 1 => size = next.len() / 2,
                None => return Err(self.error("it refuses even a batch of one call".into())),
            }
        }
        Ok(answers)
    }

    async fn try_batch<T: DeserializeOwned, P: Serialize>(
        &self,
        method: &'static str,
        params: &[P],
    ) -> Result<Vec<Answer<T>>, Failure> {
        let call = |(id, params)| Call { jsonrpc: "2.0", id, method, params };
        let calls: Vec<_> = params.iter().enumerate().map(call).collect();
        let body = self.exchange(&calls).await?;
        // A proxy may refuse a whole batch with one reply.
        let mut replies: Vec<Reply<T>> = match body.trim_ascii_start().first() {
            Some(b'{') => vec![self.parse(&body)?],
            _ => self.parse(&body)?,
        };
        replies.sort_by_key(|reply| reply.id);
        let is_whole = replies.iter().map(|reply| reply.id).eq((0..calls.len()).map(Some));
        let answers = replies.into_iter().map(|reply| {
            Ok(self.judge(method, reply)?.and_then(|result| result.ok_or("no result".into())))
        });
        let answers = answers.collect::<Result<Vec<_>, _>>()?;
        if !is_whole {
            return Err(Failure::TooLarge);
        }
        Ok(answers)
    }

    /// Gives none if the request was too large.
    async fn retry<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<Option<T>, Error> {
        let mut deadline = None;
        let mut failures = 0;
        loop {
            let (cause, asked_wait) = match attempt().await {
                Ok(value) => return Ok(Some(value)),
                Err(Failure::TooLarge) => return Ok(None),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause, wait)) => (cause, wait),
            };
            failures += 1;
            let wait = RETRY.after(failures).max(asked_wait);
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + self.patience);
            if wait > deadline.saturating_duration_since(Instant::now()) {
                return Err(endpoint_error(&self.url, cause, Some(asked_wait)));
            }
            tracing::warn!("{}; trying again in {wait:?}", self.error(cause));
            sleep(wait).await;
        }
    }

    fn judge<T>(
        &self,
        method: &'static str,
        reply: Reply<T>,
    ) -> Result<Answer<Option<T>>, Failure> {
        let Some(Refusal { code, message }) = reply.error else { return Ok(Ok(reply.result)) };
        let message = clipped(&message);
        let passing = |cause| Failure::Passing(format!("{cause}: {message:?}"), Duration::ZERO);
        match code {
            NO_SUCH_METHOD => Err(Failure::Lasting(Error::NoMethod(method))),
            INVALID_REQUEST | REPLY_TOO_LARGE => Err(Failure::TooLarge),
            TIMED_OUT => Err(passing("it is too busy")),
            _ if RATE_LIMITED.contains(&code) => Err(passing("it limits our rate")),
            _ => Ok(Err(message)),
        }
    }

    async fn post<T: DeserializeOwned>(&self, request: &impl Serialize) -> Result<T, Failure> {
        self.parse(&self.exchange(request).await?)
    }

    async fn exchange(&self, request: &impl Serialize) -> Result<Vec<u8>, Failure> {
        let broken = |error| Failure::Passing(describe(error), Duration::ZERO);
        let mut response =
            self.client.post(self.url.clone()).json(request).send().await.map_err(broken)?;
        let retry_after = response.headers().get(RETRY_AFTER);
        let wait = retry_after.and_then(|value| asked_wait(value.to_str().ok()?));
        let wait = wait.unwrap_or_default();
        let status = response.status();
        let answered = format!("it answers HTTP {status}");
        match status {
            StatusCode::TOO_MANY_REQUESTS => {
                return Err(Failure::Passing("it limits our rate".into(), wait));
            }
            // geth checks names, and lets any IP address through.
            StatusCode::FORBIDDEN if let Some(name) = self.url.domain() => {
                let cure = format!("if it is a geth, add {name} to --http.vhosts, or use its IP");
                return Err(Failure::Lasting(self.error(format!("{answered}; {cure}"))));
            }
            StatusCode::PAYLOAD_TOO_LARGE => return Err(Failure::TooLarge),
            _ if status.is_server_error() => return Err(Failure::Passing(answered, wait)),
            _ if !status.is_success() => return Err(Failure::Lasting(self.error(answered))),
            _ => {}
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > MAX_REPLY {
                return Err(Failure::TooLarge);
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Failure> {
        serde_json::from_slice(body).map_err(|error| {
            let cause = clipped(&error.to_string());
            Failure::Lasting(self.error(format!("its reply is not Ethereum JSON-RPC: {cause:?}")))
        })
    }

    fn error(&self, cause: String) -> Error {
        endpoint_error(&self.url, cause, None)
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
