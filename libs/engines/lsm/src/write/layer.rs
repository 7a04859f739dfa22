//! New values over a database, as tables of level 0 in a folder of their own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::buffer::WriteBuffer;
use super::table::TableWriter;
use crate::database::Database;
use crate::error::Error;
use crate::key::{Trailer, kind};
use crate::table::meta::TableMeta;
use crate::view::Run;

/// From this size on, a table ends where the first byte of its keys changes. Each kind of key is
/// written in order, so such tables seldom overlap, and the engine has little to compact.
const MIN_TABLE_BYTES: u64 = 1 << 20;

/// Writes that are newer than all of a database.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub(super) tables: Vec<Arc<TableMeta>>,
}

impl Layer {
    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.tables.iter().map(|table| table.size).sum()
    }
}

impl Database {
    /// This database with `layer` over it.
    pub fn with(&self, layer: &Layer) -> Self {
        let mut layered = self.clone();
        layered.view.runs.splice(..0, Run::pack(layer.tables.clone()));
        layered
    }
}

/// Takes writes in any order, in bounded memory.
pub struct LayerWriter {
    database: Database,
    folder: PathBuf,
    sequence: u64,
    buffer: WriteBuffer,
    layer: Layer,
}

impl LayerWriter {
    /// The memory in which writes are sorted.
    pub const BUFFER_BYTES: usize = 24 << 20;

    /// A database takes one layer, since each numbers its writes from the same start.
    pub fn new(database: &Database, folder: &Path) -> Self {
        Self {
            database: database.clone(),
            folder: folder.to_owned(),
            // A rewrite may need the number in between.
            sequence: database.view.last_sequence + 2,
            buffer: WriteBuffer::default(),
            layer: Layer::default(),
        }
    }

    /// An empty value deletes the key. Of two writes to a key, the later one counts.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.set(key, if value.is_empty() { None } else { Some(value) })
    }

    /// As [`Self::put`], for a client that stores empty values. None deletes the key.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) -> Result<(), Error> {
        self.buffer.set(key, value);
        if self.buffer.size() >= Self::BUFFER_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    /// Forgets all that was put since [`Self::flush`] gave `layer`.
    pub fn roll_back(&mut self, layer: Layer) {
        self.buffer = WriteBuffer::default();
        self.layer = layer;
    }

    /// Gives all that has been put so far.
    pub fn flush(&mut self) -> Result<&Layer, Error> {
        let buffer = std::mem::take(&mut self.buffer);
        self.write_tables(buffer)?;
        Ok(&self.layer)
    }

    /// Writes `buffer` out, as newer than all that has been put so far.
    pub fn write(&mut self, buffer: WriteBuffer) -> Result<&Layer, Error> {
        self.flush()?;
        self.write_tables(buffer)?;
        Ok(&self.layer)
    }

    fn write_tables(&mut self, mut buffer: WriteBuffer) -> Result<(), Error> {
        let mut entries = buffer.sorted().peekable();
        while entries.peek().is_some() {
            let mut table = TableWriter::create(&self.database, &self.folder, 0)?;
            while let Some((key, value)) = entries.next() {
                let kind = if value.is_none() { kind::DELETE } else { kind::SET };
                table.add(key, Trailer::new(self.sequence, kind), value.unwrap_or_default())?;
                let ends_table = |(next, _): &(&[u8], _)| {
                    next.first() != key.first()
                        && (table.size() >= MIN_TABLE_BYTES || !table.accepts(next))
                };
                if entries.peek().is_some_and(ends_table) {
                    break;
                }
            }
            self.layer.tables.extend(table.finish(&[])?.map(Arc::new));
            self.sequence += 1;
        }
        Ok(())
    }
}
