//! The JSON files that people pass around.

use std::io;
use std::path::Path;

use reknit_store::file;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zeroize::Zeroizing;

use crate::error::Error;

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

/// As [`pretty`], in a buffer that is wiped. It is measured first, since growing would leave a copy.
pub(crate) fn pretty_secret(value: &impl Serialize) -> Zeroizing<Vec<u8>> {
    let mut length = Length(1);
    serde_json::to_writer_pretty(&mut length, value).expect("every map has string keys");
    let mut text = Zeroizing::new(Vec::with_capacity(length.0));
    serde_json::to_writer_pretty(&mut *text, value).expect("every map has string keys");
    text.push(b'\n');
    text
}

struct Length(usize);

impl io::Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// serde quotes unknown names as they are, at any length and with any control characters.
pub(crate) fn printable(error: &serde_json::Error) -> String {
    reknit_supervise::text::printable(error.to_string().chars().take(400))
}
