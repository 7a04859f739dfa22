//! The parts that a node starts without, because their files are damaged.

use std::collections::BTreeMap;

use crate::node::Error;

pub struct Skipped {
    is_allowed: bool,
    causes: BTreeMap<String, String>,
}

impl Skipped {
    pub fn new(is_allowed: bool) -> Self {
        Self { is_allowed, causes: BTreeMap::new() }
    }

    /// What `part` started as, or none if it is left out.
    pub fn sift<T>(
        &mut self,
        part: &str,
        started: Result<T, impl Into<Error>>,
    ) -> Result<Option<T>, Error> {
        match started.map_err(Into::into) {
            Err(error) if self.is_allowed && is_damage(&error) => {
                tracing::error!("the {part} part is not running: {error}");
                self.causes.insert(part.into(), error.to_string());
                Ok(None)
            }
            started => started.map(Some),
        }
    }

    pub fn into_causes(self) -> BTreeMap<String, String> {
        self.causes
    }
}

fn is_damage(error: &Error) -> bool {
    matches!(
        error,
        Error::Store(reknit_store::Error::Damaged { .. })
            | Error::Evidence(reknit_evidence::Error::Store(reknit_store::Error::Damaged { .. }))
            | Error::Guardian(reknit_guardian::Error::Damaged { .. })
            | Error::Guardian(reknit_guardian::Error::DamagedShares(_))
    )
}
