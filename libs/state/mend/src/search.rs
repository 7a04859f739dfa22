//! Finds a lost node where neither the trie nor the flat state below it is whole.
//!
//! From the leaves up, it keeps a few guesses for the node at each path. Damage usually spoils one
//! copy of a whole stretch, so a guess is made for each order of trust in the copies. Mixtures of
//! those are tried too, the ones with the fewest exceptions first.

use reknit_kv::ReadError;
use reknit_trie::{B256, Item, KEY_NIBBLES, Nibbles};

use crate::candidates::{Candidate, Copies, Origin};
use crate::node::{Node, child_path};

/// Mixtures to try for the lost node itself. Limits the time spent on a node that cannot be found.
const MAX_TRIED: usize = 20_000;
/// Mixtures to keep for each node below it. Their number would otherwise multiply at every level.
const MAX_KEPT: usize = 64;

/// What a guess is made from: the guesses for its children, or a candidate at its own path.
#[derive(Clone, Copy)]
enum Basis {
    Children,
    Copy(Origin),
}

const CHILDREN: Basis = Basis::Children;
const TRIE: Basis = Basis::Copy(Origin::Trie);
const FLAT: Basis = Basis::Copy(Origin::Flat);
const RECOVERY: Basis = Basis::Copy(Origin::Recovery);

/// The orders of trust. A policy guesses the node of the first basis that has one.
const POLICIES: [&[Basis]; 5] = [
    &[TRIE, CHILDREN, FLAT],
    &[CHILDREN, FLAT, TRIE],
    &[CHILDREN, FLAT],
    &[TRIE, CHILDREN, FLAT, RECOVERY],
    &[CHILDREN, FLAT, TRIE, RECOVERY],
];

/// A possible node at some path. `None` means that nothing lies below the path.
type Guess = Option<Node>;

struct Guesses {
    path: Nibbles,
    /// The guesses, without duplicates.
    all: Vec<Guess>,
    /// The index in `all` of each policy's guess.
    by_policy: [usize; POLICIES.len()],
}

impl Guesses {
    /// Adds a guess unless it is known, and gives its index.
    fn add(&mut self, guess: Guess) -> usize {
        self.all.iter().position(|known| *known == guess).unwrap_or_else(|| {
            self.all.push(guess);
            self.all.len() - 1
        })
    }
}

/// One guess for each child, by its index among that child's guesses.
type Choice = Vec<usize>;

/// Tries combinations of what survives below `lost`, until one has its hash.
pub fn search(copies: &Copies<'_>, lost: &Item) -> Result<Option<Node>, ReadError> {
    let children = gather(copies, lost.owner, lost.path)?.children;
    let by_policy = (0..POLICIES.len()).map(|policy| choice_of(&children, policy));
    let choices = by_policy.chain(mixtures(&children, MAX_TRIED));
    let mut nodes = choices.filter_map(|choice| assemble(lost.path, &children, &choice));
    Ok(nodes.find(|node| node.hash == lost.hash))
}

/// What is known of one path.
struct Gathered {
    /// The candidates at the path itself.
    here: Vec<Candidate>,
    /// The guesses for each of its children.
    children: Vec<Guesses>,
}

fn gather(copies: &Copies<'_>, owner: Option<B256>, path: Nibbles) -> Result<Gathered, ReadError> {
    if let Some(mut candidates) = copies.below(owner, path)? {
        let below =
            candidates.split_off(candidates.partition_point(|candidate| candidate.path == path));
        return Ok(Gathered { here: candidates, children: guess_children(path, &below) });
    }
    let mut children = Vec::new();
    for place in (0..16).map(|nibble| child_path(path, nibble)) {
        let child = gather(copies, owner, place)?;
        children.push(guess(place, &child.here, &child.children));
    }
    Ok(Gathered { here: copies.at(owner, path)?, children })
}

/// Makes the guesses for each child of `path`. `candidates` must lie strictly below it, in order.
fn guess_children(path: Nibbles, candidates: &[Candidate]) -> Vec<Guesses> {
    let (Some(first), Some(last)) = (candidates.first(), candidates.last()) else {
        return Vec::new();
    };
    // Where all share a longer path, nothing branches on the way there.
    let depth = first.path.common_prefix_length(&last.path).max(path.len() + 1);
    let guess_child = |group: &[Candidate]| {
        let place = group[0].path.slice(..depth);
        let (here, below) =
            group.split_at(group.partition_point(|candidate| candidate.path == place));
        guess(place, here, &guess_children(place, below))
    };
    candidates
        .chunk_by(|a, b| a.path.slice(..depth) == b.path.slice(..depth))
        .map(guess_child)
        .collect()
}

fn guess(path: Nibbles, here: &[Candidate], children: &[Guesses]) -> Guesses {
    let copy = |origin| {
        here.iter().find(|candidate| candidate.origin == origin).map(|candidate| &candidate.node)
    };
    let mut guesses = Guesses { path, all: Vec::new(), by_policy: Default::default() };
    // Policies mostly choose the same children, so the node is built again only if they differ.
    let mut last_choice = choice_of(children, 0);
    let mut built = assemble(path, children, &last_choice);
    let mut is_confirmed = false;
    for (policy, bases) in POLICIES.iter().enumerate() {
        let choice = choice_of(children, policy);
        if choice != last_choice {
            built = assemble(path, children, &choice);
            last_choice = choice;
        }
        is_confirmed |= built.is_some() && built.as_ref() == copy(Origin::Trie);
        let first = bases.iter().find_map(|basis| match basis {
            Basis::Children => built.as_ref(),
            Basis::Copy(origin) => copy(*origin),
        });
        guesses.by_policy[policy] = guesses.add(first.cloned());
    }
    for candidate in here.iter().take(MAX_KEPT) {
        guesses.add(Some(candidate.node.clone()));
    }
    if path.len() == KEY_NIBBLES {
        guesses.add(None);
    } else if !is_confirmed {
        for choice in mixtures(children, MAX_KEPT) {
            guesses.add(assemble(path, children, &choice));
        }
    }
    guesses
}

fn choice_of(children: &[Guesses], policy: usize) -> Choice {
    children.iter().map(|child| child.by_policy[policy]).collect()
}

/// Each child's first guess, then every choice with one exception to that, then with two.
fn mixtures(children: &[Guesses], limit: usize) -> Vec<Choice> {
    let mut choices = vec![vec![0; children.len()]];
    let mut done = 0;
    while done < choices.len() && choices.len() < limit {
        let base = choices[done].clone();
        let after_last_exception = base.iter().rposition(|place| *place > 0).map_or(0, |at| at + 1);
        for (index, child) in children.iter().enumerate().skip(after_last_exception) {
            for place in 1..child.all.len() {
                let mut choice = base.clone();
                choice[index] = place;
                choices.push(choice);
            }
        }
        done += 1;
    }
    choices.truncate(limit);
    choices
}

fn assemble(path: Nibbles, children: &[Guesses], choice: &Choice) -> Guess {
    let chosen = children.iter().zip(choice);
    let present =
        chosen.filter_map(|(child, place)| Some((child.path, child.all[*place].as_ref()?)));
    Node::above(path, &present.collect::<Vec<_>>())
}
