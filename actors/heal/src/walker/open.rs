//! Begins a request.

use std::sync::Arc;

use reknit_kv::CancellationToken;
use reknit_trie::EMPTY_ROOT_HASH;
use tracing::info;

use super::changes::Changes;
use super::close::amend;
use super::state::{Walker, check_not_overtaken, holds_top};
use crate::checkpoint::{Basis, Event, Start, Walk};
use crate::config::Config;
use crate::error::Error;
use crate::journal::{self, Cached};
use crate::lists::{List, QueueCursor, Window};
use crate::report::{Counts, Heal, Mode};
use crate::store::NodeStore;
use crate::visited::Visited;

const COUNTED_HOLES_CAP: usize = 65_536;
const RESCAN_HINT: &str = "--rescan walks all of it";

impl Walker {
    /// `counts` is what the request has done before, if this is not its first beginning.
    pub fn open(
        store: Arc<dyn NodeStore>,
        config: Config,
        request: Heal,
        cached: Cached,
        counts: Counts,
        cancel: &CancellationToken,
    ) -> Result<Self, Error> {
        check_not_overtaken(&*store, &request)?;
        let mut checkpoint = cached.resolve(&*store, &config, cancel)?;
        if let Some(root) = checkpoint.stored().root_in_place()
            && !holds_top(&*store, root)?
        {
            info!("[HEAL-RESTART] the store no longer holds {root}, so no stored progress is used");
            checkpoint = amend(&*store, &config, checkpoint, &[Event::Overwritten])?;
        }
        let mut walker = Self {
            checkpoint,
            visited: Visited::new(config.visited_cap),
            counted_holes: Visited::new(COUNTED_HOLES_CAP),
            store,
            config,
            request,
            resumed: false,
            builds_on_earlier_work: false,
            counts,
            committed_counts: counts,
            queue: QueueCursor::default(),
            window: Window::default(),
            new_tries: Vec::new(),
            level: None,
            verdicts: Vec::new(),
        };
        walker.finish_stored_switch(cancel)?;
        let Heal { root, mode, .. } = walker.request;
        let mut changes = Changes::default();
        let start = walker.checkpoint.begin(root, mode, &mut changes.batch);
        walker.resumed = matches!(start, Start::Resumed | Start::MovedFrom(_));
        walker.builds_on_earlier_work = start != Start::FromTheTop && root != EMPTY_ROOT_HASH;
        walker.log(start);
        walker.commit(changes)?;
        journal::purge_unused(&*walker.store, &walker.checkpoint)?;
        Ok(walker)
    }

    /// Until a switch is over, a store keyed by path holds neither root.
    fn finish_stored_switch(&mut self, cancel: &CancellationToken) -> Result<(), Error> {
        while self.checkpoint.stored().walk().is_some_and(Walk::is_switching) {
            Error::stop_if(cancel)?;
            self.do_pivot_work()?;
        }
        // The request may begin another walk, which has visited nothing.
        self.visited = Visited::new(self.config.visited_cap);
        self.window = Window::default();
        Ok(())
    }

    fn log(&self, start: Start) {
        let Heal { root, mode, .. } = self.request;
        let walk = self.walk();
        let text = match start {
            _ if !mode.is_whole_heal() => return,
            Start::Recorded if walk.basis() != Basis::Recorded => return,
            Start::Recorded => {
                format!("{root} is recorded as complete, so it is not walked; {RESCAN_HINT}")
            }
            Start::Resumed => resumption(walk),
            Start::MovedFrom(old) => {
                format!("moving the pivot from {old} to {root}; unfinished work carries over")
            }
            Start::DiffedFrom(old) => format!(
                "{old} is recorded as complete, so only what differs in {root} is walked; {RESCAN_HINT}"
            ),
            Start::FromTheTop if mode == Mode::Rescan => {
                format!("rescanning {root}: no stored progress is used")
            }
            Start::FromTheTop => format!("no stored progress; walking all of {root}"),
        };
        info!("[HEAL-RESTART] {text}");
    }
}

fn resumption(walk: &Walk) -> String {
    let root = walk.target();
    let percent = walk.percent();
    let queued = walk.active().len(List::Queue);
    let holes = walk.active().len(List::Frontier);
    let caveat = match walk.basis() {
        Basis::Recorded => "; it builds on a root recorded as complete, which --rescan does not",
        _ => "",
    };
    format!(
        "resuming {root} at {percent:.1}%, with {queued} entries to walk and {holes} to fetch{caveat}"
    )
}
