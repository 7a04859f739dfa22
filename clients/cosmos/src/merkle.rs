//! The Merkle tree of RFC 6962, with which CometBFT and the SDK hash lists.

use reknit_iavl::{Hash, empty_hash, sha256};

pub fn leaf_hash(item: &[u8]) -> Hash {
    sha256(&[&[0], item].concat())
}

pub fn root(items: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Hash {
    root_of(&items.into_iter().map(|item| leaf_hash(item.as_ref())).collect::<Vec<_>>())
}

pub fn root_of(leaves: &[Hash]) -> Hash {
    match leaves {
        [] => empty_hash(),
        [only] => *only,
        _ => {
            let (left, right) = split(leaves);
            sha256(&[&[1][..], &root_of(left), &root_of(right)].concat())
        }
    }
}

/// The proof of one leaf: its sibling first.
pub fn aunts(leaves: &[Hash], index: usize) -> Vec<Vec<u8>> {
    if leaves.len() < 2 {
        return Vec::new();
    }
    let (left, right) = split(leaves);
    let (mut found, other) = if index < left.len() {
        (aunts(left, index), right)
    } else {
        (aunts(right, index - left.len()), left)
    };
    found.push(root_of(other).to_vec());
    found
}

fn split(leaves: &[Hash]) -> (&[Hash], &[Hash]) {
    leaves.split_at(leaves.len().next_power_of_two() / 2)
}
