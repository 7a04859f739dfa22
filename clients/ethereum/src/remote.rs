//! Blocks from peers, over eth. It blocks, while the connections' actors run elsewhere.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use alloy_primitives::keccak256;
use futures::future::join_all;
use reknit_chain::{BlockId, Offer, Part, Supplier, stored_receipts};
use reknit_devp2p::{EnodeSource, PeerTable};
use reknit_driver::Error;
use reknit_heal::{Bytes, FetchError, NodeSource};
use reknit_kv::StoreError;
use reknit_supervise::Scope;
use reknit_trie::B256;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tracing::info;

use crate::patience::patiently;

const HEADERS_PER_REQUEST: usize = 512;
const BLOCKS_PER_REQUEST: usize = 64;
/// Blocks are asked for from the newest down, so a peer that has pruned these has none after them.
const MAX_EMPTY_REPLIES: u32 = 32;
const LOG_INTERVAL: Duration = Duration::from_secs(10);
/// A request is repeated for this long. After that the table may have a better peer.
const RETRY_TIME: Duration = Duration::from_secs(1);
/// In a row. A peer that fails so often is given up.
const MAX_FAILURES: u32 = 6;

/// How one peer has done.
#[derive(Default)]
struct Record {
    /// In a row, for each part.
    empty_replies: BTreeMap<Part, u32>,
    failures: u32,
}

/// Some wanted blocks, by their indexes, and the peers that have had none of them.
struct Chunk {
    indexes: Vec<usize>,
    asked: Vec<String>,
}

/// The peers of a table, as a supplier of headers, bodies and receipts.
pub struct Remote {
    /// None once the wait for any peer at all has been in vain.
    table: Option<PeerTable>,
    /// By name.
    records: BTreeMap<String, Record>,
    patience: Duration,
    /// For a peer, since one last helped.
    waited: Duration,
    /// The ancestors that came with the last header.
    headers: HashMap<B256, Bytes>,
    scope: Scope,
    runtime: Handle,
    logged: Instant,
}

impl Remote {
    /// It must be made on the runtime that the peers' actors run on.
    pub fn new(scope: &Scope, table: Option<PeerTable>, patience: Duration) -> Self {
        Self {
            table,
            records: BTreeMap::new(),
            patience,
            waited: Duration::ZERO,
            headers: HashMap::new(),
            scope: scope.clone(),
            runtime: Handle::current(),
            logged: Instant::now(),
        }
    }

    /// Whether it has a table in which any peer has ever answered.
    pub fn has_peers(&self) -> bool {
        self.table.is_some()
    }

