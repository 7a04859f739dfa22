//! `enode://` URLs.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use alloy_primitives::{B512, hex};
use secp256k1::PublicKey;
use url::Url;

use crate::key;

const NO_PORT: &str = "it has no port";

/// Where an Ethereum client listens, and the key that it must prove: `enode://KEY@HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Enode {
    pub(crate) key: PublicKey,
    host: String,
    pub(crate) port: u16,
}

/// Text that is not an enode URL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an enode://KEY@HOST:PORT address: {cause}")]
pub struct EnodeError {
    text: String,
    cause: String,
}

impl Enode {
    pub(crate) fn at(key: PublicKey, ip: IpAddr, port: u16) -> Self {
        let host = if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() };
        Self { key, host, port }
    }

    /// Also gives its UDP port. Either port may be 0.
    pub(crate) fn parse_with_udp(text: &str) -> Result<(Self, u16), String> {
        // geth's console prints the URL in quotes.
        let url = Url::parse(text.trim().trim_matches('"')).map_err(|error| error.to_string())?;
        if url.scheme() != "enode" {
            return Err("it does not start with enode://".into());
        }
        let key: B512 = url.username().parse().map_err(|_| "the key is not 128 hex digits")?;
        let key = key::from_wire(&key).ok_or("the key is not a public key")?;
        let host = url.host_str().ok_or("it has no host")?.to_lowercase();
        let port = url.port().ok_or(NO_PORT)?;
        let udp = match url.query_pairs().find(|(name, _)| name == "discport") {
            Some((_, udp)) => udp.parse().map_err(|_| "its discport is not a port")?,
            None => port,
        };
        Ok((Self { key, host, port }, udp))
    }

    /// `HOST:PORT`, as a resolver takes it.
    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The start of the key and the address: enough to tell peers apart in a log.
    pub(crate) fn label(&self) -> String {
        format!("enode://{}@{}", hex::encode(&key::to_wire(&self.key)[..4]), self.address())
    }

    /// Whether it is on this machine or a private network, where geth throttles no connection.
    pub fn is_local(&self) -> bool {
        match self.host.trim_matches(['[', ']']).parse() {
            Ok(IpAddr::V4(ip)) => ip.is_loopback() || ip.is_private() || ip.is_link_local(),
            Ok(IpAddr::V6(ip)) => ip.is_loopback() || ip.is_unique_local(),
            // A name without a dot is `localhost` or a container next door.
            Err(_) => !self.host.contains('.'),
        }
    }
}

impl FromStr for Enode {
    type Err = EnodeError;

    fn from_str(text: &str) -> Result<Self, EnodeError> {
        let invalid = |cause: String| EnodeError { text: text.into(), cause };
        let (enode, _) = Self::parse_with_udp(text).map_err(invalid)?;
        if enode.port == 0 { Err(invalid(NO_PORT.into())) } else { Ok(enode) }
    }
}

impl fmt::Display for Enode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "enode://{}@{}", hex::encode(key::to_wire(&self.key)), self.address())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NodeKey;

    fn key() -> String {
        hex::encode(NodeKey::from_secret([7; 32]).unwrap().id())
    }

    #[test]
    fn reads_urls_as_people_paste_them() {
        let clean = format!("enode://{}@127.0.0.1:30303", key());
        for text in [
            clean.clone(),
            clean.to_uppercase(),
            format!(" \"{clean}?discport=0\"\r\n"),
            clean.replace("//", "//0x"),
        ] {
            assert_eq!(text.parse::<Enode>().unwrap().to_string(), clean, "{text}");
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, cause) in [
            (format!("http://{}@127.0.0.1:1", key()), "does not start with enode"),
            ("enode://abcd@127.0.0.1:1".into(), "not 128 hex digits"),
            (format!("enode://{}@127.0.0.1:1", "00".repeat(64)), "not a public key"),
            (format!("enode://{}@127.0.0.1", key()), "no port"),
        ] {
            let error = text.parse::<Enode>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn tells_neighbours_from_distant_peers() {
        let is_local =
            |host| format!("enode://{}@{host}:1", key()).parse::<Enode>().unwrap().is_local();
        assert!(["127.0.0.1", "10.1.2.3", "[::1]", "localhost"].into_iter().all(is_local));
        assert!(!["203.0.113.9", "[2001:db8::1]", "geth.example.org"].into_iter().any(is_local));
    }
}
