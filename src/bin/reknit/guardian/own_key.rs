//! The guardian's key file, and the second copy of one that is kept in the data directory.

use anyhow::{Result, bail};
use reknit::guardian::{GuardianStore, Key};
use reknit::store::DataDir;

use crate::app::App;
use crate::settings::guardian::Settings;

/// None if there is no key file. It is an error if the data directory shows that there should be one,
/// or another one.
pub fn load_key(app: &App, settings: &Settings) -> Result<Option<Key>> {
    let datadir = app.datadir_path()?;
    let path = settings.key_path(datadir);
    crate::key_file::warn_if_exposed(&path);
    let loaded = path.exists().then(|| Key::load(&path));
    let present = loaded.as_ref().and_then(|key| key.as_ref().ok());

    // No data directory is made just to look, and its own damage is reported by whatever needs it.
    let store = DataDir::is_at(datadir).then(|| app.datadir().ok()).flatten();
    if let Some(store) = store.and_then(|datadir| GuardianStore::open(&datadir).ok())
        && settings.key.is_none()
    {
        if let Ok(Some(own)) = store.displaced_key(present.map(Key::public).as_ref()) {
            bail!(
                "{path:?} should hold the key {}, of which a second copy is kept: stop the node, and \
                 run `reknit guardian rebuild`. A new key needs a new data directory",
                own.public()
            );
        }
        if let Some(Err(error)) = present.map(|key| store.keep_spare_key(key)) {
            tracing::debug!("no second copy of the key is kept: {error}");
        }
    }
    Ok(loaded.transpose()?)
}
