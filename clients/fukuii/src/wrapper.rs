//! What each of Fukuii's pruning modes stores around a trie node.

use alloy_rlp::{Header, RlpEncodable};

use crate::pickle::{self, Unpickler};

/// Pruning deletes a node whose count reaches zero, and a lost node's count cannot be known. This
/// one is as far from zero as from overflowing: a leak is safe, and a second hole is not.
const REFERENCES: u32 = 1 << 30;

/// A pruning mode.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wrapper {
    /// `archive`: none.
    Archive,
    /// `basic`: the RLP list of the node, its references, and the last block that used it.
    Basic,
    /// `inmemory`: the same three, pickled.
    InMemory,
}

#[derive(RlpEncodable)]
struct Counted<'a> {
    node: &'a [u8],
    references: u32,
    last_used: u64,
}

impl Wrapper {
    pub(super) const ALL: [Self; 3] = [Self::Archive, Self::Basic, Self::InMemory];

    /// Whether a node is stored with a count of the references to it.
    pub fn counts_references(self) -> bool {
        self != Self::Archive
    }

    /// None if Fukuii could not decode it.
    pub fn node(self, mut stored: &[u8]) -> Option<&[u8]> {
        match self {
            Self::Archive => Some(stored),
            Self::Basic => {
                let mut fields = Header::decode_bytes(&mut stored, true).ok()?;
                let mut field = || Header::decode_bytes(&mut fields, false).ok();
                let (node, references, _last_used) = (field()?, field()?, field()?);
                let is_whole = references.len() <= size_of::<i32>() && fields.is_empty();
                if is_whole { Some(node) } else { None }
            }
            Self::InMemory => {
                let mut fields = Unpickler::object(stored)?;
                let node = fields.bytes()?;
                fields.skip_int()?;
                let last_used = fields.bytes()?;
                if !last_used.is_empty() && fields.is_done() { Some(node) } else { None }
            }
        }
    }

    /// What to store for `node`, so that no pruning removes it.
    pub fn wrap(self, node: &[u8], last_used: u64) -> Vec<u8> {
        match self {
            Self::Archive => node.to_vec(),
            Self::Basic => alloy_rlp::encode(Counted { node, references: REFERENCES, last_used }),
            Self::InMemory => {
                let mut pickled = vec![pickle::OBJECT];
                pickle::put_bytes(&mut pickled, node);
                pickled.push(pickle::FULL_INT);
                pickled.extend(REFERENCES.to_le_bytes());
                pickle::put_bytes(&mut pickled, &pickle::big_int(last_used));
                pickled
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use alloy_primitives::hex;

    use super::*;

    /// The expected bytes are what boopickle 1.4.0 gives for a class of the same fields.
    #[test]
    fn pickled_nodes_are_as_boopickle_writes_them() {
        let written = Wrapper::InMemory.wrap(&[9; 3], 200);
        assert_eq!(written, hex!("0003000000090909e0000000400200000000c8"));
        assert_eq!(
            Wrapper::InMemory.node(&hex!("0003000000090909010100000000")),
            Some(&[9; 3][..])
        );
        assert_eq!(Wrapper::InMemory.node(&hex!("000100000009a013880100000001")), Some(&[9][..]));
        assert_eq!(Wrapper::InMemory.node(&hex!("00010000000990010100000001")), Some(&[9][..]));
    }

    #[test]
    fn a_wrapper_that_is_cut_short_holds_no_node() {
        for wrapper in [Wrapper::Basic, Wrapper::InMemory] {
            let stored = wrapper.wrap(&[7; 70], 24_680_000);
            assert_eq!(wrapper.node(&stored), Some(&[7; 70][..]));
            assert!((0..stored.len()).all(|length| wrapper.node(&stored[..length]).is_none()));
        }
    }
}
