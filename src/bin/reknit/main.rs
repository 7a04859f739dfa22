//! reknit.
fn main() {}
