//! A running geth as a node store for reknit's healer.
