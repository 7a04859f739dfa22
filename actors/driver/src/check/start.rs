//! Decides whether a check starts afresh, resumes, or has its findings already.

use std::time::SystemTime;

use tracing::info;

use super::checkpoint::Checkpoint;
use super::recent::Recent;
use super::stage::Findings;
use crate::error::Error;
use crate::session::{Locks, Session};

pub struct Start<F> {
    pub checkpoint: Checkpoint<F>,
    pub is_resumed: bool,
    /// When the check ended that left `checkpoint`, if it did.
    pub ended_earlier: Option<SystemTime>,
}

impl<F: Findings> Start<F> {
    /// Empties the workspace of all that does not belong to the checkpoint. Blocks.
    pub fn find(session: &Session, subject: u64, change_stamp: u64) -> Result<Self, Error> {
        let workspace = &session.workspace;
        // A quick check is soon done again, and a live one has another moment.
        if !session.setup.rescan && !session.setup.quick && session.locks != Locks::Live {
            let stored: Option<Checkpoint<F>> = workspace.load_checkpoint();
            if let Some(checkpoint) = stored.filter(|stored| stored.subject == subject) {
                return Ok(Self { checkpoint, is_resumed: true, ended_earlier: None });
            }
            if session.locks == Locks::Held
                && let Some(recent) = workspace.load_findings::<Recent<F>>()
                && let Some(age) = recent.age_if_valid(subject, change_stamp)
            {
                info!(
                    "no file has changed since the check that ended {} s ago, so its findings \
                     stand. --rescan checks again",
                    age.as_secs()
                );
                workspace.restart_with_findings()?;
                let Recent { checkpoint, ended, .. } = recent;
                return Ok(Self { checkpoint, is_resumed: true, ended_earlier: Some(ended) });
            }
        }
        workspace.restart()?;
        let checkpoint = Checkpoint { subject, ..Checkpoint::default() };
        Ok(Self { checkpoint, is_resumed: false, ended_earlier: None })
    }
}
