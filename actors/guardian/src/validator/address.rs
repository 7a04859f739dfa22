//! Where a CometBFT node listens for its signer.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// A node's `priv_validator_laddr`: `tcp://HOST:PORT` or `unix://PATH`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub enum PrivvalAddr {
    /// A host and port. The link is encrypted, but neither end is authenticated.
    Tcp(String),
    /// The path of a socket.
    Unix(PathBuf),
}

impl FromStr for PrivvalAddr {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let has_port = |address: &str| {
            let (host, port) = address.rsplit_once(':').unwrap_or_default();
            !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port != 0)
        };
        match text.trim().split_once("://") {
            Some(("tcp", address)) if has_port(address) => Ok(Self::Tcp(address.into())),
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(path.into())),
            _ => Err(Error::Invalid(format!(
                "{text:?} is not a node's priv_validator_laddr: write tcp://HOST:PORT or unix://PATH"
            ))),
        }
    }
}

impl TryFrom<String> for PrivvalAddr {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<PrivvalAddr> for String {
    fn from(address: PrivvalAddr) -> Self {
        address.to_string()
    }
}

impl fmt::Display for PrivvalAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(address) => write!(f, "tcp://{address}"),
            Self::Unix(path) => write!(f, "unix://{}", path.display()),
        }
    }
}
