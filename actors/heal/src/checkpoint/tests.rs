use serde_json::json;

use reknit_trie::{B256, Item};

use super::*;
use crate::error::Error;
use crate::estimate::Estimate;
use crate::lists::{List, Lists, seal};
use crate::report::{Mode, Outcome};
use crate::store::{Batch, Keying};

const OLD: B256 = B256::repeat_byte(1);
const NEW: B256 = B256::repeat_byte(2);

fn empty(keying: Keying) -> Checkpoint {
    Checkpoint::new(keying, Stored::default())
}

impl Checkpoint {
    fn ask(&mut self, root: B256, mode: Mode) -> Start {
        self.begin(root, mode, &mut Batch::default())
    }

    fn tell(&mut self, event: Event) {
        self.apply(event, &mut Batch::default()).unwrap();
    }

    fn stop(&mut self) -> Option<Outcome> {
        self.end(Outcome::Cancelled, &mut Batch::default())
    }

    /// As if the walk had found its top node, with more to read below it.
    fn read_top(&mut self) {
        let mut shape = crate::estimate::Shape::default();
        shape.done(&Item::root(OLD), false);
        self.walk_mut().active_mut().1.add(&shape);
        self.tell(Event::Progressed);
    }

    /// As if all of the phase's entries had been read or fetched.
    fn drain(&mut self) {
        let (lists, _) = self.walk_mut().active_mut();
        *lists = Lists::new(lists.generation());
        self.read_top();
    }

    fn heal(&mut self, root: B256) {
        self.ask(root, Mode::Rescan);
        self.drain();
        assert_eq!(self.stop(), Some(Outcome::Complete));
    }
}

fn hole(is_corrupt: bool) -> Event {
    Event::HoleFound { item: Item::code(NEW, NEW), is_corrupt }
}

#[test]
fn only_a_drained_walk_ends_as_complete() {
    let mut checkpoint = empty(Keying::Hash);
    assert_eq!(checkpoint.ask(OLD, Mode::Resume), Start::FromTheTop);
    checkpoint.read_top();
    assert_eq!(checkpoint.stop(), Some(Outcome::Cancelled));
    assert_eq!(checkpoint.stored().complete, [] as [B256; 0]);

    assert_eq!(checkpoint.ask(OLD, Mode::Resume), Start::Resumed);
    checkpoint.drain();
    assert_eq!(checkpoint.stop(), Some(Outcome::Complete));
    assert_eq!(*checkpoint.stored(), Stored { complete: vec![OLD], walk: None });
}

#[test]
fn a_walk_that_a_fault_overtook_proves_nothing() {
    let mut checkpoint = empty(Keying::Hash);
    checkpoint.heal(OLD);
    checkpoint.ask(NEW, Mode::Rescan);
    checkpoint.tell(Event::FaultReported);
    checkpoint.drain();
    assert_eq!(checkpoint.stop(), None);
    assert_eq!(checkpoint.ask(OLD, Mode::Resume), Start::FromTheTop);
}

#[test]
fn a_move_is_not_complete_until_its_switch_is_over() {
    let mut checkpoint = empty(Keying::Path);
    checkpoint.heal(OLD);
    assert_eq!(checkpoint.ask(NEW, Mode::Resume), Start::DiffedFrom(OLD));
    assert_eq!(checkpoint.stored().root_in_place(), Some(OLD));
    checkpoint.drain();
    assert_eq!(
        (checkpoint.stored().root_in_place(), checkpoint.stored().complete.len()),
        (Some(NEW), 0)
    );
    assert_eq!(checkpoint.clone().stop(), Some(Outcome::Cancelled));
    checkpoint.tell(Event::Progressed);
    assert_eq!(checkpoint.stop(), Some(Outcome::Complete));
}

