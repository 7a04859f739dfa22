//! Finds lost nodes and codes: in other copies first, and then at peers.

use std::sync::Arc;

use reknit_driver::{Error, Session};
use reknit_kv::CancellationToken;
use reknit_mend::{RecoverySource, find_value};
use reknit_trie::{B256, Item};

use crate::peers::Peers;

/// What is taken from copies at once. The caller meets the other holes again in its next round.
const MAX_COPIED_BYTES: usize = 64 << 20;

/// All that a repair can ask for a value by its hash.
pub struct Suppliers {
    /// In the order in which they are tried.
    pub copies: Vec<Arc<dyn RecoverySource>>,
    /// Asked for what no copy has.
    pub peers: Peers,
}

impl Suppliers {
    /// Those of `wanted` that any supplier has, each with a value that has its hash. Their places
    /// are under `root`.
    pub async fn gather(
        &mut self,
        session: &Session,
        root: B256,
        wanted: Vec<Item>,
    ) -> Result<Vec<(Item, Vec<u8>)>, Error> {
        let copies = self.copies.clone();
        let search = move |_: &CancellationToken| search_copies(&copies, wanted);
        let Searched { mut found, lacking } = session.blocking("search copies", search).await?;
        let fetched = self.peers.fetch(&session.scope, root, &lacking, &[]).await?;
        for item in lacking {
            if let Some(value) = fetched.get(&item.hash) {
                found.push((item, value.clone()));
            }
        }
        Ok(found)
    }
}

#[derive(Default)]
struct Searched {
    found: Vec<(Item, Vec<u8>)>,
    lacking: Vec<Item>,
}

fn search_copies(copies: &[Arc<dyn RecoverySource>], wanted: Vec<Item>) -> Result<Searched, Error> {
    let mut searched = Searched::default();
    let mut bytes = 0;
    for item in wanted {
        match find_value(copies, &item)? {
            Some(value) => {
                bytes += value.len();
                searched.found.push((item, value));
            }
            None => searched.lacking.push(item),
        }
        if bytes >= MAX_COPIED_BYTES {
            break;
        }
    }
    Ok(searched)
}
