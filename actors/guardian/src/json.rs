//! The JSON files that people pass around.

use std::path::Path;

use reknit_store::file;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

pub(crate) fn load<T: DeserializeOwned>(path: &Path, what: &str) -> Result<T, Error> {
    serde_json::from_str(&file::read_text(path)?)
        .map_err(|cause| Error::Invalid(format!("{path:?} is not {what}: {}", printable(&cause))))
}

pub(crate) fn save(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    Ok(file::replace(path, pretty(value).as_bytes())?)
}

pub(crate) fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every map has string keys") + "\n"
}

/// serde quotes unknown names as they are, at any length and with any control characters.
pub(crate) fn printable(error: &serde_json::Error) -> String {
    reknit_supervise::text::printable(error.to_string().chars().take(400))
}
