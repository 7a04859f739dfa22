//! Builds one block of a table.

use crate::coding::put_varint;

pub(super) struct BlockBuilder {
    /// After this many rows, a key shares nothing with the one before.
    restart_interval: usize,
    rows: Vec<u8>,
    count: usize,
    restarts: Vec<u32>,
    last_key: Vec<u8>,
}

impl BlockBuilder {
    pub fn new(restart_interval: usize) -> Self {
        Self {
            restart_interval,
            rows: Vec::new(),
            count: 0,
            restarts: vec![0],
            last_key: Vec::new(),
        }
    }

    /// Keys come in order.
    pub fn add(&mut self, key: &[u8], value: &[u8]) {
        let mut shared = 0;
        if !self.count.is_multiple_of(self.restart_interval) {
            shared = common_prefix(key, &self.last_key);
        } else if self.count > 0 {
            self.restarts.push(self.rows.len() as u32);
        }
        for length in [shared, key.len() - shared, value.len()] {
            put_varint(&mut self.rows, length as u64);
        }
        self.rows.extend_from_slice(&key[shared..]);
        self.rows.extend_from_slice(value);
        key.clone_into(&mut self.last_key);
        self.count += 1;
    }

    pub fn size(&self) -> usize {
        self.rows.len()
    }

    pub fn last_key(&self) -> &[u8] {
        &self.last_key
    }

    /// Gives the block's contents, and starts the next.
    pub fn take(&mut self) -> Vec<u8> {
        let Self { mut rows, restarts, .. } =
            std::mem::replace(self, Self::new(self.restart_interval));
        rows.extend(restarts.iter().flat_map(|offset| offset.to_le_bytes()));
        rows.extend((restarts.len() as u32).to_le_bytes());
        rows
    }
}

/// Keys of one contract share over 32 bytes, so whole words are compared first.
fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let known = 8 * words.take_while(|(a, b)| a == b).count();
    known + a[known..].iter().zip(&b[known..]).take_while(|(a, b)| a == b).count()
}
