//! The real healer, with a source in the same process.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use actix::prelude::*;
use alloy_primitives::map::B256Map;
use anyhow::{Result, ensure};
use futures::future::{BoxFuture, ready};
use reknit::heal::{AddSource, B256, Bytes, Config, FetchError, Heal, Healer, NodeSource, Request};
use reknit::supervise::{Ctx, Delivery, Observer, RestartPolicy, Scope};
use serde_json::{Value, json};

/// A dump in memory, as geth's side has it.
struct MemorySource {
    dump: Vec<u8>,
    index: B256Map<Range<usize>>,
}

impl MemorySource {
    fn load(path: &Path) -> Result<Arc<Self>> {
        let (dump, mut index) = (std::fs::read(path)?, B256Map::default());
        let mut rest = &dump[..];
        alloy_rlp::Header::decode_bytes(&mut rest, true)?;
        while !rest.is_empty() {
            let mut field = || alloy_rlp::Header::decode_bytes(&mut rest, false);
            let (_, key, value) = (field()?, field()?, field()?);
            let end = dump.len() - rest.len();
            index.insert(B256::from_slice(&key[key.len() - 32..]), end - value.len()..end);
        }
        Ok(Arc::new(Self { dump, index }))
    }
}

impl NodeSource for MemorySource {
    fn name(&self) -> String {
        "memory".into()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        let spans = request.items.iter().filter_map(|item| self.index.get(&item.hash));
        Box::pin(ready(Ok(spans
            .map(|span| Bytes::copy_from_slice(&self.dump[span.clone()]))
            .collect())))
    }
}

#[derive(Default)]
struct Deliveries(AtomicU64);

impl Observer for Deliveries {
    fn before(&self, _: &Delivery) {
        self.0.fetch_add(1, Relaxed);
    }
}

pub async fn into_empty(datadir: &Path, root: B256, dump: &Path) -> Result<Value> {
    let (source, deliveries) = (MemorySource::load(dump)?, Arc::new(Deliveries::default()));
    let began = Instant::now();
    let scope = Scope::new(RestartPolicy::default(), Some(deliveries.clone()));
    let store = Arc::new(super::open(datadir)?);
    let healer = Healer::start(&scope, store.clone(), Config::default())?;
    healer.do_send(AddSource(source.clone()));
    let report = healer.send(Heal::root(root)).await??;
    ensure!(report.is_complete());
    scope.shutdown().await;
    Arc::into_inner(store).expect("the healer has ended").close()?;
    let seconds = began.elapsed().as_secs_f64();
    let tracing_seconds = deliveries.0.load(Relaxed) as f64 * seconds_per_traced_message().await?;
    Ok(
        json!({"seconds": seconds, "nodes": report.counts.nodes_healed, "tracing_seconds": tracing_seconds}),
    )
}

/// An upper bound on what tracing adds to a message: all that a round trip costs.
async fn seconds_per_traced_message() -> Result<f64> {
    const MESSAGES: u32 = 200_000;
    struct Echo;
    #[derive(Message)]
    #[rtype("()")]
    struct Ping;
    impl Actor for Echo {
        type Context = Ctx<Self>;
    }
    impl Supervised for Echo {}
    impl Handler<Ping> for Echo {
        type Result = ();
        fn handle(&mut self, _: Ping, _: &mut Ctx<Self>) {}
    }
    let (echo, began) = (Scope::default().supervise(Echo), Instant::now());
    for _ in 0..MESSAGES {
        echo.send(Ping).await?;
    }
    Ok(began.elapsed().as_secs_f64() / f64::from(MESSAGES))
}
