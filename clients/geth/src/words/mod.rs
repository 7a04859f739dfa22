//! The sentences in which results describe geth's faults and the steps of a repair.

pub mod chain;
pub mod steps;
