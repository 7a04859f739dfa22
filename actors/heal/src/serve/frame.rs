//! One message on a stream: a frame that holds a message id and its snap/1 body.

use std::io;

use reknit_net::framing::{self, ReadError};
use reknit_net::{Stream, StreamProtocol};

/// A stream carries any number of requests, each followed by its reply.
pub const PROTOCOL: StreamProtocol = StreamProtocol::new("/reknit/snap/1");
/// The same, for ranges. Its name tells a peer that knows none from one that is in trouble.
pub const RANGE_PROTOCOL: StreamProtocol = StreamProtocol::new("/reknit/snap-ranges/1");

pub async fn write(stream: &mut Stream, message_id: u8, body: &[u8]) -> io::Result<()> {
    framing::write(stream, &[&[message_id], body]).await
}

/// Fails with `InvalidData` if the message is empty or longer than `limit`.
pub async fn read(stream: &mut Stream, limit: usize) -> io::Result<(u8, Vec<u8>)> {
    let mut message = framing::read(stream, limit).await.map_err(|error| match error {
        ReadError::Io(error) => error,
        ReadError::TooLong { .. } => io::Error::new(io::ErrorKind::InvalidData, error),
    })?;
    if message.is_empty() {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "an empty message"));
    }
    let message_id = message.remove(0);
    Ok((message_id, message))
}
