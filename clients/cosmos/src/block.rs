//! A block's hashes, and the records that CometBFT derives from its bytes.

use prost::Message;
use reknit_iavl::Hash;

use crate::merkle;
use crate::proto::{Block, BlockId, BlockMeta, Header, Part, PartSetHeader, Proof};

const PART_BYTES: usize = 65_536;
/// CometBFT allows blocks of up to 100 MB.
pub const MAX_PARTS: u32 = 1601;

impl Header {
    pub fn hash(&self) -> Hash {
        let first = [
            self.version.encode_to_vec(),
            self.chain_id.encode_to_vec(),
            self.height.encode_to_vec(),
            self.time.encode_to_vec(),
            self.last_block_id.encode_to_vec(),
        ];
        let hashes = [
            &self.last_commit_hash,
            &self.data_hash,
            &self.validators_hash,
            &self.next_validators_hash,
            &self.consensus_hash,
            &self.app_hash,
            &self.last_results_hash,
            &self.evidence_hash,
            &self.proposer_address,
        ];
        merkle::root(first.into_iter().chain(hashes.map(Message::encode_to_vec)))
    }
}

/// A block with the id that its bytes give. The root of the parts in that id covers every byte.
pub struct WholeBlock {
    pub id: BlockId,
    pub block: Block,
    bytes: Vec<u8>,
    part_hashes: Vec<Hash>,
}

impl WholeBlock {
    /// None if `bytes` are no block of this height.
    pub fn decode(height: u64, bytes: Vec<u8>) -> Option<Self> {
        let block = Block::decode(&*bytes).ok().filter(|block| block.header.height == height)?;
        let part_hashes: Vec<Hash> = bytes.chunks(PART_BYTES).map(merkle::leaf_hash).collect();
        let hash = merkle::root_of(&part_hashes).to_vec();
        let parts = PartSetHeader { total: part_hashes.len() as u32, hash };
        let id = BlockId { hash: block.header.hash().to_vec(), parts };
        Some(Self { id, block, bytes, part_hashes })
    }

    pub fn meta(&self) -> BlockMeta {
        BlockMeta {
            block_id: self.id.clone(),
            block_size: self.bytes.len() as u64,
            header: self.block.header.clone(),
            num_txs: self.block.data.txs.len() as u64,
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.bytes.chunks(PART_BYTES).enumerate().map(|(index, bytes)| Part {
            index: index as u32,
            bytes: bytes.to_vec(),
            proof: Proof {
                total: self.part_hashes.len() as u64,
                index: index as u64,
                leaf_hash: self.part_hashes[index].to_vec(),
                aunts: merkle::aunts(&self.part_hashes, index),
            },
        })
    }
}
