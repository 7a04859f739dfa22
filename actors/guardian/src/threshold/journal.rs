//! A guardian's record of the requests that it has given a signature share for.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::folder::Folder;
use crate::keys::{PublicKey, hex_string};
use crate::limits::MAX_PAYLOAD;

pub(crate) const FILE: &str = "signed";
/// The request in hex, with room for the signers.
const LONGEST_LINE: u64 = 4 * MAX_PAYLOAD as u64;

/// One request that this guardian helped to sign. It is on disk before the share leaves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedRequest {
    /// When, by this guardian's clock.
    #[serde(with = "humantime_serde")]
    pub time: SystemTime,
    /// The bytes that were signed.
    #[serde(with = "hex_string")]
    pub request: Vec<u8>,
    /// Who was asked to sign with it, itself included.
    pub signers: Vec<PublicKey>,
    /// The roster's version.
    pub version: u64,
    /// The generation of the share.
    pub generation: u64,
}

pub(crate) fn append(folder: &Folder, entry: &SignedRequest) -> Result<(), Error> {
    let path = folder.path_of(FILE);
    let mut line = serde_json::to_vec(entry).expect("the time is after 1970");
    line.push(b'\n');
    Ok(append_line(&path, line).map_err(reknit_store::Error::io(&path))?)
}

fn append_line(path: &Path, mut line: Vec<u8>) -> io::Result<()> {
    let mut file = File::options().create(true).read(true).append(true).mode(0o600).open(path)?;
    match file.metadata()?.len().checked_sub(1) {
        None => File::open(path.parent().unwrap_or(path))?.sync_all()?,
        Some(last) => {
            let mut end = [0];
            file.read_exact_at(&mut end, last)?;
            // A line that a crash has torn must not take the next one with it.
            if end != *b"\n" {
                line.insert(0, b'\n');
            }
        }
    }
    file.write_all(&line)?;
    file.sync_data()
}

/// Gives each entry to `take`, oldest first, and returns how many lines could not be read.
pub(crate) fn read(folder: &Folder, mut take: impl FnMut(SignedRequest)) -> Result<u64, Error> {
    let path = folder.path_of(FILE);
    let mut read_all = || {
        let mut file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
            file => BufReader::new(file?),
        };
        let (mut line, mut unreadable) = (Vec::new(), 0);
        while (&mut file).take(LONGEST_LINE).read_until(b'\n', &mut line)? > 0 {
            match serde_json::from_slice(&line) {
                Ok(entry) => take(entry),
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(_) => unreadable += 1,
            }
            line.clear();
        }
        Ok(unreadable)
    };
    Ok(read_all().map_err(reknit_store::Error::io(&path))?)
}
