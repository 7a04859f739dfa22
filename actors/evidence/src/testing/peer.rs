//! Peers that follow a script. They share no code with the protocol that they test.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use reknit_net::{PeerId, Stream, Transport};
use reknit_supervise::Scope;
use tokio::time::{Instant, sleep};

use crate::wire::PROTOCOL;

/// What a serving peer does with one request.
#[derive(Debug, Clone)]
pub enum Script {
    /// Sends these batches properly.
    Serve(Vec<Vec<u8>>),
    /// Resets at once.
    Busy,
    /// Sends these batches of one more announced, and resets a second later.
    DieAfter(Vec<Vec<u8>>),
    /// Announces many batches, and sends an empty one every 30 s.
    Endless,
    /// Sends these bytes without waiting for any ACK, and then nothing.
    Raw(Vec<u8>),
    /// Sends these bytes, one every 10 s.
    Trickle(Vec<u8>),
}

/// Answers each request on `transport` with the next script, until `scope` is cancelled.
pub fn serve(scope: &Scope, transport: &dyn Transport, script: impl Fn() -> Script + 'static) {
    let script = Rc::new(script);
    scope.spawn(transport.accept(PROTOCOL).for_each_concurrent(None, move |(_, stream)| {
        let script = script();
        async move { drop(Frames(stream).play(script).await) }
    }));
}

/// Either end of a stream, frame by frame.
#[derive(Debug)]
pub struct Frames(pub Stream);

impl Frames {
    /// `payload` behind its length.
    pub fn frame(payload: &[u8]) -> Vec<u8> {
        [&(payload.len() as u32).to_le_bytes(), payload].concat()
    }

    /// The payload that announces a count of batches.
    pub fn begin(batches: usize) -> Vec<u8> {
        [&[2][..], &(batches as u32).to_le_bytes()].concat()
    }

    /// The payload that announces a batch.
    pub fn header(index: usize, length: usize) -> Vec<u8> {
        [&[3][..], &(index as u32).to_le_bytes(), &(length as u32).to_le_bytes()].concat()
    }

    /// Sends one frame.
    pub async fn send(&mut self, payload: &[u8]) -> io::Result<()> {
        self.0.write_all(&Self::frame(payload)).await?;
        self.0.flush().await
    }

    /// Reads one frame.
    pub async fn receive(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length).await?;
        let mut payload = vec![0; u32::from_le_bytes(length) as usize];
        self.0.read_exact(&mut payload).await?;
        Ok(payload)
    }

    /// Sends one frame, and gives the time from its last byte to its ACK.
    pub async fn exchange(&mut self, payload: &[u8], ack: &[u8]) -> io::Result<Duration> {
        self.send(payload).await?;
        let sent = Instant::now();
        match self.receive().await? {
            reply if reply == ack => Ok(sent.elapsed()),
            reply => Err(io::Error::other(format!("wrong ACK: {}", reply.escape_ascii()))),
        }
    }

    /// Sends one batch, and gives the time of its slower ACK.
    pub async fn send_batch(&mut self, index: usize, batch: &[u8]) -> io::Result<Duration> {
        let header = self.exchange(&Self::header(index, batch.len()), b"ack_header").await?;
        Ok(header.max(self.exchange(&[&[4], batch].concat(), b"ack_data").await?))
    }

    /// Asks `peer` for its snapshot, and stops at the batch count, holding a slot.
    pub async fn request(transport: &dyn Transport, peer: PeerId) -> io::Result<(Self, u32)> {
        let mut frames = Self(transport.open(peer, PROTOCOL).await?);
        frames.send(&[1]).await?;
        match frames.receive().await?[..] {
            [2, a, b, c, d] => Ok((frames, u32::from_le_bytes([a, b, c, d]))),
            _ => Err(io::Error::other("not a batch count")),
        }
    }

    /// Takes the batches that [`Self::request`] announced, waiting this long after each.
    pub async fn download(mut self, count: u32, pause: Duration) -> io::Result<Vec<Vec<u8>>> {
        let mut batches = Vec::new();
        if count > 0 {
            self.send(b"ack_begin").await?;
            for index in 0..count as usize {
                let header = self.receive().await?;
                self.send(b"ack_header").await?;
                let data = self.receive().await?;
                assert_eq!((header, data[0]), (Self::header(index, data.len() - 1), 4));
                self.send(b"ack_data").await?;
                batches.push(data[1..].to_vec());
                sleep(pause).await;
            }
            assert_eq!(self.receive().await?, [5]);
        }
        self.send(b"done").await?;
        self.0.close().await?;
        self.drain().await.map(|()| batches)
    }

    async fn play(mut self, script: Script) -> io::Result<()> {
        assert_eq!(self.receive().await?, [1]);
        match script {
            Script::Busy => return Ok(()),
            Script::Serve(batches) if batches.is_empty() => {
                self.exchange(&Self::begin(0), b"done").await?;
                self.0.close().await?;
            }
            Script::Serve(batches) => {
                self.send_batches(batches.len(), &batches).await?;
                self.exchange(&[5], b"done").await?;
                self.0.close().await?;
            }
            Script::DieAfter(batches) => {
                self.send_batches(batches.len() + 1, &batches).await?;
                sleep(Duration::from_secs(1)).await;
                return Ok(());
            }
            Script::Endless => {
                self.send_batches(1_000_000, &[]).await?;
                for index in 0..1_000_000 {
                    self.send_batch(index, &[]).await?;
                    sleep(Duration::from_secs(30)).await;
                }
            }
            Script::Raw(bytes) => self.0.write_all(&bytes).await?,
            Script::Trickle(bytes) => {
                for byte in bytes {
                    sleep(Duration::from_secs(10)).await;
                    self.0.write_all(&[byte]).await?;
                }
            }
        }
        self.drain().await
    }

    async fn send_batches(&mut self, announced: usize, batches: &[Vec<u8>]) -> io::Result<()> {
        self.exchange(&Self::begin(announced), b"ack_begin").await?;
        for (index, batch) in batches.iter().enumerate() {
            self.send_batch(index, batch).await?;
        }
        Ok(())
    }

    async fn drain(&mut self) -> io::Result<()> {
        self.0.read_to_end(&mut Vec::new()).await.map(drop)
    }
}
