//! A node's folders, and the plain files in them.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use reknit_driver::Error;
use reknit_store::file::{decode_text, read_text};
use reknit_supervise::text::{clipped, printable};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Refusal;

pub const APP_DATABASE: &str = "application.db";
const COMET_DATABASES: [&str; 4] = ["blockstore.db", "state.db", "evidence.db", "tx_index.db"];

/// What reknit needs of `config.toml` and `app.toml`.
#[derive(Default, Deserialize)]
struct Settings {
    db_dir: Option<PathBuf>,
    genesis_file: Option<PathBuf>,
    priv_validator_key_file: Option<PathBuf>,
    priv_validator_state_file: Option<PathBuf>,
    pruning: Option<String>,
    #[serde(rename = "iavl-disable-fastnode")]
    disables_fast_index: Option<toml::Value>,
}

/// A height, which CometBFT writes as a string and the SDK as a number.
#[derive(Deserialize)]
#[serde(untagged)]
enum JsonHeight {
    Number(u64),
    Text(String),
}

impl JsonHeight {
    fn get(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
        }
    }
}

#[derive(Deserialize)]
struct WithHeight {
    height: JsonHeight,
}

/// What reknit needs of a genesis document.
#[derive(Deserialize)]
pub struct Genesis {
    pub chain_id: String,
    initial_height: Option<JsonHeight>,
}

impl Genesis {
    pub fn initial_height(&self) -> u64 {
        self.initial_height.as_ref().and_then(JsonHeight::get).unwrap_or(1).max(1)
    }
}

/// What `priv_validator_state.json` says.
#[derive(Clone, Copy)]
pub enum Signed {
    /// There is no key here, as in a copy of the data alone.
    NoKey,
    /// The node has a key, and will not start.
    Unreadable,
    UpTo(u64),
}

#[derive(Clone)]
pub struct Home {
    /// The folder of `application.db`, which the SDK does not let move.
    pub data: PathBuf,
    /// The folder of CometBFT's databases.
    pub comet: PathBuf,
    pub disables_fast_index: bool,
    pub prunes_nothing: bool,
    genesis: PathBuf,
    key: PathBuf,
    pub signing_state: PathBuf,
}

impl Home {
    /// The folder of `application.db`, if `folder` is that, a home, or one of the databases.
    pub fn find_data(folder: &Path) -> Option<PathBuf> {
        let mut places = vec![folder.to_owned(), folder.join("data")];
        if COMET_DATABASES.iter().chain([&APP_DATABASE]).any(|name| folder.ends_with(name)) {
            places.extend(folder.parent().map(Path::to_owned));
        }
        let has_database = |data: &PathBuf| {
            [APP_DATABASE, "blockstore.db"].iter().any(|name| data.join(name).is_dir())
        };
        places.into_iter().find(has_database)
    }

    pub fn read(data: &Path) -> Result<Self, Error> {
        let root = data.parent().unwrap_or(data);
        let comet = read_settings(&root.join("config/config.toml"))?;
        let app = read_settings(&root.join("config/app.toml"))?;
        let place = |set: Option<PathBuf>, default: &str| root.join(set.unwrap_or(default.into()));
        let is_true =
            |value: toml::Value| value.as_bool() == Some(true) || value.as_str() == Some("true");
        Ok(Self {
            data: data.to_owned(),
            // The settings beside a backup of the data folder are not the backup's.
            comet: match comet.db_dir {
                Some(folder) if data.ends_with("data") => root.join(folder),
                _ => data.to_owned(),
            },
            disables_fast_index: app.disables_fast_index.is_some_and(is_true),
            prunes_nothing: app.pruning.is_some_and(|kind| kind.eq_ignore_ascii_case("nothing")),
            genesis: place(comet.genesis_file, "config/genesis.json"),
            key: place(comet.priv_validator_key_file, "config/priv_validator_key.json"),
            signing_state: place(comet.priv_validator_state_file, "data/priv_validator_state.json"),
        })
    }

    /// The app's, the blocks', the state's, and then those others that exist.
    pub fn databases(&self) -> Vec<PathBuf> {
        let [blocks, state, evidence, index] = COMET_DATABASES.map(|name| self.comet.join(name));
        let others = [evidence, index, self.data.join("snapshots/metadata.db")];
        let others = others.into_iter().filter(|folder| reknit_lsm::is_database(folder));
        [self.data.join(APP_DATABASE), blocks, state].into_iter().chain(others).collect()
    }

    pub fn genesis(&self) -> Option<Genesis> {
        read_json(&self.genesis)
    }

    pub fn signed(&self) -> Signed {
        match read_height(&self.signing_state) {
            Some(height) => Signed::UpTo(height),
            None if self.key.exists() => Signed::Unreadable,
            None => Signed::NoKey,
        }
    }

    /// The height of the last upgrade for which the node has halted.
    pub fn upgrade_height(&self) -> Option<u64> {
        read_height(&self.data.join("upgrade-info.json"))
    }
}

fn read_settings(path: &Path) -> Result<Settings, Error> {
    if !path.exists() {
        return Ok(Settings::default());
    }
    toml::from_str(&read_text(path)?).map_err(|error| {
        Refusal::Config(path.to_owned(), printable(clipped(error.message()).chars())).into()
    })
}

fn read_height(path: &Path) -> Option<u64> {
    read_json::<WithHeight>(path)?.height.get()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_reader(BufReader::new(decode_text(File::open(path).ok()?))).ok()
}
