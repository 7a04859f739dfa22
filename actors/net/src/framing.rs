//! Messages on a stream: a big-endian `u32` length, then that many bytes.
//!
//! No byte past a frame is read, so a stream can be handed on or watched between frames. The
//! `asynchronous-codec` crate reads ahead, and its length codec has a `u64` prefix and no limit.

use std::io;

use futures::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Why no frame was read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The peer announced more than it may send.
    #[error("a message of {length} bytes is over {limit}")]
    TooLong {
        /// What was announced.
        length: usize,
        /// What is allowed.
        limit: usize,
    },
    /// The stream broke, or ended before the frame did.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The frame whose body is `parts`, one after another.
pub fn encode(parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let prefix = u32::try_from(length).expect("a message is under 4 GiB").to_be_bytes();
    let mut frame = Vec::with_capacity(prefix.len() + length);
    frame.extend_from_slice(&prefix);
    for part in parts {
        frame.extend_from_slice(part);
    }
    frame
}

/// Writes and flushes the frame whose body is `parts`.
pub async fn write(stream: &mut (impl AsyncWrite + Unpin), parts: &[&[u8]]) -> io::Result<()> {
    stream.write_all(&encode(parts)).await?;
    stream.flush().await
}

/// Reads a body of at most `limit` bytes. Memory grows with what arrives, not with what is claimed.
pub async fn read(
    stream: &mut (impl AsyncRead + Unpin),
    limit: usize,
) -> Result<Vec<u8>, ReadError> {
    let mut prefix = [0; 4];
    stream.read_exact(&mut prefix).await?;
    let length = u32::from_be_bytes(prefix) as usize;
    if length > limit {
        return Err(ReadError::TooLong { length, limit });
    }
    let mut body = Vec::new();
    stream.take(length as u64).read_to_end(&mut body).await?;
    if body.len() < length {
        return Err(ReadError::Io(io::ErrorKind::UnexpectedEof.into()));
    }
    Ok(body)
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    #[test]
    fn a_frame_is_its_length_then_its_parts() {
        let mut written = Vec::new();
        block_on(write(&mut written, &[&[6], b"ab"])).unwrap();
        assert_eq!(written, [0, 0, 0, 3, 6, b'a', b'b']);
    }

    #[test]
    fn reads_a_frame_at_the_limit_and_nothing_after_it() {
        let mut stream = &[0, 0, 0, 2, 7, 8, 9][..];
        assert_eq!(block_on(read(&mut stream, 2)).unwrap(), [7, 8]);
        assert_eq!(stream, [9]);
    }

    #[test]
    fn refuses_a_long_frame_before_its_body() {
        let mut stream = &[0, 0, 0, 3, 7, 8, 9][..];
        let result = block_on(read(&mut stream, 2));
        assert!(matches!(result, Err(ReadError::TooLong { length: 3, limit: 2 })));
        assert_eq!(stream, [7, 8, 9]);
    }

    #[test]
    fn a_frame_that_is_cut_short_is_an_early_end() {
        for mut stream in [&[][..], &[0, 0], &[0xff, 0xff, 0xff, 0xff, 1]] {
            let Err(ReadError::Io(error)) = block_on(read(&mut stream, usize::MAX)) else {
                panic!("half a frame was read");
            };
            assert_eq!(error.kind(), io::ErrorKind::UnexpectedEof);
        }
    }
}
