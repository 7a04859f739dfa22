//! Keccak-256 of many values at once, in as many vector lanes as the processor has.

use alloy_primitives::B256;
use keccak::{Backend, BackendClosure, Keccak, ParState1600, State1600};

/// The bytes that Keccak-256 absorbs between two permutations.
const RATE: usize = 136;
const RATE_WORDS: usize = RATE / 8;
/// About one transaction or receipt in ten is longer.
const LONG_BYTES: usize = 12 * RATE;

/// Sets each of `hashes` to the hash of the value at the same index.
pub fn hash_each<'a>(values: impl Iterator<Item = &'a [u8]>, hashes: &mut [B256]) {
    Keccak::new().with_backend(Batch(values.zip(hashes)));
}

/// As [`hash_each`], for few values of very different lengths. The long ones go first, since one
/// that came last would leave the other lanes idle.
pub(crate) fn hash_long_first<'a>(values: impl Iterator<Item = &'a [u8]>, hashes: &mut [B256]) {
    let mut pairs: Vec<_> = values.zip(hashes).collect();
    let mut long_count = 0;
    for index in 0..pairs.len() {
        if pairs[index].0.len() > LONG_BYTES {
            pairs.swap(index, long_count);
            long_count += 1;
        }
    }
    Keccak::new().with_backend(Batch(pairs.into_iter()));
}

/// Values, each with the place for its hash.
struct Batch<I>(I);

/// Keeps the states, and the permutation's stack frame below them, from straddling two pages. Where
/// they happen to, AVX2 takes up to a third longer.
#[repr(align(4096))]
struct PageAligned<T>(T);

struct Lane<'a, 'h> {
    /// What is still to be absorbed; none once the padding has been.
    rest: Option<&'a [u8]>,
    hash: &'h mut B256,
}

impl<'a, 'h, I: Iterator<Item = (&'a [u8], &'h mut B256)>> BackendClosure for Batch<I> {
    fn call_once<B: Backend>(self) {
        let permute = B::get_par_f1600();
        let mut waiting = self.0.map(|(value, hash)| Lane { rest: Some(value), hash }).fuse();
        let PageAligned(states) = &mut PageAligned(ParState1600::<B>::from_fn(|_| [0; 25]));
        let mut lanes: Vec<_> = states.iter().map(|_| waiting.next()).collect();
        loop {
            let mut is_busy = false;
            for (state, lane) in states.iter_mut().zip(&mut lanes) {
                // A branch takes four permutations and a leaf one, so no lane waits for another.
                if let Some(Lane { rest: None, hash }) = lane {
                    squeeze(state, hash);
                    *state = [0; 25];
                    *lane = waiting.next();
                }
                if let Some(Lane { rest, .. }) = lane {
                    *rest = rest.and_then(|bytes| absorb(state, bytes));
                    is_busy = true;
                }
            }
            if !is_busy {
                return;
            }
            permute(states);
        }
    }
}

/// Absorbs one block, and gives what follows it, or none if it was the padded last one.
#[inline]
fn absorb<'a>(state: &mut State1600, bytes: &'a [u8]) -> Option<&'a [u8]> {
    // With a length that is known here, the compiler takes several words at a time.
    if let Some((block, rest)) = bytes.split_first_chunk::<RATE>() {
        add_words(state, block.as_chunks().0);
        return Some(rest);
    }
    let (words, tail) = bytes.as_chunks();
    add_words(state, words);
    let padded_tail = tail.iter().rev().fold(0x01, |word, byte| word << 8 | u64::from(*byte));
    state[words.len()] ^= padded_tail;
    state[RATE_WORDS - 1] ^= 0x80 << 56;
    None
}

#[inline]
fn add_words(state: &mut State1600, words: &[[u8; 8]]) {
    for (word, bytes) in state.iter_mut().zip(words) {
        *word ^= u64::from_le_bytes(*bytes);
    }
}

#[inline]
fn squeeze(state: &State1600, hash: &mut B256) {
    for (bytes, word) in hash.0.as_chunks_mut::<8>().0.iter_mut().zip(state) {
        *bytes = word.to_le_bytes();
    }
}

#[cfg(test)]
mod tests {
    use alloy_primitives::keccak256;

    use super::*;

    #[test]
    fn any_mix_of_lengths_hashes_as_one_at_a_time() {
        let bytes: Vec<u8> = (0..1000_u32).map(|index| (index * 151 + index / 7) as u8).collect();
        let values: Vec<_> =
            (0..701).map(|index| &bytes[index % 9..][..index * 389 % 701]).collect();
        for count in [0, 1, 2, 3, 5, 9, values.len()] {
            let mut hashes = vec![B256::ZERO; count];
            hash_each(values[..count].iter().copied(), &mut hashes);
            assert_eq!(hashes, values[..count].iter().map(keccak256).collect::<Vec<_>>());
        }
    }
}
