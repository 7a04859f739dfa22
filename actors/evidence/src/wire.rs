//! Bifrost's frames: a little-endian length, then the payload.

use std::io;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use reknit_net::{Stream, StreamProtocol};
use tokio::time::timeout;

use crate::error::Failure;

/// Bifrost's state-sync protocol.
pub const PROTOCOL: StreamProtocol = StreamProtocol::new("/p2p/attestation-state/v2");

/// A frame has at most 20,000,000 bytes, and a batch's begins with [`DATA`].
pub(crate) const MAX_BATCH: u32 = 19_999_999;
/// The first byte of a batch's frame.
pub(crate) const DATA: u8 = 4;
/// Batches move between stream and disk in pieces of this size, and are never whole in memory.
pub(crate) const PIECE: usize = 512 * 1024;
/// More than any frame but a batch needs, so that a peer's error text can be shown.
const MAX_CONTROL: u32 = 64;
/// How long a closed stream waits for the peer's end. Go discards what it has not yet read if
/// the connection goes first.
const LINGER: Duration = Duration::from_secs(2);

/// Every frame but a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Control {
    Request,
    Begin { batches: u32 },
    AckBegin,
    Header { index: u32, length: u32 },
    AckHeader,
    AckData,
    End,
    Done,
    UnknownType,
}

impl Control {
    fn payload(self) -> Vec<u8> {
        match self {
            Self::Request => vec![1],
            Self::Begin { batches } => [&[2][..], &batches.to_le_bytes()].concat(),
            Self::AckBegin => b"ack_begin".into(),
            Self::Header { index, length } => {
                [&[3][..], &index.to_le_bytes(), &length.to_le_bytes()].concat()
            }
            Self::AckHeader => b"ack_header".into(),
            Self::AckData => b"ack_data".into(),
            Self::End => vec![5],
            Self::Done => b"done".into(),
            Self::UnknownType => b"error: unknown message type".into(),
        }
    }

    pub fn frame(self) -> Vec<u8> {
        let payload = self.payload();
        [&(payload.len() as u32).to_le_bytes(), &payload[..]].concat()
    }

    pub fn parse(payload: &[u8]) -> Option<Self> {
        Some(match payload {
            [1] => Self::Request,
            [2, count @ ..] => Self::Begin { batches: u32::from_le_bytes(count.try_into().ok()?) },
            b"ack_begin" => Self::AckBegin,
            [3, numbers @ ..] => {
                let (index, length) = numbers.split_first_chunk()?;
                let length = u32::from_le_bytes(length.try_into().ok()?);
                Self::Header { index: u32::from_le_bytes(*index), length }
            }
            b"ack_header" => Self::AckHeader,
            b"ack_data" => Self::AckData,
            [5] => Self::End,
            b"done" => Self::Done,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Request => "the request",
            Self::Begin { .. } => "the batch count",
            Self::AckBegin => "ack_begin",
            Self::Header { .. } => "the next batch's header",
            Self::AckHeader => "ack_header",
            Self::AckData => "ack_data",
            Self::End => "the end of the snapshot",
            Self::Done => "done",
            Self::UnknownType => "an error reply",
        }
    }
}

/// A stream of frames. It never reads past the frame that it was asked for. Dropping it without
/// [`close`](Self::close) resets the stream.
pub(crate) struct Framed {
    stream: Stream,
    frame_timeout: Duration,
}

impl Framed {
    pub fn new(stream: Stream, frame_timeout: Duration) -> Self {
        Self { stream, frame_timeout }
    }

    /// Gives `work` one frame's time in all, so that trickling bytes gains a peer nothing.
    pub async fn in_time<T>(
        &mut self,
        what: &'static str,
        work: impl AsyncFnOnce(&mut Self) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        timeout(self.frame_timeout, work(self)).await.unwrap_or(Err(Failure::Slow(what)))
    }

