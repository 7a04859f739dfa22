//! Values as operators write them, in flags and in the file alike.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use reknit::heal::B256;
use serde::{Deserialize, Deserializer, de};
use url::Url;

use crate::{home, redact};

/// A path in the config file, which lies in `folder`.
pub fn resolve(path: &Path, folder: &Path) -> anyhow::Result<PathBuf> {
    Ok(folder.join(home::expand(path).map_err(anyhow::Error::msg)?))
}

/// An HTTP URL. A bare `host:port` means `http://`.
pub fn parse_endpoint(text: &str) -> Result<Url, String> {
    let text = text.trim();
    if text.contains(redact::MARK) {
        return Err("`config show` left out this URL's password or key: put it back".into());
    }
    let url = if text.contains("://") { text.parse() } else { format!("http://{text}").parse() };
    url.ok()
        .filter(|url: &Url| matches!(url.scheme(), "http" | "https") && !text.starts_with('/'))
        .ok_or_else(|| "expected an HTTP endpoint, such as http://127.0.0.1:8545".into())
}

/// With or without `0x`, in any case.
pub fn parse_hash(text: &str) -> Result<B256, String> {
    text.trim()
        .to_ascii_lowercase()
        .parse()
        .map_err(|_| format!("{text:?} is not a hash of 64 hex digits"))
}

/// `host:port`, or a bare port, which means loopback.
pub fn parse_http_address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let address = match text.parse::<u16>() {
        Ok(port) => Some((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => {
            text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
        }
    };
    address.ok_or_else(|| format!("{text:?} is not a port or an address such as 127.0.0.1:9630"))
}

pub fn http_address<'de, D: Deserializer<'de>>(value: D) -> Result<SocketAddr, D::Error> {
    let value = toml::Value::deserialize(value)?;
    parse_http_address(value.as_str().unwrap_or(&value.to_string())).map_err(de::Error::custom)
}

pub fn endpoint<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Url>, D::Error> {
    parse_endpoint(&String::deserialize(input)?).map(Some).map_err(de::Error::custom)
}

pub fn hash<'de, D: Deserializer<'de>>(value: D) -> Result<Option<B256>, D::Error> {
    parse_hash(&String::deserialize(value)?).map(Some).map_err(de::Error::custom)
}
