//! reknit.
