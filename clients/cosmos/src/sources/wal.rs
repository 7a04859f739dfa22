//! The consensus WAL, which holds the parts and the votes of the newest blocks.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use prost::Message;

use super::messages::TimedMessage;
use super::source::Source;
use crate::block::WholeBlock;
use crate::commit::{FOR_BLOCK, PRECOMMIT};
use crate::proto::{BlockId, Commit, CommitSig, ValidatorSet, Vote};

/// CometBFT starts a new file at 10 MB.
const NEWEST_FILES: usize = 4;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_RECORD_BYTES: usize = 2 << 20;

#[derive(Default)]
struct Round {
    parts: BTreeMap<u32, Vec<u8>>,
    precommits: Vec<Vote>,
}

pub struct Wal {
    folder: PathBuf,
    /// By height and round. It is read when it is first needed.
    rounds: OnceLock<BTreeMap<(u64, i32), Round>>,
}

impl Wal {
    pub fn new(data: &Path) -> Self {
        Self { folder: data.join("cs.wal"), rounds: OnceLock::new() }
    }

    fn rounds_of(&self, height: u64) -> impl Iterator<Item = &Round> {
        let rounds = self.rounds.get_or_init(|| read_rounds(&self.folder));
        rounds.range((height, 0)..=(height, i32::MAX)).map(|(_, round)| round)
    }
}

fn read_rounds(folder: &Path) -> BTreeMap<(u64, i32), Round> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // The newest file has no number.
    files.sort_by_key(|path| {
        path.extension().map_or(Some(u64::MAX), |number| number.to_str()?.parse().ok())
    });
    let mut rounds = BTreeMap::<_, Round>::new();
    for file in files.iter().rev().take(NEWEST_FILES).filter_map(|path| File::open(path).ok()) {
        let mut file = BufReader::new(file.take(MAX_FILE_BYTES));
        while let Some(record) = read_record(&mut file) {
            let message = TimedMessage::decode(&*record).unwrap_or_default().message.info.message;
            if let Some(sent) = message.block_part {
                let round = rounds.entry((sent.height, sent.round)).or_default();
                round.parts.entry(sent.part.index).or_insert(sent.part.bytes);
            }
            if let Some(vote) =
                message.vote.map(|sent| sent.vote).filter(|vote| vote.kind == PRECOMMIT)
            {
                rounds.entry((vote.height, vote.round)).or_default().precommits.push(vote);
            }
        }
    }
    rounds
}

/// The record's checksum is skipped, since hashes and signatures prove what is used.
fn read_record(file: &mut impl Read) -> Option<Vec<u8>> {
    let mut header = [0; 8];
    file.read_exact(&mut header).ok()?;
    let length = u32::from_be_bytes(*header.last_chunk()?) as usize;
    if length > MAX_RECORD_BYTES {
        return None;
    }
    let mut record = vec![0; length];
    file.read_exact(&mut record).ok()?;
    Some(record)
}

impl Source for Wal {
    fn block(&self, height: u64, id: &BlockId) -> Option<WholeBlock> {
        let join = |round: &Round| {
            WholeBlock::decode(height, round.parts.values().flatten().copied().collect())
        };
        self.rounds_of(height).filter_map(join).find(|block| block.id == *id)
    }

    fn commits(&self, height: u64, set: &ValidatorSet) -> Vec<Commit> {
        let commit_of = |round: &Round| {
            let first = round.precommits.iter().find(|vote| !vote.block_id.hash.is_empty())?;
            let signatures = set.validators.iter().map(|validator| {
                let is_own = |vote: &&Vote| {
                    vote.validator_address == validator.address && vote.block_id == first.block_id
                };
                round.precommits.iter().find(is_own).cloned().map_or_else(
                    CommitSig::absent,
                    |vote| CommitSig {
                        block_id_flag: FOR_BLOCK,
                        validator_address: vote.validator_address,
                        timestamp: vote.timestamp,
                        signature: vote.signature,
                        extension: vote.extension,
                        extension_signature: vote.extension_signature,
                    },
                )
            });
            Some(Commit {
                height,
                round: first.round,
                block_id: first.block_id.clone(),
                signatures: signatures.collect(),
            })
        };
        self.rounds_of(height).filter_map(commit_of).collect()
    }
}
