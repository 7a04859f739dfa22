//! Tools for tests, benchmarks and fuzzing. They panic freely, and are not a stable API.

mod host;
mod peer;
pub mod samples;
mod simulation;

use bytes::Bytes;
pub use host::{Answers, TestHost};
pub use peer::{Frames, Script, serve};
pub use simulation::simulate;
use tokio_util::sync::CancellationToken;

use crate::format::batch::{BatchReader, check_batch};
use crate::format::item::Item;
use crate::format::network::ThorNetwork;
use crate::wire::Control;

/// Feeds `data` to the frame and protobuf parsers. Whatever they take must come back the same
/// from its own encoding, or a signature would not survive being passed on.
pub fn fuzz(data: &[u8]) {
    if let Some(control) = Control::parse(data) {
        assert_eq!(&control.frame()[4..], data);
    }
    if check_batch(data, &CancellationToken::new()).is_err() {
        return;
    }
    let network = ThorNetwork::default();
    let mut reader = BatchReader::new(Bytes::copy_from_slice(data), network);
    while !reader.is_finished() {
        for item in reader.next_chunk().expect("a checked batch can be read").items {
            assert_eq!(Item::decode(item.subject.kind(), &item.encode(), network), Ok(item));
        }
    }
}
