//! The TOML file. It knows no command.

pub mod discovery;
pub mod evidence_host;
pub mod guardian;
pub mod peer;
mod syntax;
pub mod values;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reknit::heal::{self, B256};
use reknit::net::NetConfig;
use reknit::supervise::RestartPolicy;
use serde::{Deserialize, Serialize};
use url::Url;

use self::peer::Peer;

pub const DEFAULT_TOML: &str = concat!(
    include_str!("default.toml"),
    "\n",
    include_str!("../heal/default.toml"),
    "\n",
    include_str!("../check/default.toml"),
    "\n",
    include_str!("../evidence/default.toml"),
    "\n",
    include_str!("../guardian/default.toml")
);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub datadir: Option<PathBuf>,
    pub identity: Option<PathBuf>,
    #[serde(deserialize_with = "values::http_address")]
    pub http: SocketAddr,
    pub peers: Vec<Peer>,
    #[serde(deserialize_with = "values::hash")]
    pub root: Option<B256>,
    #[serde(deserialize_with = "values::endpoint")]
    pub follow: Option<Url>,
    #[serde(with = "reknit_supervise::duration")]
    pub give_up_after: Duration,
    pub discovery: discovery::Settings,
    pub net: NetConfig,
    pub restarts: RestartPolicy,
    pub heal: heal::Config,
    pub node_server: heal::ServerConfig,
    pub check: reknit::check::Config,
    pub evidence: reknit::evidence::Config,
    pub evidence_host: evidence_host::Settings,
    pub guardian: guardian::Settings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            datadir: None,
            identity: None,
            http: (Ipv4Addr::LOCALHOST, 0).into(),
            peers: Vec::new(),
            root: None,
            follow: None,
            give_up_after: Duration::from_secs(60),
            discovery: Default::default(),
            net: NetConfig::default(),
            restarts: RestartPolicy::default(),
            heal: heal::Config::default(),
            node_server: heal::ServerConfig::default(),
            check: Default::default(),
            evidence: Default::default(),
            evidence_host: Default::default(),
            guardian: Default::default(),
        }
    }
}

impl Settings {
    /// Reads and checks the file. Paths in it are relative to its folder.
    pub fn load(path: &Path) -> Result<Self> {
        let text = reknit::store::file::read_text(path)?;
        let failed = || format!("the config file {path:?} is not valid");
        let mut settings: Self = syntax::parse(&text).with_context(failed)?;
        settings.check().with_context(failed)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let paths = [&mut settings.datadir, &mut settings.identity, &mut settings.heal.scratch_dir];
        for path in paths.into_iter().flatten() {
            *path = values::resolve(path, folder).with_context(failed)?;
        }
        settings.guardian.resolve_paths(folder).with_context(failed)?;
        Ok(settings)
    }

    fn check(&self) -> Result<()> {
        const DAY: Duration = Duration::from_secs(86_400);
        ensure!(self.root.is_none() || self.follow.is_none(), "set root or follow, not both");
        self.discovery.check()?;
        self.heal.check()?;
        self.node_server.check()?;
        self.check.check()?;
        self.evidence.check()?;
        self.evidence_host.check()?;
        self.net.check()?;
        let restarts = &self.restarts;
        for (name, value) in [
            ("restarts.window", restarts.window),
            ("restarts.min_backoff", restarts.min_backoff),
            ("restarts.max_backoff", restarts.max_backoff),
        ] {
            ensure!(
                !value.is_zero() && value <= DAY,
                "{name} must be above zero and at most a day"
            );
        }
        ensure!(
            restarts.min_backoff <= restarts.max_backoff,
            "restarts.min_backoff is above restarts.max_backoff"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commented_file_lists_every_default() {
        let documented: Settings = toml::from_str(DEFAULT_TOML).unwrap();
        assert_eq!(documented, Settings::default());
        for line in toml::to_string(&documented).unwrap().lines() {
            let key = line.split(" = ").next().unwrap();
            assert!(DEFAULT_TOML.contains(key), "{key} is not in the default file");
        }
    }
}
