//! RLPx and snap/1: geth peers as a node source for reknit's healer.
