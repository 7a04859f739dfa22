//! One message on a stream: a big-endian u32 length, then a message id and its snap/1 body.

use std::io;

use futures::{AsyncReadExt, AsyncWriteExt};
use reknit_net::{Stream, StreamProtocol};

/// A stream carries any number of requests, each followed by its reply.
pub const PROTOCOL: StreamProtocol = StreamProtocol::new("/reknit/snap/1");

pub async fn write(stream: &mut Stream, message_id: u8, body: &[u8]) -> io::Result<()> {
    let length = (body.len() as u32 + 1).to_be_bytes();
    stream.write_all(&[&length[..], &[message_id], body].concat()).await?;
    stream.flush().await
}

/// Fails with `InvalidData` past `limit`. Memory is taken only as bytes arrive.
pub async fn read(stream: &mut Stream, limit: usize) -> io::Result<(u8, Vec<u8>)> {
    let mut header = [0; 5];
    stream.read_exact(&mut header).await?;
    let [length @ .., message_id] = header;
    let length = u32::from_be_bytes(length) as usize;
    if !(1..=limit).contains(&length) {
        let error = format!("a message of {length} bytes, where the limit is {limit}");
        return Err(io::Error::new(io::ErrorKind::InvalidData, error));
    }
    let mut body = Vec::new();
    if stream.take(length as u64 - 1).read_to_end(&mut body).await? < length - 1 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((message_id, body))
}
