//! Blocks from peers, over eth. It blocks, while the connections' actors run elsewhere.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use alloy_primitives::keccak256;
use futures::future::join_all;
use reknit_chain::{BlockId, Blocks, Chain, Offer, Part, Supplier, stored_receipts};
use reknit_devp2p::EnodeSource;
use reknit_heal::{Bytes, FetchError, NodeSource};
use reknit_supervise::Scope;
use reknit_sweep::StoreError;
use reknit_trie::B256;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tracing::info;

use crate::error::Error;
use crate::files::GethFiles;
use crate::repair::peers::{Trouble, patiently};

const HEADERS_PER_REQUEST: usize = 512;
const BLOCKS_PER_REQUEST: usize = 64;
/// Blocks are asked for from the newest down, so a peer that has pruned these has none after them.
const MAX_EMPTY_REPLIES: u32 = 32;
const LOG_INTERVAL: Duration = Duration::from_secs(10);

struct Peer {
    source: EnodeSource,
    /// In a row, for each part.
    empty_replies: BTreeMap<Part, u32>,
}

/// Some wanted blocks, by their indexes, and the peers that have had none of them.
struct Chunk {
    indexes: Vec<usize>,
    asked: Vec<String>,
}

pub struct Remote {
    /// Those that have not been given up.
    peers: Vec<Peer>,
    trouble: Vec<Trouble>,
    patience: Duration,
    genesis: Option<B256>,
    /// The ancestors that came with the last header.
    headers: HashMap<B256, Bytes>,
    scope: Scope,
    runtime: Handle,
    logged: Instant,
}

impl Remote {
    /// It must be made on the runtime that the peers' actors run on.
    pub fn new(scope: &Scope, sources: Vec<EnodeSource>, patience: Duration) -> Self {
        let peer = |source| Peer { source, empty_replies: BTreeMap::new() };
        Self {
            peers: sources.into_iter().map(peer).collect(),
            trouble: Vec::new(),
            patience,
            genesis: None,
            headers: HashMap::new(),
            scope: scope.clone(),
            runtime: Handle::current(),
            logged: Instant::now(),
        }
    }

    pub fn expect_chain_of(&mut self, files: &GethFiles, chain: &Chain) -> Result<(), Error> {
        self.genesis = Blocks::anywhere(files, &chain.tables).genesis()?;
        Ok(())
    }

    pub fn into_trouble(self) -> Vec<Trouble> {
        self.trouble
    }

    /// Asks one peer for each chunk at once, and gives the chunks that are worth asking for again.
    fn ask_round(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        chunks: Vec<Chunk>,
        offer: &mut Offer<'_>,
    ) -> Result<Vec<Chunk>, StoreError> {
        let assign =
            |(turn, chunk): (usize, Chunk)| Some((self.choose(part, &chunk, turn)?, chunk));
        let assigned: Vec<_> = chunks.into_iter().enumerate().filter_map(assign).collect();
        let requests = assigned.iter().map(|(source, chunk)| {
            let hashes = chunk.indexes.iter().map(|index| wanted[*index].hash);
            self.request(source, part, hashes.collect())
        });
        let replies = self.runtime.block_on(async {
            tokio::select! {
                replies = join_all(requests) => Ok(replies),
                () = self.scope.cancelled() => Err(Error::INTERRUPTED),
            }
        })?;

        let mut chunks = Vec::new();
        for ((source, mut chunk), reply) in assigned.into_iter().zip(replies) {
            let before = chunk.indexes.len();
            let outcome = match reply {
                Ok(values) => self.take(part, values, &mut chunk.indexes, offer)?,
                Err(error) => Err(error),
            };
            let has_helped = chunk.indexes.len() < before;
            chunk.asked.extend((!has_helped).then(|| source.name()));
            self.note(&source, part, outcome.map(|()| has_helped));
            chunks.extend((!chunk.indexes.is_empty()).then_some(chunk));
        }
        Ok(chunks)
    }

    fn choose(&self, part: Part, chunk: &Chunk, turn: usize) -> Option<EnodeSource> {
        let may_have = |peer: &&Peer| {
            peer.empty_replies.get(&part) < Some(&MAX_EMPTY_REPLIES)
                && !chunk.asked.contains(&peer.source.name())
        };
        let peers: Vec<_> = self.peers.iter().filter(may_have).collect();
        Some(peers[turn.checked_rem(peers.len())?].source.clone())
    }

    async fn request(
        &self,
        source: &EnodeSource,
        part: Part,
        hashes: Vec<B256>,
    ) -> Result<Vec<Bytes>, FetchError> {
        let genesis = patiently(self.patience, || source.genesis()).await?;
        if let Some(own) = self.genesis.filter(|own| *own != genesis) {
            let why = format!("it is on another chain, with the genesis {genesis} and not {own}");
            return Err(FetchError::Violation(why));
        }
        let ask = async || match part {
            Part::Header => source.ancestry(hashes[0], HEADERS_PER_REQUEST).await,
            Part::Body => source.bodies(hashes.clone()).await,
            _ => source.receipts(hashes.clone()).await,
        };
        patiently(self.patience, ask).await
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
        let is_it = |peer: &Peer| peer.source.name() == source.name();
        let Some(index) = self.peers.iter().position(is_it) else { return };
        match outcome {
            Ok(true) => _ = self.peers[index].empty_replies.remove(&part),
            Ok(false) => *self.peers[index].empty_replies.entry(part).or_default() += 1,
            Err(error) => {
                self.peers.remove(index);
                self.trouble.push(Trouble::new(source, &error));
            }
        }
    }
}

impl Supplier for &mut Remote {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        if self.logged.elapsed() >= LOG_INTERVAL && !self.peers.is_empty() {
            info!(block = wanted[0].number, "fetching blocks, from the newest down");
            self.logged = Instant::now();
        }
        let mut lacking = Vec::new();
        for (index, block) in wanted.iter().enumerate() {
            match self.headers.get(&block.hash).filter(|_| part == Part::Header) {
                Some(header) => _ = offer(index, header)?,
                None => lacking.push(index),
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
