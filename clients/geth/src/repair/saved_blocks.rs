//! Saves the blocks that geth will erase, in a file that `geth import` takes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use reknit_chain::{BlockId, Blocks};
use reknit_driver::Error;

use crate::files::Files;

/// Writes those of `numbers` that are there, up to the first that is not, to a file in `folder`.
pub fn save(files: &dyn Files, numbers: Range<u64>, folder: &Path) -> Result<PathBuf, Error> {
    let path = folder.join(format!("blocks-{}-{}.rlp", numbers.start, numbers.end - 1));
    let unfinished = path.with_extension("unfinished");
    let mut file = BufWriter::new(File::create(&unfinished).map_err(Error::io(&unfinished))?);
    let mut blocks = Blocks::anywhere(files, &files.ancient().chain);
    for number in numbers {
        let Some(hash) = blocks.canonical(number)? else { break };
        let Some(block) = blocks.whole_block(BlockId { number, hash })? else { break };
        file.write_all(&block).map_err(Error::io(&unfinished))?;
    }
    file.flush().and_then(|()| file.get_ref().sync_all()).map_err(Error::io(&unfinished))?;
    fs::rename(&unfinished, &path)
        .and_then(|()| File::open(folder)?.sync_all())
        .map_err(Error::io(&path))?;
    Ok(path)
}