    fn block_on<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.runtime.block_on(async {
            tokio::select! {
                result = work => Ok(result),
                () = self.scope.cancelled() => Err(Error::INTERRUPTED),
            }
        })
    }

    fn may_have(&self, name: &String, part: Part, chunk: &Chunk) -> bool {
        let is_spent = |record: &Record| {
            record.failures >= MAX_FAILURES
                || record.empty_replies.get(&part) >= Some(&MAX_EMPTY_REPLIES)
        };
        !self.records.get(name).is_some_and(is_spent) && !chunk.asked.contains(name)
    }

    /// The peers that may have one of `chunks`. It waits for one, with what patience is left.
    fn peers_for(&mut self, part: Part, chunks: &[Chunk]) -> Result<Vec<EnodeSource>, Error> {
        let Some(table) = &self.table else { return Ok(Vec::new()) };
        let mut useless: Vec<String> = self.records.keys().cloned().collect();
        useless.retain(|name| !chunks.iter().any(|chunk| self.may_have(name, part, chunk)));
        let began = Instant::now();
        let patience = self.patience.saturating_sub(self.waited);
        let peers = self.block_on(table.connected(&useless, patience))?;
        self.waited += began.elapsed();
        if peers.is_empty() && self.block_on(table.connected(&[], Duration::ZERO))?.is_empty() {
            self.table = None;
        }
        Ok(peers)
    }

    /// Asks one peer for each chunk at once, and gives the chunks that are worth asking for again.
    fn ask_round(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        chunks: Vec<Chunk>,
        offer: &mut Offer<'_>,
    ) -> Result<Vec<Chunk>, StoreError> {
        let peers = self.peers_for(part, &chunks)?;
        if peers.is_empty() {
            return Ok(Vec::new());
        }
        let mut assigned = Vec::new();
        let mut unassigned = Vec::new();
        for (turn, chunk) in chunks.into_iter().enumerate() {
            match self.choose(&peers, part, &chunk, turn) {
                Some(source) => assigned.push((source, chunk)),
                None => unassigned.push(chunk),
            }
        }
        let requests = assigned.iter().map(|(source, chunk)| {
            let hashes = chunk.indexes.iter().map(|index| wanted[*index].hash);
            request(source, part, hashes.collect())
        });
        let replies = self.block_on(join_all(requests))?;

        let mut chunks = unassigned;
        let mut failed = BTreeSet::new();
        for ((source, mut chunk), reply) in assigned.into_iter().zip(replies) {
            let before = chunk.indexes.len();
            let outcome = match reply {
                Ok(values) => self.take(part, values, &mut chunk.indexes, offer)?,
                Err(error) => Err(error),
            };
            let has_helped = chunk.indexes.len() < before;
            if outcome.is_ok() && !has_helped {
                chunk.asked.push(source.name());
            }
            // Requests that were in flight together fail together, and count once.
            if matches!(outcome, Ok(()) | Err(FetchError::Violation(_)))
                || failed.insert(source.name())
            {
                self.note(&source, part, outcome.map(|()| has_helped));
            }
            if !chunk.indexes.is_empty() {
                chunks.push(chunk);
            }
        }
        Ok(chunks)
    }

    fn choose(
        &self,
        peers: &[EnodeSource],
        part: Part,
        chunk: &Chunk,
        turn: usize,
    ) -> Option<EnodeSource> {
        let may_have = |peer: &&EnodeSource| self.may_have(&peer.name(), part, chunk);
        let peers: Vec<_> = peers.iter().filter(may_have).collect();
        Some(peers[turn.checked_rem(peers.len())?].clone())
    }

    /// A reply is in the order asked, and leaves out what the peer lacks.
    fn take(
        &mut self,
        part: Part,
        values: Vec<Bytes>,
        indexes: &mut Vec<usize>,
        offer: &mut Offer<'_>,
    ) -> Result<Result<(), FetchError>, StoreError> {
        let mut values = values.into_iter();
        let mut next = 0;
        // Some clients send an empty list for what they lack.
        while let Some(sent) = values.find(|sent| sent[..] != [alloy_rlp::EMPTY_LIST_CODE]) {
            let stored = match part {
                Part::Receipts => stored_receipts(&sent).unwrap_or_default().into(),
                _ => sent,
            };
            while next < indexes.len() && !offer(indexes[next], &stored)? {
                next += 1;
            }
            if next == indexes.len() {
                let why = "it sent a header, body or receipts that the chain's hashes do not prove";
                return Ok(Err(FetchError::Violation(why.into())));
            }
            indexes.remove(next);
            if part == Part::Header {
                self.headers = values.by_ref().map(|own| (keccak256(&own), own)).collect();
            }
        }
        Ok(Ok(()))
    }

    /// `outcome` is whether the peer has helped, or why it is of no use.
    fn note(&mut self, source: &EnodeSource, part: Part, outcome: Result<bool, FetchError>) {
        let record = self.records.entry(source.name()).or_default();
        match outcome {
            Ok(true) => {
                record.empty_replies.remove(&part);
                record.failures = 0;
                self.waited = Duration::ZERO;
            }
            Ok(false) => *record.empty_replies.entry(part).or_default() += 1,
            Err(error) => {
                let is_passing = !matches!(error, FetchError::Violation(_));
                record.failures = if is_passing { record.failures + 1 } else { MAX_FAILURES };
                if record.failures >= MAX_FAILURES
                    && let Some(table) = &self.table
                {
                    table.give_up(source, error.to_string());
                }
            }
        }
    }
}

async fn request(
    source: &EnodeSource,
    part: Part,
    hashes: Vec<B256>,
) -> Result<Vec<Bytes>, FetchError> {
    let ask = async || match part {
        Part::Header => source.ancestry(hashes[0], HEADERS_PER_REQUEST).await,
        Part::Body => source.bodies(hashes.clone()).await,
        _ => source.receipts(hashes.clone()).await,
    };
    patiently(RETRY_TIME, ask).await
}

impl Supplier for &mut Remote {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        if self.logged.elapsed() >= LOG_INTERVAL && self.has_peers() {
            info!(block = wanted[0].number, "fetching blocks, from the newest down");
            self.logged = Instant::now();
        }
        let mut lacking = Vec::new();
        for (index, block) in wanted.iter().enumerate() {
            match self.headers.get(&block.hash) {
                Some(header) if part == Part::Header => _ = offer(index, header)?,
                _ => lacking.push(index),
            }
        }
        let size = if part == Part::Header { 1 } else { BLOCKS_PER_REQUEST };
        let chunk = |indexes: &[usize]| Chunk { indexes: indexes.to_vec(), asked: Vec::new() };
        let mut chunks: Vec<_> = lacking.chunks(size).map(chunk).collect();
        while !chunks.is_empty() {
            chunks = self.ask_round(part, wanted, chunks, offer)?;
        }
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        false
    }
}
