//! Tests of whole exchanges. They are inside the crate to see its file-system calls.

mod edge_cases;
mod model;
mod node;
mod power_cut;
mod stored;
mod tree;
