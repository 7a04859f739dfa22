//! The reasons for giving no verdict that only a Cosmos node has.

use std::path::PathBuf;

use reknit_driver::Error;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("this node keeps {0}, which reknit cannot prove")]
    OtherStore(String),
    #[error(
        "{0:?} holds no database. If the node keeps it elsewhere, set db_dir in config.toml; if it \
         is lost, restore a snapshot and keep priv_validator_state.json as it is"
    )]
    NoDatabase(PathBuf),
    #[error("cannot read {0:?}: {1}")]
    Config(PathBuf, String),
    #[error("the app cannot be set back to height {0}, and nothing was changed: {1}")]
    SetBack(u64, String),
    #[error("{0} is for Ethereum clients, and this is a Cosmos node")]
    EthereumFlag(&'static str),
    #[error("it is no Cosmos node")]
    OtherClient,
    #[error("cannot take values from the RPC endpoint {0}: {1}")]
    Endpoint(String, String),
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::OtherStore(_) => Self::Unknown(refusal.into()),
            _ => Self::Client(refusal.into()),
        }
    }
}
