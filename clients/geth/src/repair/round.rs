//! One of a repair's states as a round sees it: geth's files under a journal, in geth's keys.

use std::sync::Arc;

use reknit_chain::{GethState, column_cursor, state_keys};
use reknit_driver::{Error, Session};
use reknit_ethereum::{Entry, MendableState, Mending, Round, RoundResult, StateKeys};
use reknit_kv::{Cursor, KeyRange, Overlay, Snapshot, StoreError};
use reknit_mend::RecoverySource;
use reknit_sweep::{Column, Scheme, StateReader};
use reknit_trie::{Account, B256, Item};

use super::passes::Pass;
use super::versions::Versions;
use crate::files::GethFiles;

/// Runs a round on `files`, which show all that earlier rounds have written.
pub async fn run_round(
    session: &Session,
    files: GethFiles,
    pass: Pass,
    mending: Option<Mending>,
) -> Result<RoundResult, Error> {
    let Pass { scheme, root, flat, changes, ranges } = pass;
    let state = Arc::new(PassState { files, changes, keys: GethKeys(scheme) });
    Round { state, root, flat, ranges }.run(session, mending).await
}

pub struct GethKeys(pub Scheme);

impl StateKeys for GethKeys {
    fn item(&self, item: &Item) -> Vec<u8> {
        state_keys::item(self.0, item).to_vec()
    }

    fn account(&self, key: B256, account: Option<&Account<'_>>) -> Entry {
        (
            state_keys::flat_account(key).to_vec(),
            account.map(Account::encode_slim).unwrap_or_default(),
        )
    }

    fn slot(&self, account: B256, slot: B256, value: &[u8]) -> Entry {
        (state_keys::flat_slot(account, slot).to_vec(), value.to_vec())
    }
}

struct PassState {
    files: GethFiles,
    changes: Arc<dyn Snapshot + Send + Sync>,
    keys: GethKeys,
}

impl PassState {
    fn overlay(&self) -> Overlay<'_> {
        Overlay { store: &self.files, changes: &*self.changes }
    }
}

impl Snapshot for PassState {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.overlay().get(key)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        self.overlay().into_cursor(range)
    }
}

impl StateReader for PassState {
    fn scheme(&self) -> Scheme {
        self.keys.0
    }

    fn item(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        GethState { snapshot: self, scheme: self.scheme() }.item(item)
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        column_cursor(self, column, range)
    }

    fn decode_account<'v>(&self, stored: &'v [u8]) -> Option<Account<'v>> {
        Account::decode_slim(stored)
    }
}

impl MendableState for PassState {
    fn keys(&self) -> &dyn StateKeys {
        &self.keys
    }

    fn journal(&self) -> Option<&dyn Snapshot> {
        Some(&*self.changes)
    }

    fn versions(&self) -> Arc<dyn RecoverySource> {
        Arc::new(Versions(self.files.database.clone()))
    }
}
