//! Reads an error line from geth's log, and finds what is wrong at the place that it names.

use std::str::FromStr;
use std::sync::LazyLock;

use alloy_primitives::{B256, keccak256};
use regex_lite::{Captures, Regex};
use reknit_heal::{Item, Keying};
use reknit_trie::{KEY_NIBBLES, Nibbles, children};

use crate::rpc_state::RpcState;
use crate::{Cause, Error, Explanation, Outcome};

/// One of geth's error lines, as pasted from a log or a JSON-RPC reply.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GethErrorLine {
    subject: Subject,
    explanation: Explanation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Subject {
    Node(Item),
    Code(B256),
    /// A whole state that geth could not open, with its root if the line has it.
    State(Option<B256>),
    /// It names nothing that geth could be asked for.
    Settled(Outcome),
}

/// What the state on disk says about a complaint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Finding {
    /// The state on disk leads to the item named.
    Reached(Way),
    /// There is nothing to walk.
    Settled(Outcome),
}

/// The way from the root towards an item.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Way {
    /// The sound items on it, from the top.
    pub sound: Vec<Item>,
    /// What is missing or altered where it ends: the item named, or one above it.
    pub damaged: Option<Item>,
}

/// geth's ways to name a node, with no white space. The first ones name the owner for certain.
/// A path is hex with a byte a nibble, or a list of decimals.
static NODE: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"unexpectednode(,loc:\w+,node)?:\((?<owner>HASH)\[(?<list>[0-9,]*)\]\),(?<hash>HASH)!=",
        r"unexpectedtrienode.*?owner\W+0x(?<owner>HASH)\W*path\W+?(\[(?<list>[0-9,]*)\])\W*expect\W+0x(?<hash>HASH)",
        r"missingtrienode(0x)?(?<hash>HASH)(\(owner(0x)?(?<owner>HASH)\))?\(path(?<hex>(0[0-9a-f])*)\)",
    ]
    .map(pattern)
});
static CODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(codeisnotfound|can'tloadcode(hash|size)):?(0x)?(?<hash>HASH)"));
static STATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"state((0x)?(?<hash>HASH))?((is)?notavailable|unavailable)"));
static LIST: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[[0-9\s]*\]"));

fn pattern(text: &str) -> Regex {
    Regex::new(&text.replace("HASH", "[0-9a-f]{64}")).expect("it is a valid pattern")
}

impl FromStr for GethErrorLine {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self, Error> {
        let explanation = Explanation::of(line);
        let symptom = *explanation.symptoms().first().ok_or(Error::UnknownLine)?;
        let line = unwrapped(&symptom.record);
        let node = || named_node(&line).map(Subject::Node);
        let subject = match symptom.cause {
            Cause::EngineFiles => Some(Subject::Settled(Outcome::Resync)),
            Cause::HeadState => Some(Subject::Settled(Outcome::Head)),
            Cause::PrunedHistory => Some(Subject::Settled(Outcome::Pruned)),
            Cause::TrieNode => node(),
            Cause::Code => named_code(&line).map(Subject::Code),
            Cause::AbsentState => named_state(&line).or_else(node),
            _ => None,
        };
        let subject = subject.unwrap_or(Subject::Settled(Outcome::Explained));
        Ok(Self { subject, explanation })
    }
}

/// `record` with no white space, since a terminal may have wrapped it within a hash.
fn unwrapped(record: &str) -> String {
    let with_commas = LIST.replace_all(record, |list: &Captures| {
        list[0].split_whitespace().collect::<Vec<_>>().join(",")
    });
    with_commas.split_whitespace().collect::<String>().to_lowercase()
}

fn named_node(line: &str) -> Option<Item> {
    let found = NODE.iter().find_map(|pattern| pattern.captures(line))?;
    let nibbles: Vec<u8> = match found.name("hex") {
        Some(hex) => alloy_primitives::hex::decode(hex.as_str()).ok()?,
        None => {
            let numbers = found["list"].split(',').filter(|number| !number.is_empty());
            numbers.map(|number| number.parse().ok()).collect::<Option<_>>()?
        }
    };
    if nibbles.len() > KEY_NIBBLES || nibbles.iter().any(|nibble| *nibble > 15) {
        return None;
    }
    let owner = found.name("owner").and_then(|owner| owner.as_str().parse::<B256>().ok());
    let owner = owner.filter(|owner| !owner.is_zero());
    Some(Item::node(found["hash"].parse().ok()?, owner, Nibbles::from_nibbles(nibbles)))
}

