//! Writes actor messages as Chrome trace JSON: a track for each actor, an arrow for each message.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use reknit::supervise::{Delivery, Observer};
use serde_json::{Value, json};

pub struct TraceFile(Mutex<Option<Writer>>);

struct Writer {
    file: BufWriter<File>,
    began: Instant,
    /// Small thread ids for the tracks seen so far.
    tracks: HashMap<u64, usize>,
    /// The first failure, kept for the end: a full disk must not stop the node.
    written: io::Result<()>,
}

impl TraceFile {
    pub fn create(path: &Path) -> Result<Self> {
        let failed = || format!("cannot write the trace file {path:?}");
        let mut file = BufWriter::with_capacity(1 << 16, File::create(path).with_context(failed)?);
        // Viewers accept this array without its end, so the trace of a killed node opens too.
        let process =
            json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "reknit"}});
        write!(file, "[{process}").with_context(failed)?;
        Ok(Self(Mutex::new(Some(Writer {
            file,
            began: Instant::now(),
            tracks: HashMap::new(),
            written: Ok(()),
        }))))
    }

    pub fn finish(&self) -> Result<()> {
        let writer = self.0.lock().take();
        let Some(Writer { mut file, written, .. }) = writer else { return Ok(()) };
        written
            .and_then(|()| file.write_all(b"]\n"))
            .and_then(|()| file.flush())
            .context("cannot write the trace file")
    }
}

impl Observer for TraceFile {
    fn before(&self, delivery: &Delivery) {
        self.with_writer(|writer| writer.name_track(delivery));
    }

    fn after(&self, delivery: &Delivery, handler_time: Duration) {
        self.with_writer(|writer| writer.message(delivery, handler_time));
    }
}

impl TraceFile {
    fn with_writer(&self, write: impl FnOnce(&mut Writer)) {
        self.0.lock().as_mut().map(write);
    }
}

impl Writer {
    fn name_track(&mut self, delivery: &Delivery) {
        if !self.tracks.contains_key(&delivery.track) {
            let tid = self.tracks.len() + 1;
            self.tracks.insert(delivery.track, tid);
            self.event(json!({"ph": "M", "tid": tid, "name": "thread_name", "args": {"name": delivery.actor}}));
        }
    }

    fn message(&mut self, delivery: &Delivery, handler_time: Duration) {
        let micros = |time: Duration| time.as_nanos() as f64 / 1000.0;
        let [sent, started] = [delivery.sent, delivery.started].map(|at| micros(at - self.began));
        let tid = self.tracks[&delivery.track];
        let name = delivery.message;
        let id = delivery.id;
        let args = json!({"id": id, "cause": delivery.cause, "flow": delivery.flow, "mailbox_us": started - sent});
        self.event(json!({"ph": "X", "tid": tid, "ts": started, "dur": micros(handler_time), "name": name, "args": args}));
        if let Some(&sender) = self.tracks.get(&delivery.sender_track) {
            // An arrow must start in a slice, and a future sends after its handler has returned.
            self.event(json!({"ph": "X", "tid": sender, "ts": sent, "dur": 0.001, "name": "send"}));
            self.event(json!({"ph": "s", "tid": sender, "ts": sent, "cat": "message", "name": name, "id": id}));
            self.event(json!({"ph": "f", "bp": "e", "tid": tid, "ts": started, "cat": "message", "name": name, "id": id}));
        }
    }

    fn event(&mut self, mut event: Value) {
        event["pid"] = 1.into();
        if self.written.is_ok() {
            // One write for each event, so that the file never ends inside one.
            self.written = self.file.write_all(format!(",\n{event}").as_bytes());
        }
    }
}
