//! The threshold key. `rig` runs whole nodes, and `table` has the holders with no network between.

mod ceremonies;
mod forks;
mod freezes;
mod losses;
mod marks;
mod nodes;
mod rig;
mod roast;
mod signers;
mod storm;
mod table;
mod votes;