fn named_code(line: &str) -> Option<B256> {
    CODE.captures(line)?["hash"].parse().ok()
}

fn named_state(line: &str) -> Option<Subject> {
    let root = STATE.captures(line)?.name("hash");
    Some(Subject::State(root.and_then(|root| root.as_str().parse().ok())))
}

impl GethErrorLine {
    /// What the line shows by itself.
    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// How a repair from this line ends, if that does not depend on what geth holds.
    pub fn outcome(&self) -> Option<Outcome> {
        match self.subject {
            Subject::Settled(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub(crate) async fn examine(&self, geth: &RpcState) -> Result<Finding, Error> {
        let top = Item::root(geth.root);
        let way = match self.subject {
            Subject::Settled(outcome) => return Ok(Finding::Settled(outcome)),
            Subject::State(root) if root == Some(geth.root) => descend(geth, top, top).await?,
            Subject::State(root) => return judge_state(geth, root).await.map(Finding::Settled),
            Subject::Node(named) => match descend(geth, top, named).await? {
                None => return judge_stray(geth, named).await.map(Finding::Settled),
                way => way,
            },
            // geth never prunes code, and its line names no account.
            Subject::Code(hash) => {
                let code = Item::code(hash, B256::ZERO);
                descend(geth, code, code).await?
            }
        };
        Ok(way.map_or(Finding::Settled(Outcome::Unknown), Finding::Reached))
    }
}

/// Judges a state other than the one on disk. It is old only if geth has lost no newer one.
async fn judge_state(geth: &RpcState, root: Option<B256>) -> Result<Outcome, Error> {
    Ok(match geth.usable_head().await? {
        None => Outcome::Head,
        Some(head) if root == Some(head) => Outcome::Sound,
        Some(_) if geth.was_set_back().await? => Outcome::Unknown,
        Some(_) => Outcome::Pruned,
    })
}

/// Judges a node that the state on disk does not have at the place named. It may be of an older
/// state, of a newer one, or of a storage trie whose owner the line leaves out.
async fn judge_stray(geth: &RpcState, named: Item) -> Result<Outcome, Error> {
    if geth.usable_head().await?.is_none() {
        return Ok(Outcome::Head);
    }
    let is_held = geth.scheme == Keying::Hash && read_sound(geth, named).await?.is_some();
    Ok(if is_held { Outcome::Sound } else { Outcome::Unknown })
}

/// Follows the state on disk from `item` to the place of `named`. None if it does not lead there.
async fn descend(geth: &RpcState, mut item: Item, named: Item) -> Result<Option<Way>, Error> {
    let mut sound = Vec::new();
    loop {
        let Some(node) = read_sound(geth, item).await? else {
            return Ok(Some(Way { sound, damaged: Some(item) }));
        };
        sound.push(item);
        if item == named {
            return Ok(Some(Way { sound, damaged: None }));
        }
        let children = children(&item, &node).unwrap_or_default();
        let Some(next) = children.into_iter().find(|child| child.covers(&named)) else {
            return Ok(None);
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
        line.parse().ok().map(|line: GethErrorLine| line.subject)
    }

    fn node(owner: Option<B256>, path: &[u8]) -> Option<Subject> {
        Some(Subject::Node(Item::node(HASH, owner, Nibbles::from_nibbles(path))))
    }

    #[test]
    fn reads_each_way_in_which_geth_names_a_node() {
        let zero = B256::ZERO;
        for (line, expected) in [
            (format!("missing trie node {HASH:x} (path 010c) <nil>"), node(None, &[1, 12])),
            (format!("missing trie node {HASH:x} (path )"), node(None, &[])),
            (format!("missing trie node {0}\n{0} (pa\nth 01)", "ab".repeat(16)), node(None, &[1])),
            (
                format!(
                    "missing trie node {HASH:x} (path 0108) unexpected node, loc: disk, node: ({OWNER:x} [1 8]), {HASH:x}!={zero:x}"
                ),
                node(Some(OWNER), &[1, 8]),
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
        assert_eq!(subject(&engine), Some(Subject::Settled(Outcome::Resync)));
    }

    #[test]
    fn takes_no_place_from_a_line_that_is_cut_off_or_impossible() {
        assert_eq!(subject(""), None);
        for line in [
            format!("missing trie node {HASH:x} (path 01"),
            format!("missing trie node {HASH:x} (path {})", "01".repeat(65)),
            format!("unexpected node: ({OWNER:x} [16]), {HASH:x}!="),
        ] {
            assert_eq!(subject(&line), Some(Subject::Settled(Outcome::Explained)), "{line}");
        }
    }
}
