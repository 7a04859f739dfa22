//! The checkpoint as a record, in today's layout and in the first one.

use reknit_trie::B256;
use serde::Deserialize;

use super::stored::{Basis, CHECKPOINT_KEY, Phase, Sharing, Stored, Walk};
use crate::estimate::Estimate;
use crate::lists::{Lists, seal, unseal};

impl Stored {
    pub fn encode(&self) -> Vec<u8> {
        let mut value = serde_json::to_vec(self).expect("a checkpoint is plain data");
        seal(CHECKPOINT_KEY, &mut value);
        value
    }

    /// None if it is damaged.
    pub fn decode(mut value: Vec<u8>) -> Option<Self> {
        unseal(CHECKPOINT_KEY, &mut value)?;
        let first_layout = || serde_json::from_slice::<FirstLayout>(&value).ok().map(Self::from);
        serde_json::from_slice(&value).ok().or_else(first_layout)
    }
}

/// The checkpoint as release 0.1.0 stored it. It is only ever read.
#[derive(Deserialize)]
struct FirstLayout {
    complete: Vec<B256>,
    walk: FirstWalk,
}

#[derive(Deserialize)]
struct FirstWalk {
    root: B256,
    lists: Lists,
    bridge: Option<FirstDiff>,
    placing: Option<Lists>,
    relied: bool,
    open_rescan: bool,
    doubted: bool,
    healed: u64,
    meter: Estimate,
}

#[derive(Deserialize)]
struct FirstDiff {
    target: B256,
    lists: Lists,
    meter: Box<Estimate>,
}

impl From<FirstLayout> for Stored {
    fn from(FirstLayout { complete, walk }: FirstLayout) -> Self {
        let basis = if walk.doubted {
            Basis::Doubted
        } else if walk.relied {
            Basis::Recorded
        } else if walk.open_rescan {
            Basis::Rescanned
        } else {
            Basis::Walked
        };
        let phase = match (walk.bridge, walk.placing) {
            // It did not list the subtrees that it skipped, so it is run again. What it fetched stays.
            (Some(diff), _) => {
                let newest = diff.lists.generation().max(walk.lists.generation());
                let lists = Lists::new(newest + 1);
                Phase::Diffing { target: diff.target, lists, estimate: diff.meter }
            }
            (None, Some(lists)) => Phase::Switching { lists },
            (None, None) => Phase::Walking,
        };
        let walk = Walk {
            root: walk.root,
            basis,
            phase,
            lists: walk.lists,
            sharing: Sharing::Covered,
            moved_after: None,
            healed: walk.healed,
            estimate: walk.meter,
        };
        Self { complete, walk: Some(walk) }
    }
}
