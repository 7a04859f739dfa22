//! Finds the reasons why a database cannot be checked at all, though nothing in it is damaged.

use reknit_chain::{BlockId, Blocks, ChainConfig, Header, Part, Pointer};
use reknit_driver::Error;
use reknit_trie::B256;

use super::flat_journal;
use super::records::Records;
use crate::error::NoState;
use crate::files::Files;
use crate::locate;

/// geth's `BlockChainVersion`.
const NEWEST_LAYOUT: u64 = 9;

/// Why neither the state nor the chain of a database can be checked, if that is so.
pub fn find_obstacle(files: &dyn Files) -> Result<Option<NoState>, Error> {
    let records = Records(files);
    Ok(if records.layout_version()? > NEWEST_LAYOUT {
        Some(NoState::NewerLayout)
    } else if locate::is_split(files.folder()) {
        Some(NoState::SplitDatabase)
    } else if records.has_other_trie()? {
        Some(NoState::OtherTrie)
    } else if has_other_header_rule(files)? {
        Some(NoState::OtherHeaderRule)
    } else {
        None
    })
}

/// The configuration may name the consensus. If not, it shows in headers that are well-formed and
/// name each other, and of which none has the hash that it is stored under.
fn has_other_header_rule(files: &dyn Files) -> Result<bool, Error> {
    const SAMPLE: usize = 3;
    if ChainConfig::first_in(files)?.is_some_and(|config| config.has_other_header_rule()) {
        return Ok(true);
    }
    let blocks = &mut Blocks::anywhere(files, &files.ancient().chain);
    let Some(hash) = Pointer::LastHeader.read(files)? else { return Ok(false) };
    let mut block = BlockId { number: blocks.number(hash)?.unwrap_or(0), hash };
    for _ in 0..SAMPLE {
        let header = blocks.get(Part::Header, block)?.and_then(Header::decode);
        match header.filter(|own| own.hash != block.hash && own.number == block.number) {
            Some(own)
                if own.number > 0 && blocks.canonical(own.number - 1)? == Some(own.parent) =>
            {
                block = BlockId { number: own.number - 1, hash: own.parent };
            }
            _ => return Ok(false),
        }
    }
    Ok(true)
}

/// Whether geth will go on with an interrupted pruning. It does if the file is named for a state
/// among the flat state's newest.
pub fn is_pruning(files: &dyn Files) -> Result<bool, Error> {
    let name =
        files.surroundings().state_bloom.as_ref().and_then(|path| path.file_name()?.to_str());
    let target = name.and_then(|name| name.split('.').nth(1)?.parse::<B256>().ok());
    let records = Records(files);
    let Some((target, flat_root)) = target.zip(records.flat_root()?) else { return Ok(false) };
    let journal = records.flat_journal()?.unwrap_or_default();
    Ok(flat_journal::changes(&journal, flat_root, target).is_some() && target != flat_root)
}
