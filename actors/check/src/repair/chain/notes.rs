//! Mends geth's own notes, and moves damaged side files away.

use std::sync::Arc;

use reknit_chain::{BlockId, Blocks, ChainConfig, Header, Part, keys};
use reknit_sweep::Store;

use crate::chain::ConfigFlaw;
use crate::error::Error;
use crate::files::Files;
use crate::repair::discard::Discard;
use crate::repair::draft::Draft;
use crate::repair::step::Step;
use crate::surroundings::SideFileKind;

/// What geth writes once a snap sync has ended.
const SYNC_FINISHED: u8 = 2;

pub async fn mend_notes(draft: &mut Draft) -> Result<(), Error> {
    let steps = draft.steps.len();
    restore_genesis(draft)?;
    if draft.steps.len() > steps {
        draft.refresh().await?;
    }
    mend_config(draft)?;
    for file in &draft.files().surroundings().side_files {
        if file.kind != SideFileKind::Secret {
            draft.annexes.removed.push(file.path.clone());
            draft.steps.push(Step::MoveAside { file: file.kind });
        }
    }
    draft.refresh().await
}

/// A client that prunes headers has the genesis in its key-value store alone.
fn restore_genesis(draft: &mut Draft) -> Result<(), Error> {
    let files = draft.files();
    let Some(chain) =
        draft.survey.chain.as_ref().filter(|chain| chain.first > 0 && chain.genesis.is_none())
    else {
        return Ok(());
    };
    let ours = Blocks::in_place(&files, chain, 0).canonical(chain.first)?;
    for copy in &draft.copies.nodes {
        let Some(store) = &copy.files else { continue };
        let mut theirs = Blocks::anywhere(store, &copy.ancient.chain);
        let Some(hash) = theirs.genesis()? else { continue };
        if theirs.canonical(chain.first)? != ours && files.get(&keys::config(hash))?.is_none() {
            continue;
        }
        for part in
            [Part::Hash, Part::Header, Part::Body, Part::Receipts, Part::Number, Part::Difficulty]
        {
            let block = BlockId { number: 0, hash };
            if let Some(value) = theirs.get(part, block)? {
                draft.put(&keys::of(part, block), value)?;
            }
        }
        draft.steps.push(Step::WriteBlocks { part: Part::Header, count: 1 });
        break;
    }
    Ok(())
}

fn mend_config(draft: &mut Draft) -> Result<(), Error> {
    let files = draft.files();
    let Some(chain) = &draft.survey.chain else { return Ok(()) };
    let mut blocks = Blocks::anywhere(&files, &chain.tables);
    let Some(genesis) = blocks.canonical_header(0)? else { return Ok(()) };
    let offered = offered_configs(draft, genesis)?;
    let Some(flaw) = draft.survey.config_flaw else { return Ok(()) };

    let key = keys::config(genesis.hash);
    let own = files.get(&key)?.unwrap_or_default();
    let head = blocks.header(chain.head)?;
    let is_right = |stored: &&Vec<u8>| {
        ChainConfig::decode(stored).is_some_and(|config| {
            let is_newer = ChainConfig::decode(&own).is_none_or(|own| config.includes(&own));
            head.is_none_or(|head| !config.is_outdated_by(&genesis, &head))
                && (is_newer || flaw != ConfigFlaw::Doubted)
        })
    };
    let config = match offered.iter().find(is_right) {
        Some(config) => config,
        None if flaw == ConfigFlaw::Doubted && draft.may_give_up(Discard::Config) => &own,
        None => return Ok(()),
    };
    draft.put(&key, config)?;
    Arc::make_mut(&mut draft.mending.files).surroundings_mut().is_config_doubted = false;
    draft.steps.push(Step::WriteConfig);
    Ok(())
}

/// Those of the genesis files, and then of the copies of this chain.
fn offered_configs(draft: &Draft, genesis: Header) -> Result<Vec<Vec<u8>>, Error> {
    let mut configs = Vec::new();
    for (path, root, config) in &draft.copies.genesis_files {
        if *root != genesis.root {
            return Err(Error::OtherGenesis(path.clone()));
        }
        configs.push(config.clone());
    }
    for copy in draft.copies.nodes.iter().filter_map(|copy| copy.files.as_ref()) {
        configs.extend(copy.get(&keys::config(genesis.hash))?);
    }
    Ok(configs)
}

/// Once the state on disk is settled. `is_state_whole` is what lets the flag of a snap sync go.
pub async fn mend_disk_state_id(draft: &mut Draft, is_state_whole: bool) -> Result<(), Error> {
    let steps = draft.steps.len();
    if let Some(path) = draft.survey.path.as_ref().filter(|path| path.stored_id != path.disk_id) {
        draft.put(keys::DISK_STATE_ID, &path.disk_id.to_be_bytes())?;
        draft.steps.push(Step::SetDiskStateId { id: path.disk_id });
    }
    if draft.survey.has_sync_flag && is_state_whole {
        draft.put(keys::SNAP_SYNC_STATUS, &[SYNC_FINISHED])?;
        draft.steps.push(Step::ClearSyncFlag);
    }
    if draft.steps.len() > steps {
        draft.refresh().await?;
    }
    Ok(())
}
