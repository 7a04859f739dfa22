//! A running geth's state, for callers that block.

use alloy_primitives::{B256, Bytes};
use reknit_heal::{Item, Keying, NodeReader, StoreError};
use reknit_supervise::Scope;
use tokio::runtime::Handle;

use crate::Error;
use crate::rpc_state::RpcState;

pub(crate) struct RpcReader {
    geth: RpcState,
    runtime: Handle,
    scope: Scope,
}

impl RpcReader {
    /// Its calls run on the current runtime, for as long as `scope` lives.
    pub fn new(geth: RpcState, scope: Scope) -> Self {
        Self { geth, runtime: Handle::current(), scope }
    }

    pub fn root(&self) -> B256 {
        self.geth.root
    }

    /// The key under which geth keeps `item`.
    pub fn key(&self, item: &Item) -> Vec<u8> {
        self.geth.key(item)
    }

    /// The values of raw keys.
    pub fn get(&self, keys: Vec<Vec<u8>>) -> Result<Vec<Option<Bytes>>, Error> {
        self.wait(self.geth.get(keys))
    }

    fn wait<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = self.scope.cancelled() => Err(Error::Stopped),
                result = call => result,
            }
        })
    }
}

impl NodeReader for RpcReader {
    fn keying(&self) -> Keying {
        self.geth.scheme
    }

    fn values(&self, items: &[Item]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        let values = self.wait(self.geth.read(items))?;
        Ok(values.into_iter().map(|value| value.map(Vec::from)).collect())
    }
}
