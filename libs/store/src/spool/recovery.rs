//! Takes over the spool that a crash has left.
//!
//! The bins and the records are filled again from the log, and the flush cycle goes on where it
//! was. Nothing is flushed here, so a node that is killed often still spends its time on new work.

use std::time::Instant;

use super::cycle::FlushCycle;
use super::frame;
use super::log::{self, LogReader};
use super::pace::{Limits, Pace};
use super::progress::Progress;
use super::waiting::{Waiting, bin_of};
use crate::database::{Change, Database};
use crate::error::Error;

pub struct Recovered {
    pub waiting: Waiting,
    pub cycle: FlushCycle,
}

/// None if `db` was not spooling. A log that it does not name is removed.
pub fn recover(db: &Database, column: u8, limits: &Limits) -> Result<Option<Recovered>, Error> {
    let folder = db.spool_folder();
    let io_error = Error::io(&folder);
    let Some(saved) = db.spool_progress()?.and_then(|bytes| Progress::decode(&bytes)) else {
        log::remove(&folder).map_err(&io_error)?;
        return Ok(None);
    };
    let mut pace = Pace::new(limits, db.index_bits(column), Instant::now());
    pace.resume_at(saved.next_bin);
    let mut waiting = Waiting::new(db.folder()).map_err(&io_error)?;
    let mut reader = LogReader::new(&folder, saved.stored).map_err(&io_error)?;
    let mut bytes: Vec<u8> = Vec::new();
    let unspooled_end = saved.unspooled_end();
    let mut is_past_seal = false;
    while let Some(end) = reader.read(&mut bytes).map_err(&io_error)? {
        // The bins must not take the room that parity-db needs.
        db.admit([bytes.len()])?;
        if end > saved.sealed.offset && !is_past_seal {
            waiting.records.seal();
            is_past_seal = true;
        }
        let mut records: Vec<Change> = Vec::new();
        let mut unspooled: Vec<Change> = Vec::new();
        for change in frame::changes(&bytes) {
            if change.column == column {
                let value = change.value.unwrap_or_default();
                let position = db.position(change.key);
                let bin = bin_of(position);
                if end > saved.emptied[bin] {
                    waiting.bins[bin].put(position, change.key, value).map_err(&io_error)?;
                }
                if is_past_seal {
                    pace.add_value(value.len());
                }
            } else if !db.is_hashed(change.column) {
                records.push(change.to_change());
            } else if end > unspooled_end {
                unspooled.push(change.to_change());
            }
        }
        waiting.records.apply(records);
        if !unspooled.is_empty() {
            db.commit(unspooled)?;
        }
    }
    if !is_past_seal {
        waiting.records.seal();
    }

    let mut log = reader.into_log().map_err(&io_error)?;
    let progress = saved.cut_at(log.end());
    if progress.sealed == log.end() {
        log.start_segment().map_err(&io_error)?;
    }
    if progress != saved {
        // The old progress would pass over new commits, so it must be off the disk before any.
        db.commit_with_spool_progress(Vec::new(), Some(progress.encode()))?;
        db.reopen()?;
    }
    log.remove_before(progress.stored).map_err(&io_error)?;
    pace.set_record_bytes(waiting.records.unsealed_bytes());
    pace.set_log_bytes(log.end().offset - progress.sealed.offset);
    Ok(Some(Recovered { waiting, cycle: FlushCycle { log, progress, pace } }))
}
