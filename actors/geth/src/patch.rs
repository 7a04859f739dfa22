//! The file that `geth db import` reads: a header, then an operation, a key and a value an entry.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use alloy_rlp::{Encodable, RlpEncodable};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tempfile::NamedTempFile;

use crate::Error;
use crate::store::PatchStore;

const PUT: u8 = 0;
/// geth only logs it.
const KIND: &str = "reknit repair";

#[derive(RlpEncodable)]
struct Header {
    magic: &'static str,
    version: u8,
    kind: &'static str,
    unix_time: u64,
}

/// Fails now, not after a walk of hours, if `path` cannot be written or is some other file.
pub(crate) fn check_destination(path: &Path) -> Result<(), Error> {
    let check = || {
        draft(path)?;
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        let is_empty = file.metadata()?.len() == 0 && file.metadata()?.is_file();
        let file: Box<dyn Read> =
            if is_gzip(path) { Box::new(GzDecoder::new(file)) } else { Box::new(file) };
        let mut start = Vec::new();
        let is_patch = file.take(64).read_to_end(&mut start).is_ok()
            && String::from_utf8_lossy(&start).contains(KIND);
        if is_empty || is_patch {
            return Ok(());
        }
        Err(io::Error::other("it exists and is not a patch of reknit's, so choose another name"))
    };
    Ok(check().map_err(reknit_store::Error::io(path))?)
}

/// Replaces `path` with the patch in `store`. geth imports a cut-off file without complaint, so
/// the file appears whole or not at all.
pub(crate) fn write(path: &Path, store: &PatchStore) -> Result<(), Error> {
    let failed = |cause| Error::from(reknit_store::Error::io(path)(cause));
    let file = draft(path).map_err(failed)?;
    let mut out = BufWriter::new(file.as_file());
    if is_gzip(path) {
        let mut packed = GzEncoder::new(&mut out, Compression::fast());
        encode(store, |bytes| packed.write_all(bytes).map_err(failed))?;
        packed.finish().map_err(failed)?;
    } else {
        encode(store, |bytes| out.write_all(bytes).map_err(failed))?;
    }
    out.into_inner().map_err(io::Error::from).and_then(File::sync_all).map_err(failed)?;
    file.persist(path).map(drop).map_err(|error| failed(error.error))
}

fn encode(
    store: &PatchStore,
    mut emit: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let unix_time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    emit(&alloy_rlp::encode(Header { magic: "gethdbdump", version: 0, kind: KIND, unix_time }))?;
    store.for_each_entry(|(key, value)| {
        let mut entry = alloy_rlp::encode(PUT);
        [key, value].iter().for_each(|bytes| bytes[..].encode(&mut entry));
        emit(&entry)
    })
}

/// geth goes by the name alone.
fn is_gzip(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".gz")
}

/// Readable by all, since geth often runs as another user and the state is public.
fn draft(path: &Path) -> io::Result<NamedTempFile> {
    let path = std::path::absolute(path)?;
    tempfile::Builder::new()
        .prefix(".reknit-")
        .permissions(Permissions::from_mode(0o644))
        .tempfile_in(path.parent().unwrap_or(&path))
}
