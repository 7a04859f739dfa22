//! Heals a host's own database: redb, with trie nodes keyed by their place.

use std::sync::Arc;

use anyhow::{Context, Result};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use reknit::heal::{
    Batch, Heal, Item, Keying, Kind, NodeStore, ParityStore, Record, StoreError, Table, state,
};
use reknit::store::DataDir;
use reknit::{HealSetup, Node};

type Bytes = TableDefinition<'static, &'static [u8], &'static [u8]>;

const STATE: Bytes = Bytes::new("state");
/// reknit's bookkeeping shares the database, so that one transaction covers both.
const RECORDS: [Bytes; 3] =
    [Bytes::new("heal_meta"), Bytes::new("heal_queue"), Bytes::new("heal_frontier")];

struct HostStore(Database);

fn key(item: &Item) -> Vec<u8> {
    match (item.kind, item.owner) {
        (Kind::Code, _) => [b"c", item.hash.as_slice()].concat(),
        (Kind::Node, None) => [b"A", &item.path.to_vec()[..]].concat(),
        (Kind::Node, Some(account)) => [b"O", account.as_slice(), &item.path.to_vec()].concat(),
    }
}

impl NodeStore for HostStore {
    fn keying(&self) -> Keying {
        Keying::Path
    }

    fn read(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        let state = self.0.begin_read()?.open_table(STATE)?;
        Ok(state.get(&key(item)[..])?.map(|value| value.value().to_vec()))
    }

    fn records(&self, table: Table, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        let table = self.0.begin_read()?.open_table(RECORDS[table as usize])?;
        let records = table.range(from..)?.take(limit);
        Ok(records
            .map(|record| record.map(|(key, value)| (key.value().into(), value.value().into())))
            .collect::<Result<_, _>>()?)
    }

    fn commit(&self, batch: Batch) -> Result<(), StoreError> {
        let transaction = self.0.begin_write()?;
        let mut state = transaction.open_table(STATE)?;
        for (item, value) in &batch.items {
            state.insert(&key(item)[..], &value[..])?;
        }
        let mut records = RECORDS
            .iter()
            .map(|table| transaction.open_table(*table))
            .collect::<Result<Vec<_>, _>>()?;
        for (table, key, value) in &batch.records {
            match value {
                Some(value) => records[*table as usize].insert(&key[..], &value[..])?,
                None => records[*table as usize].remove(&key[..])?,
            };
        }
        drop((state, records));
        Ok(transaction.commit()?)
    }
}

#[actix::main]
async fn main() -> Result<()> {
    // A peer that holds two consecutive states.
    let folder = tempfile::tempdir()?;
    let peer_store = Arc::new(ParityStore::open(&DataDir::open(folder.path().join("peer"))?)?);
    let [old, new] =
        [0, 10].map(|changed| state::generate(&peer_store, 2000, 1, changed, &mut drop));
    let mut setup = HealSetup::default();
    setup.store = Some(peer_store);
    let peer = Node::builder(folder.path().join("peer")).heal(setup.clone()).start().await?;

    let store = HostStore(Database::create(folder.path().join("host.redb"))?);
    // The first commit creates the tables.
    store.commit(Batch::default()).map_err(anyhow::Error::from_boxed)?;
    setup.store = Some(Arc::new(store));
    let node = Node::builder(folder.path().join("node"))
        .peers(peer.listening().to_vec())
        .heal(setup)
        .start()
        .await?;
    let healer = node.healer().context("no healer")?;

    let (old, new) = (old?.root, new?.root);
    let filled = healer.send(Heal::root(old)).await??.counts.nodes_healed;
    let moved = healer.send(Heal::root(new)).await??.counts.nodes_healed;
    println!("the first root took {filled} nodes, and the next {moved}");
    assert!(moved < filled / 50);
    assert!(healer.send(Heal::verify(new)).await??.is_complete());
    assert!(!healer.send(Heal::verify(old)).await??.is_complete(), "a new root overwrites the old");

    node.shutdown().await?;
    Ok(peer.shutdown().await?)
}