    pub async fn send(&mut self, control: Control) -> Result<(), Failure> {
        let what = control.name();
        self.in_time(what, async |wire| wire.write(what, &control.frame()).await).await
    }

    /// Reads a control frame, of which `pick` takes what it wants, or refuses it.
    pub async fn receive<T>(
        &mut self,
        what: &'static str,
        pick: impl FnOnce(Control) -> Option<T>,
    ) -> Result<T, Failure> {
        let payload = self.in_time(what, async |wire| wire.read_control(what).await).await?;
        Control::parse(&payload).and_then(pick).ok_or(Failure::Unexpected(what, payload))
    }

    pub async fn expect(&mut self, control: Control) -> Result<(), Failure> {
        self.in_time(control.name(), async |wire| wire.expect_eventually(control).await).await
    }

    /// For an ACK that waits on the peer's importing: only the transfer's deadline applies.
    pub async fn expect_eventually(&mut self, control: Control) -> Result<(), Failure> {
        match self.read_control(control.name()).await? {
            payload if payload == control.payload() => Ok(()),
            payload => Err(Failure::Unexpected(control.name(), payload)),
        }
    }

    pub async fn read_length(&mut self, what: &'static str) -> Result<u32, Failure> {
        let mut length = [0; 4];
        self.read(what, &mut length).await?;
        Ok(u32::from_le_bytes(length))
    }

    async fn read_control(&mut self, what: &'static str) -> Result<Vec<u8>, Failure> {
        let length = self.read_length(what).await?;
        if length > MAX_CONTROL {
            return Err(Failure::Length(what, length));
        }
        let mut payload = vec![0; length as usize];
        self.read(what, &mut payload).await?;
        Ok(payload)
    }

    pub async fn read(&mut self, what: &'static str, bytes: &mut [u8]) -> Result<(), Failure> {
        self.stream.read_exact(bytes).await.map_err(broken(what))
    }

    pub async fn write(&mut self, what: &'static str, bytes: &[u8]) -> Result<(), Failure> {
        self.stream.write_all(bytes).await.map_err(broken(what))?;
        self.stream.flush().await.map_err(broken(what))
    }

    /// Half-closes, once: at a second FIN, Go's yamux ends the whole connection.
    pub async fn close(mut self) {
        let _ = timeout(LINGER, self.stream.close()).await;
    }

    /// As [`close`](Self::close), for the side that spoke last.
    pub async fn close_and_linger(mut self) {
        let farewell = async {
            self.stream.close().await?;
            self.stream.read(&mut [0]).await
        };
        let _ = timeout(LINGER, farewell).await;
    }
}

/// A reset reads as the end of the stream, so an early end is never taken for an empty snapshot.
fn broken(what: &'static str) -> impl Fn(io::Error) -> Failure {
    use io::ErrorKind::{BrokenPipe, UnexpectedEof, WriteZero};
    move |error| match error.kind() {
        UnexpectedEof | BrokenPipe | WriteZero => Failure::Reset(what),
        _ => Failure::Stream(what, error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_bifrosts_byte_for_byte() {
        for (control, golden) in [
            (Control::Request, "0100000001"),
            (Control::Begin { batches: 0 }, "050000000200000000"),
            (Control::Begin { batches: 258 }, "050000000202010000"),
            (Control::AckBegin, "0900000061636b5f626567696e"),
            (Control::Header { index: 1, length: 1297 }, "09000000030100000011050000"),
            (Control::AckHeader, "0a00000061636b5f686561646572"),
            (Control::AckData, "0800000061636b5f64617461"),
            (Control::End, "0100000005"),
            (Control::Done, "04000000646f6e65"),
        ] {
            let frame = control.frame();
            assert_eq!(hex::encode(&frame), golden);
            assert_eq!(Control::parse(&frame[4..]), Some(control));
            assert_eq!(Control::parse(&[&frame[4..], &[0]].concat()), None);
            assert_eq!(Control::parse(&frame[4..frame.len() - 1]), None);
        }
    }
}
