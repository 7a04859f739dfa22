//! Reads an error line from geth's log, and finds what is wrong at the place that it names.

use std::str::FromStr;
use std::sync::LazyLock;

use alloy_primitives::{B256, keccak256};
use regex_lite::Regex;
use reknit_heal::Item;
use reknit_trie::{KEY_NIBBLES, Nibbles, children};

use crate::Error;
use crate::rpc_state::{RpcState, is_engine_failure};

/// One of geth's error lines, as pasted from a log or a JSON-RPC reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GethErrorLine(Subject);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Subject {
    Node(Item),
    Code(B256),
    /// A whole state that geth could not open, with its root if the line has it.
    State(Option<B256>),
    Engine,
}

/// What the state on disk says about a complaint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Finding {
    /// The state on disk leads to the item named.
    Reached(Way),
    /// The state on disk does not need the item.
    Pruned,
    NeedsResync,
}

/// The way from the root towards an item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Way {
    /// The sound items on it, from the top.
    pub sound: Vec<Item>,
    /// What is missing or altered where it ends: the item named, or one above it.
    pub damaged: Option<Item>,
}

/// geth's three ways to name a node. A path is hex with a byte a nibble, or a list of decimals.
static NODE: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"missing trie node (0x)?(?<hash>HASH) (\(owner (0x)?(?<owner>HASH)\) )?\(path ?(?<hex>(0[0-9a-f])*)\)",
        r"unexpected node: \((?<owner>HASH) \[(?<list>[0-9 ]*)\]\), (?<hash>HASH)!=",
        r"unexpected trie node.*?owner\W+0x(?<owner>HASH)\W+path\W+?(\[(?<list>[0-9 ]*)\])\W+expect\W+0x(?<hash>HASH)",
    ]
    .map(pattern)
});
static CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(code is not found|can't load code hash):? (0x)?(?<hash>HASH)"));
static STATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"state ((0x)?(?<hash>HASH) )?(is not available|unavailable)"));

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("HASH", "[0-9a-f]{64}")).expect("it is a valid pattern")
}

impl FromStr for GethErrorLine {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self, Error> {
        // A terminal may have wrapped the line, and geth colours it.
        let line = pattern(r"\x1b\[[0-9;]*m").replace_all(line, "").to_lowercase();
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let code = || CODE.captures(&line)?["hash"].parse().ok().map(Subject::Code);
        let state = || {
            let root = STATE.captures(&line)?.name("hash");
            Some(Subject::State(root.and_then(|root| root.as_str().parse().ok())))
        };
        let subject = (is_engine_failure(&line).then_some(Subject::Engine))
            .or_else(|| named_node(&line).map(Subject::Node))
            .or_else(code)
            .or_else(state);
        subject.map(Self).ok_or(Error::UnknownLine)
    }
}

fn named_node(line: &str) -> Option<Item> {
    let found = NODE.iter().find_map(|pattern| pattern.captures(line))?;
    let nibbles = match found.name("hex") {
        Some(hex) => alloy_primitives::hex::decode(hex.as_str()).ok()?,
        None => found["list"].split_whitespace().map(|n| n.parse().ok()).collect::<Option<_>>()?,
    };
    if nibbles.len() > KEY_NIBBLES || nibbles.iter().any(|nibble| *nibble > 15) {
        return None;
    }
    let owner = found.name("owner").and_then(|owner| owner.as_str().parse::<B256>().ok());
    let owner = owner.filter(|owner| !owner.is_zero());
    Some(Item::node(found["hash"].parse().ok()?, owner, Nibbles::from_nibbles(nibbles)))
}

impl GethErrorLine {
    pub(crate) async fn examine(&self, geth: &RpcState) -> Result<Finding, Error> {
        match self.0 {
            Subject::Engine => Ok(Finding::NeedsResync),
            Subject::State(Some(root)) if root == geth.root => {
                descend(geth, Item::root(root), Item::root(root)).await
            }
            Subject::State(_) => Ok(Finding::Pruned),
            Subject::Node(named) => descend(geth, Item::root(geth.root), named).await,
            // geth never prunes code, and its line names no account.
            Subject::Code(hash) => {
                let code = Item::code(hash, B256::ZERO);
                descend(geth, code, code).await
            }
        }
    }
}

