//! What the model of a start predicts: the block, what is erased, and the hazards.

use std::fmt;

use reknit_driver::{FaultCounts, Start, Term};
use serde::Serialize;

/// What geth will do when it is started.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Prediction {
    /// How many blocks it goes back from its head, to one whose state it has.
    pub rewind: u64,
    /// Why it must not be started. With none, it loses no more than a crash normally costs.
    pub hazards: Vec<Hazard>,
    /// The block that it would start from, were nothing to stop it.
    pub block: u64,
    /// The blocks that it would then delete.
    pub erased: u64,
    /// Whether it would undo states on disk, by its state history.
    pub rolls_back: bool,
    /// Whether the body of that block is pruned.
    pub is_pruned: bool,
}

impl Prediction {
    /// The block that it will start from, or None if it will not start.
    pub fn starts_at(&self) -> Option<u64> {
        if self.hazards.iter().any(|hazard| hazard.stops_the_start()) {
            None
        } else {
            Some(self.block)
        }
    }

    /// How many blocks it will delete, at most. They are those after [`Self::starts_at`].
    pub fn erases(&self) -> u64 {
        self.starts_at().map_or(0, |_| self.erased)
    }

    /// Whether it has no state that it can start from. That of a pruned block is of no use to it.
    pub fn is_stranded(&self) -> bool {
        self.has(Hazard::Stranded) || self.is_pruned
    }

    pub fn has(&self, hazard: Hazard) -> bool {
        self.hazards.contains(&hazard)
    }

    pub fn add(&mut self, hazard: Hazard) {
        if !self.has(hazard) {
            self.hazards.push(hazard);
        }
    }

    /// Counts a hazard that no fault explains, so that a start that is not safe is never complete.
    pub fn account_in(&self, faults: &mut FaultCounts) {
        if !faults.is_zero() {
            return;
        }
        match self.hazards.first() {
            None => {}
            Some(Hazard::Engine) => faults.files += 1,
            Some(Hazard::History | Hazard::ErasesHistory) => faults.history += 1,
            Some(Hazard::WrongScheme) => faults.nodes += 1,
            Some(Hazard::Config | Hazard::SideFile | Hazard::WaitsForSync) => faults.metadata += 1,
            Some(_) => faults.blocks += 1,
        }
    }

    /// In the terms that all clients share.
    pub fn to_start(&self) -> Start {
        let hazards = self.hazards.iter().map(|hazard| Term::new(hazard, hazard.to_string()));
        Start {
            starts_at: self.starts_at(),
            rewind: self.rewind,
            erases: self.erases(),
            hazards: hazards.collect(),
        }
    }
}

/// One way in which a start fails, or loses what a crash does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Hazard {
    /// The engine does not open its files, or takes the folder for a new database.
    Engine,
    /// A table of the chain's freezer cannot be opened.
    Freezer,
    /// The freezer ends before the newer blocks begin.
    Gap,
    /// The genesis block is lost.
    Genesis,
    /// The chain's configuration is lost.
    Config,
    /// The newest header cannot be found.
    HeadHeader,
    /// A history cannot be opened, or does not reach the state.
    History,
    /// A file that holds no chain data is damaged.
    SideFile,
    /// It finds a table empty, and erases all frozen bodies and receipts.
    ErasesBodies,
    /// It erases state history that leads to its state.
    ErasesHistory,
    /// It cannot read its head block, and starts over from the genesis.
    ResetsChain,
    /// A pointer is behind the freezer, and it erases the blocks after that pointer.
    ErasesBlocks,
    /// It takes the database for one in the other state scheme.
    WrongScheme,
    /// It finds no state for its head or a block before it.
    Stranded,
    /// It takes a snap sync to be running, and gives up its state.
    WaitsForSync,
}

impl Hazard {
    fn stops_the_start(self) -> bool {
        matches!(
            self,
            Self::Engine
                | Self::Freezer
                | Self::Gap
                | Self::Genesis
                | Self::Config
                | Self::HeadHeader
                | Self::History
                | Self::SideFile
        )
    }
}

impl fmt::Display for Hazard {
    /// It continues "it would".
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Engine => "fail on the engine's files, or drop what it cannot read",
            Self::Freezer => "fail to open the freezer",
            Self::Gap => "cut the freezer back, and stop at the gap after it",
            Self::Genesis => "fail to find the genesis block",
            Self::Config => "fail to find the chain's configuration",
            Self::HeadHeader => "fail to find its newest header",
            Self::History => "stop at its state history",
            Self::SideFile => "stop at a damaged file beside the database",
            Self::ErasesBodies => "erase every frozen body and receipt",
            Self::ErasesHistory => "erase its state history",
            Self::ResetsChain => "erase its chain, since it cannot read the head block",
            Self::ErasesBlocks => "erase the blocks after an outdated head pointer",
            Self::WrongScheme => {
                "take the database for one in the path scheme, and go back to block 0"
            }
            Self::Stranded => "find no state, and go back to block 0",
            Self::WaitsForSync => "give up its state, and wait for a snap sync",
        })
    }
}
