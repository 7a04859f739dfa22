//! Finds a lost node where neither the trie nor the flat state below it is whole.
//!
//! From the leaves up, it keeps a few guesses for the node at each path. Damage usually spoils one
//! copy of a whole stretch, so a guess is made for each order of trust in the copies. Mixtures of
//! those are tried too, the ones with the fewest exceptions first.

use reknit_sweep::Error;
use reknit_trie::{B256, Item, KEY_NIBBLES, Nibbles};

use crate::clues::{self, Clue, Origin};
use crate::mender::Mender;
use crate::node::{Node, child_path};

/// The mixtures that are tried for the lost node itself, and those kept for a node below it.
const MAX_TRIED: usize = 20_000;
const MAX_KEPT: usize = 64;

#[derive(Clone, Copy)]
enum Source {
    Children,
    Copy(Origin),
}

const CHILDREN: Source = Source::Children;
const TRIE: Source = Source::Copy(Origin::Trie);
const FLAT: Source = Source::Copy(Origin::Flat);
const SPARE: Source = Source::Copy(Origin::Spare);

/// Each takes the first of its sources that has a node.
const POLICIES: [&[Source]; 5] = [
    &[TRIE, CHILDREN, FLAT],
    &[CHILDREN, FLAT, TRIE],
    &[CHILDREN, FLAT],
    &[TRIE, CHILDREN, FLAT, SPARE],
    &[CHILDREN, FLAT, TRIE, SPARE],
];

/// None means that nothing lies below the path.
type Guess = Option<Node>;

struct Guesses {
    path: Nibbles,
    /// Distinct.
    all: Vec<Guess>,
    /// The place in `all` of each policy's guess.
    by_policy: [usize; POLICIES.len()],
}

impl Guesses {
    fn add(&mut self, guess: Guess) -> usize {
        self.all.iter().position(|known| *known == guess).unwrap_or_else(|| {
            self.all.push(guess);
            self.all.len() - 1
        })
    }
}

/// One guess for each child, by its place among that child's guesses.
type Choice = Vec<usize>;

pub fn search(mender: &Mender<'_>, lost: &Item) -> Result<Option<Node>, Error> {
    let (_, children) = surroundings(mender, lost.owner, lost.path)?;
    let by_policy = (0..POLICIES.len()).map(|policy| choice_of(&children, policy));
    let choices = by_policy.chain(mixtures(&children, MAX_TRIED));
    let mut nodes = choices.filter_map(|choice| assemble(lost.path, &children, &choice));
    Ok(nodes.find(|node| node.hash == lost.hash))
}

/// The clues at `path`, and the guesses for what lies below it.
fn surroundings(
    mender: &Mender<'_>,
    owner: Option<B256>,
    path: Nibbles,
) -> Result<(Vec<Clue>, Vec<Guesses>), Error> {
    mender.ensure_running()?;
    if let Some(mut clues) = clues::below(mender, owner, path)? {
        let below = clues.split_off(clues.partition_point(|clue| clue.path == path));
        return Ok((clues, guess_children(path, &below)));
    }
    let mut children = Vec::new();
    for place in (0..16).map(|nibble| child_path(path, nibble)) {
        let (here, below) = surroundings(mender, owner, place)?;
        children.push(guess(place, &here, &below));
    }
    Ok((clues::at(mender, owner, path)?, children))
}

/// `clues` lie strictly below `path`, in order.
fn guess_children(path: Nibbles, clues: &[Clue]) -> Vec<Guesses> {
    let (Some(first), Some(last)) = (clues.first(), clues.last()) else { return Vec::new() };
    // Where all share a longer path, nothing branches on the way there.
    let depth = first.path.common_prefix_length(&last.path).max(path.len() + 1);
    let guess_child = |group: &[Clue]| {
        let place = group[0].path.slice(..depth);
        let (here, below) = group.split_at(group.partition_point(|clue| clue.path == place));
        guess(place, here, &guess_children(place, below))
    };
    clues.chunk_by(|a, b| a.path.slice(..depth) == b.path.slice(..depth)).map(guess_child).collect()
}

fn guess(path: Nibbles, here: &[Clue], children: &[Guesses]) -> Guesses {
    let copy = |origin| here.iter().find(|clue| clue.origin == origin).map(|clue| &clue.node);
    let mut guesses = Guesses { path, all: Vec::new(), by_policy: Default::default() };
    let mut built = (choice_of(children, 0), assemble(path, children, &choice_of(children, 0)));
    let mut is_confirmed = false;
    for (policy, sources) in POLICIES.iter().enumerate() {
        let choice = choice_of(children, policy);
        if choice != built.0 {
            built.1 = assemble(path, children, &choice);
            built.0 = choice;
        }
        is_confirmed |= built.1.is_some() && built.1.as_ref() == copy(Origin::Trie);
        let first = sources.iter().find_map(|source| match source {
            Source::Children => built.1.as_ref(),
            Source::Copy(origin) => copy(*origin),
        });
        guesses.by_policy[policy] = guesses.add(first.cloned());
    }
    for clue in here.iter().take(MAX_KEPT) {
        guesses.add(Some(clue.node.clone()));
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
