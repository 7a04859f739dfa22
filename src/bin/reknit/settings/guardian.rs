//! The `[guardian]` section.

use std::path::{Path, PathBuf};
use std::time::Duration;

use reknit::guardian::{PrivvalAddr, PublicKey};
use reknit::net::PeerAddr;
use reknit::supervise::duration;
use serde::{Deserialize, Deserializer, Serialize};

use super::values::resolve;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub key: Option<PathBuf>,
    pub roster: Option<PathBuf>,
    pub peers: Vec<PeerAddr>,
    #[serde(serialize_with = "humantime_serde::serialize", deserialize_with = "some_duration")]
    pub floor: Option<Duration>,
    pub program: Vec<String>,
    pub requesters: Vec<PublicKey>,
    pub privval: Vec<PrivvalAddr>,
}

fn some_duration<'a, D: Deserializer<'a>>(from: D) -> Result<Option<Duration>, D::Error> {
    duration::deserialize(from).map(Some)
}

impl Settings {
    /// Makes paths relative to the config file's `folder`. A bare program name is looked up in PATH.
    pub fn resolve_paths(&mut self, folder: &Path) -> anyhow::Result<()> {
        for path in [&mut self.key, &mut self.roster].into_iter().flatten() {
            *path = resolve(path, folder)?;
        }
        for address in &mut self.privval {
            if let PrivvalAddr::Unix(path) = address {
                *path = resolve(path, folder)?;
            }
        }
        if let Some(program) = self.program.first_mut().filter(|name| name.contains('/')) {
            *program = resolve(Path::new(program), folder)?.to_string_lossy().into();
        }
        Ok(())
    }

    pub fn key_path(&self, datadir: &Path) -> PathBuf {
        self.key.clone().unwrap_or_else(|| datadir.join("guardian.key"))
    }
}
