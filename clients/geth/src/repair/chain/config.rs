//! Mends the chain's configuration. No hash names it, so what counts is how recent its source is.

use std::sync::Arc;

use reknit_chain::{Blocks, Chain, ChainConfig, Header, Hints, keys};
use reknit_driver::{Discard, Error};
use reknit_kv::Snapshot;

use crate::chain::faults::ConfigFlaw;
use crate::error::Mismatch;
use crate::repair::copies::GenesisConfig;
use crate::repair::draft::Draft;
use crate::repair::step::Step;

/// A configuration that a source has.
struct Offered {
    stored: Vec<u8>,
    /// The head of the node that has it. None for a genesis file.
    head: Option<u64>,
}

pub fn mend_config(draft: &mut Draft) -> Result<(), Error> {
    let files = draft.files();
    let Some(chain) = &draft.inspection.chain else { return Ok(()) };
    let mut blocks = Blocks::anywhere(&files, &chain.tables);
    let Some(genesis) = blocks.canonical_header(0)? else { return Ok(()) };
    let offered = offered_configs(draft, genesis)?;
    let Some(flaw) = draft.inspection.config_flaw else { return Ok(()) };

    let key = keys::config(genesis.hash);
    let own = Offered { stored: files.get(&key)?.unwrap_or_default(), head: Some(0) };
    let own_config =
        if flaw == ConfigFlaw::Doubted { ChainConfig::decode(&own.stored) } else { None };
    let head = blocks.header(chain.head)?.unwrap_or(genesis);
    let (mut certain, mut possible) = (None, None);
    for offer in offered.iter().chain([&own]) {
        let Some(config) = ChainConfig::decode(&offer.stored) else { continue };
        let is_older = own_config.as_ref().is_some_and(|own| !config.includes(own));
        if is_older || config.is_outdated_by(&genesis, &head) {
            continue;
        }
        possible = possible.or(Some(offer));
        // An older node that has only what is left here says nothing about what was lost.
        let is_news = offer.head.is_none() || own_config.as_ref() != Some(&config);
        let is_recent = offer.head >= Some(head.number.max(1)) || config.reaches_beyond(&head);
        if is_recent || is_news && !config.may_be_built_in() {
            certain = certain.or(Some(offer));
        }
    }
    let mut chosen = certain;
    if certain.is_none() && possible.is_some() && draft.may_give_up(Discard::Config) {
        chosen = possible;
    }
    if let Some(offer) = chosen {
        draft.put(&key, &offer.stored)?;
        Arc::make_mut(&mut draft.state.files).surroundings_mut().is_config_doubted = false;
        draft.steps.push(Step::WriteConfig);
    }
    Ok(())
}

/// Those of the genesis files, and then of the copies of this chain.
fn offered_configs(draft: &Draft, genesis: Header) -> Result<Vec<Offered>, Error> {
    let mut offered = Vec::new();
    for GenesisConfig { path, root, config } in &draft.copies.genesis_files {
        if *root != genesis.root {
            return Err(Mismatch::Genesis(path.clone()).into());
        }
        offered.push(Offered { stored: config.clone(), head: None });
    }
    for copy in &draft.copies.nodes {
        if let Some(files) = &copy.files
            && let Some(stored) = files.get(&keys::config(genesis.hash))?
        {
            let chain = Chain::inspect(files, &copy.ancient, Hints::default())?;
            offered.push(Offered { stored, head: Some(chain.map_or(0, |own| own.head.number)) });
        }
    }
    Ok(offered)
}