/// Follows the state on disk from `item` to the place of `named`.
async fn descend(geth: &RpcState, mut item: Item, named: Item) -> Result<Finding, Error> {
    let mut sound = Vec::new();
    loop {
        let Some(node) = read_sound(geth, item).await? else {
            return Ok(Finding::Reached(Way { sound, damaged: Some(item) }));
        };
        sound.push(item);
        if item == named {
            return Ok(Finding::Reached(Way { sound, damaged: None }));
        }
        let children = children(&item, &node).unwrap_or_default();
        let Some(next) = children.into_iter().find(|child| child.covers(&named)) else {
            return Ok(Finding::Pruned);
        };
        item = next;
    }
}

async fn read_sound(geth: &RpcState, item: Item) -> Result<Option<Vec<u8>>, Error> {
    let value = geth.read(&[item]).await?.pop().flatten();
    Ok(value.filter(|value| keccak256(value) == item.hash).map(Vec::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HASH: B256 = B256::repeat_byte(0xab);
    const OWNER: B256 = B256::repeat_byte(0xcd);

    fn subject(line: &str) -> Option<Subject> {
        line.parse().ok().map(|GethErrorLine(subject)| subject)
    }

    fn node(owner: Option<B256>, path: &[u8]) -> Option<Subject> {
        Some(Subject::Node(Item::node(HASH, owner, Nibbles::from_nibbles(path))))
    }

    #[test]
    fn reads_each_way_in_which_geth_names_a_node() {
        let zero = B256::ZERO;
        for (line, expected) in [
            (format!("missing trie node {HASH:x} (path 010c) <nil>"), node(None, &[1, 12])),
            (
                format!("missing trie node {HASH:x} (path ) state {HASH} is not available"),
                node(None, &[]),
            ),
            (
                format!(
                    "ERROR[01-02|03:04:05.678] Failed err=\"missing trie node {HASH:X}\r\n  (owner {OWNER:x}) (path 0f)\""
                ),
                node(Some(OWNER), &[15]),
            ),
            (
                format!("unexpected node: ({zero:x} [1 12]), {HASH:x}!={OWNER:x}, loc: disk"),
                node(None, &[1, 12]),
            ),
            (
                format!(
                    "Unexpected trie node  location=disk \x1b[31mowner\x1b[0m={OWNER} path=\"[3 10]\" expect={HASH} got={zero}"
                ),
                node(Some(OWNER), &[3, 10]),
            ),
            (
                format!("Unexpected trie node owner={OWNER} path=[] expect={HASH}"),
                node(Some(OWNER), &[]),
            ),
        ] {
            assert_eq!(subject(&line), expected, "{line}");
        }
    }

    #[test]
    fn reads_what_names_no_node() {
        assert_eq!(subject(&format!("code is not found {HASH:x}")), Some(Subject::Code(HASH)));
        assert_eq!(
            subject(&format!("historical state {HASH:x} is not available")),
            Some(Subject::State(Some(HASH)))
        );
        let engine = format!(
            "missing trie node {HASH:x} (path 01) pebble/table: invalid table 07 (checksum mismatch at 1/2)"
        );
        assert_eq!(subject(&engine), Some(Subject::Engine));
    }

    #[test]
    fn refuses_a_line_that_is_cut_off_or_impossible() {
        for line in [
            String::new(),
            format!("missing trie node {HASH:x} (path 01"),
            format!("missing trie node {HASH:x} (path {})", "01".repeat(65)),
            format!("unexpected node: ({OWNER:x} [16]), {HASH:x}!="),
        ] {
            assert_eq!(subject(&line), None, "{line}");
        }
    }
}
