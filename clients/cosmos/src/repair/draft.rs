//! A repair's writes, staged as tables in reknit's own folder and shown over the node's files.

use prost::Message;
use reknit_driver::{Error, FaultCounts, Workspace};
use reknit_iavl::Write;
use reknit_kv::CancellationToken;
use reknit_lsm::{Layer, LayerWriter};
use tempfile::TempDir;

use crate::files::Files;
use crate::sources::Source;

pub struct Draft<'a> {
    /// The node's files, with all that has been flushed.
    pub files: Files,
    pub sources: &'a [Box<dyn Source>],
    pub cancel: &'a CancellationToken,
    pub written: FaultCounts,
    /// Each continues "The repair will".
    pub steps: Vec<String>,
    /// The version to which the app is set back.
    pub set_back_to: Option<u64>,
    /// Why a set-back that would have helped is not made.
    pub refusal: Option<String>,
    original: &'a Files,
    writers: Vec<LayerWriter>,
    folder: TempDir,
}

/// A finished draft.
pub struct Staged {
    pub files: Files,
    pub layers: Vec<Layer>,
    pub written: FaultCounts,
    pub steps: Vec<String>,
    pub set_back_to: Option<u64>,
    pub refusal: Option<String>,
    /// Holds the layers' tables.
    pub folder: TempDir,
}

impl<'a> Draft<'a> {
    pub fn new(
        original: &'a Files,
        sources: &'a [Box<dyn Source>],
        workspace: &Workspace,
        cancel: &'a CancellationToken,
    ) -> Result<Self, Error> {
        let folder = workspace.patch_folder()?;
        let mut writers = Vec::new();
        for (index, database) in original.databases.iter().enumerate() {
            let own = folder.path().join(index.to_string());
            std::fs::create_dir(&own).map_err(Error::io(&own))?;
            writers.push(LayerWriter::new(database, &own));
        }
        Ok(Self {
            files: original.clone(),
            sources,
            cancel,
            written: FaultCounts::default(),
            steps: Vec::new(),
            set_back_to: None,
            refusal: None,
            original,
            writers,
            folder,
        })
    }

    pub fn write(&mut self, database: usize, write: &Write) -> Result<(), reknit_lsm::Error> {
        self.writers[database].set(&write.key, write.value.as_deref())
    }

    pub fn put(&mut self, database: usize, key: &[u8], value: &[u8]) -> Result<(), Error> {
        Ok(self.writers[database].set(key, Some(value))?)
    }

    pub fn put_message(
        &mut self,
        database: usize,
        key: &[u8],
        message: &impl Message,
    ) -> Result<(), Error> {
        self.put(database, key, &message.encode_to_vec())
    }

    pub fn delete(&mut self, database: usize, key: &[u8]) -> Result<(), Error> {
        Ok(self.writers[database].set(key, None)?)
    }

    /// Makes all writes so far show in [`Self::files`].
    pub fn flush(&mut self) -> Result<(), Error> {
        for (index, writer) in self.writers.iter_mut().enumerate() {
            self.files.databases[index] = self.original.databases[index].with(writer.flush()?);
        }
        Ok(())
    }

    pub fn ensure_running(&self) -> Result<(), Error> {
        if self.cancel.is_cancelled() { Err(Error::INTERRUPTED) } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<Staged, Error> {
        self.flush()?;
        let layers = self
            .writers
            .iter_mut()
            .map(|writer| writer.flush().cloned())
            .collect::<Result<_, _>>()?;
        let Self { files, written, steps, set_back_to, refusal, folder, .. } = self;
        Ok(Staged { files, layers, written, steps, set_back_to, refusal, folder })
    }
}