#[test]
fn a_dropped_hole_that_others_may_share_delays_the_end() {
    let mut checkpoint = empty(Keying::Hash);
    checkpoint.ask(OLD, Mode::Resume);
    checkpoint.tell(Event::StaleHoleDropped(Item::code(NEW, NEW)));
    checkpoint.drain();
    assert_eq!(checkpoint.clone().stop(), Some(Outcome::Cancelled));
    checkpoint.tell(Event::Progressed);
    assert_eq!(checkpoint.stop(), Some(Outcome::Complete));
}

#[test]
fn another_root_replaces_the_walk_only_once_its_top_is_found() {
    let mut checkpoint = empty(Keying::Hash);
    checkpoint.ask(OLD, Mode::Resume);
    checkpoint.read_top();
    checkpoint.stop();
    let before = checkpoint.stored().clone();

    checkpoint.ask(NEW, Mode::Rescan);
    checkpoint.tell(Event::HoleFound { item: Item::root(NEW), is_corrupt: false });
    checkpoint.tell(Event::Progressed);
    assert_eq!(*checkpoint.stored(), before);
    checkpoint.read_top();
    assert_eq!(checkpoint.stored().unfinished_root(), Some(NEW));
}

#[test]
fn a_hole_withdraws_every_record_unless_a_new_root_explains_it() {
    let mut checkpoint = empty(Keying::Hash);
    checkpoint.heal(OLD);
    let mut moving = checkpoint.clone();
    moving.ask(NEW, Mode::Resume);
    moving.tell(hole(false));
    assert_eq!(moving.stored().complete, [OLD]);
    assert!(matches!(moving.apply(hole(true), &mut Batch::default()), Err(Error::Untrusted(_))));

    checkpoint.ask(NEW, Mode::Verify);
    checkpoint.tell(hole(false));
    assert!(checkpoint.stored().complete.is_empty());
}

#[test]
fn healing_a_part_marks_nothing_complete() {
    let mut checkpoint = empty(Keying::Hash);
    checkpoint.ask(OLD, Mode::Below(Item::root(OLD)));
    checkpoint.drain();
    assert_eq!(checkpoint.stop(), Some(Outcome::PartComplete));
    assert_eq!(*checkpoint.stored(), Stored::default());
}

fn first_layout(change: serde_json::Value) -> Stored {
    let mut walk = json!({
        "root": OLD, "lists": Lists::new(4), "bridge": null, "placing": null, "relied": false,
        "open_rescan": false, "doubted": false, "healed": 7, "meter": Estimate::default(),
    });
    walk.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
    let mut value = serde_json::to_vec(&json!({"complete": [OLD], "walk": walk})).unwrap();
    seal(CHECKPOINT_KEY, &mut value);
    Stored::decode(value).unwrap()
}

#[test]
fn every_walk_of_the_first_layout_is_read() {
    let basis = |change| first_layout(change).walk.unwrap().basis;
    assert_eq!(basis(json!({})), Basis::Walked);
    assert_eq!(basis(json!({"open_rescan": true})), Basis::Rescanned);
    assert_eq!(basis(json!({"relied": true})), Basis::Recorded);
    assert_eq!(basis(json!({"relied": true, "doubted": true})), Basis::Doubted);

    let placing = first_layout(json!({"placing": Lists::new(3)}));
    assert_eq!(placing.root_in_place(), None);
    assert_eq!(placing.walk.unwrap().phase, Phase::Switching { lists: Lists::new(3) });

    let bridge = json!({"target": NEW, "lists": Lists::new(5), "meter": Estimate::default()});
    let stored = first_layout(json!({"bridge": bridge, "relied": true}));
    assert_eq!(Stored::decode(stored.encode()).as_ref(), Some(&stored));
    let mut checkpoint = Checkpoint::new(Keying::Hash, stored);
    assert_eq!(checkpoint.ask(NEW, Mode::Resume), Start::Resumed);
    assert_eq!(checkpoint.walk().active().len(List::Queue), 1, "the diff begins again");
}
