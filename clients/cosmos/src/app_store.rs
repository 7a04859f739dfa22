//! The records of `application.db` that tie its stores together.

use prost::Message;
use reknit_driver::Error;
use reknit_iavl::{Hash, Tree, put_bytes, sha256};
use reknit_kv::KeyRange;
use reknit_lsm::Database;

use crate::merkle;
use crate::proto::{CommitInfo, Number, StoreInfo, load};

pub const LATEST_KEY: &[u8] = b"s/latest";
const STORES: &str = "s/k:";
/// Chains have a few dozen. This bounds what damaged keys can make of the list.
const MAX_STORES: usize = 1024;

pub fn commit_info_key(version: u64) -> Vec<u8> {
    format!("s/{version}").into_bytes()
}

pub fn encode_latest(version: u64) -> Vec<u8> {
    Number { value: version }.encode_to_vec()
}

#[derive(Clone, Copy)]
pub struct AppStore<'a>(pub &'a Database);

impl AppStore<'_> {
    pub fn latest(self) -> Result<Option<u64>, Error> {
        let latest = load::<Number>(self.0, LATEST_KEY)?.map(|latest| latest.value);
        Ok(latest.filter(|version| i64::try_from(*version).is_ok_and(|version| version > 0)))
    }

    /// None unless the SDK could load every store from it.
    pub fn commit_info(self, version: u64) -> Result<Option<CommitInfo>, Error> {
        let is_loadable = |info: &CommitInfo| {
            let is_level = |store: &StoreInfo| store.commit_id.version == version as i64;
            info.version == version
                && info.trees().all(|store| is_level(store) && store.commit_id.hash.len() == 32)
                && info.trees().next().is_some()
        };
        Ok(load(self.0, &commit_info_key(version))?.filter(is_loadable))
    }

    pub fn tree(self, store: &str) -> Tree {
        Tree::new(self.0, format!("{STORES}{store}/").as_bytes())
    }

    /// Every store that has keys, also those that an upgrade has removed.
    pub fn store_names(self) -> Result<Vec<String>, Error> {
        let all = KeyRange::under(STORES.as_bytes());
        let mut cursor = self.0.cursor(&all.from, &all.to);
        let mut names = Vec::new();
        while names.len() < MAX_STORES
            && let Some((key, _)) = cursor.next()?
        {
            let name = key[STORES.len()..].split(|byte| *byte == b'/').next().unwrap_or_default();
            let next = KeyRange::under(&[STORES.as_bytes(), name, b"/"].concat()).to;
            names.extend(str::from_utf8(name).map(str::to_owned));
            cursor.seek(&next);
        }
        names.sort();
        Ok(names)
    }
}

impl StoreInfo {
    /// Older SDKs list their stores in memory too, with no version.
    pub fn is_tree(&self) -> bool {
        self.commit_id.version > 0 || self.commit_id.hash.len() == 32
    }

    pub fn root_hash(&self) -> Hash {
        self.commit_id.hash.as_slice().try_into().unwrap_or_default()
    }
}

impl CommitInfo {
    pub fn trees(&self) -> impl Iterator<Item = &StoreInfo> {
        self.stores.iter().filter(|store| store.is_tree())
    }

    pub fn app_hash(&self) -> Hash {
        let mut stores: Vec<&StoreInfo> = self.stores.iter().collect();
        stores.sort_by_key(|store| &store.name);
        merkle::root(stores.into_iter().map(|store| {
            let mut item = Vec::new();
            put_bytes(&mut item, store.name.as_bytes());
            put_bytes(&mut item, &sha256(&store.commit_id.hash));
            item
        }))
    }
}
