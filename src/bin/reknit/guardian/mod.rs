//! `guardian`: keys, records, votes and freezing, and the guardian part of `run`.

mod command;
mod draw;
pub mod observe;
mod offline;
mod online;
mod program;
mod request;
mod settings;
mod words;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use reknit::guardian::{Home, Key};
use reknit::net::PeerAddr;
use reknit::store::file;
use reknit::{Builder, Node};
use serde_json::Value;

pub use self::command::Args;
use self::command::Command;
pub use self::settings::{RunFlags, Settings};
use crate::app::{App, Output};

/// In the data directory: where its node last listened.
const ADDRESS_FILE: &str = "guardian-address";

/// A command's result, which is added to before it is printed.
struct Report {
    text: String,
    json: Value,
    complete: bool,
}

impl Report {
    fn new(text: String, json: Value) -> Self {
        Self { text, json, complete: true }
    }
}

struct Context<'a> {
    app: &'a App,
    settings: Settings,
}

impl Context<'_> {
    fn key_path(&self) -> Result<PathBuf> {
        // With a key file named, no data directory is made just to look at it.
        self.settings
            .key
            .clone()
            .map_or_else(|| Ok(self.settings.key_path(&self.app.datadir()?)), Ok)
    }

    fn key(&self) -> Result<Key> {
        let path = self.key_path()?;
        ensure!(path.exists(), "there is no key in {path:?}: make one with `reknit guardian key`");
        Ok(Key::load(&path)?)
    }

    fn home(&self) -> Result<Home> {
        Ok(Home::open(&self.app.datadir()?)?)
    }

    fn store_floor(&self, home: &Home, flag: Option<Duration>) -> Result<()> {
        Ok(flag.or(self.settings.floor).map_or(Ok(()), |floor| home.set_floor(floor))?)
    }

    /// The data directory's own node, and the configured ones.
    fn known_nodes(&self) -> Result<Vec<PeerAddr>> {
        let own = file::read_text(&self.app.datadir_path()?.join(ADDRESS_FILE)).ok();
        let own: Option<PeerAddr> = own.and_then(|text| text.parse().ok());
        let own = own.filter(|own| self.settings.peers.iter().all(|peer| peer.id() != own.id()));
        Ok(own.into_iter().chain(self.settings.peers.clone()).collect())
    }
}

pub async fn run(app: &App, Args { key, command }: Args) -> Result<Output> {
    let mut settings = app.settings.guardian.clone();
    settings.key = key.or(settings.key);
    let context = &Context { app, settings };
    let report = match &command {
        Command::Key => offline::key(context),
        Command::Create { coordinator, guardians, values, out } => {
            offline::create(*coordinator, guardians.clone(), values, out)
        }
        Command::Join { files, group, floor } => offline::join(context, files, *group, floor.floor),
        Command::Propose { add, remove, coordinator, values, out } => {
            offline::propose(context, (add, remove), *coordinator, values, out)
        }
        Command::Show { files } => offline::show(context, files),
        Command::Sign { vote, floor } => offline::sign(context, vote, floor.floor),
        Command::Refuse(vote) => offline::refuse(context, vote),
        Command::Unfreeze { out } => offline::unfreeze(context, out),
        Command::Pin { record } => Ok(words::tally(&context.home()?.pin(*record)?)),
        Command::Export { out } => offline::export(context, out),
        Command::Verify { receipts, roster } => {
            offline::verify(context, receipts, roster.as_deref())
        }
        Command::Simulate { file } => offline::simulate(file),
        Command::Submit { files, peers } => online::submit(context, files, peers).await,
        Command::Freeze { out, peers } => online::freeze(context, out.as_deref(), peers).await,
        Command::Status(peers) => online::status(context, peers).await,
        Command::Check { max_age, peers } => online::check(context, *max_age, peers).await,
        Command::Request(asked) => request::run(context, asked).await,
    }?;
    Ok(Output::new(&report.json, report.text)?.done_if(report.complete))
}

/// Adds the guardian part to a node that has a roster.
pub fn add_to(app: &App, builder: Builder) -> Result<Builder> {
    Ok(app.settings.guardian.setup(&app.datadir()?)?.into_iter().fold(builder, Builder::guardian))
}

/// Lets the commands find this data directory's node.
pub fn remember_address(app: &App, node: &Node) -> Result<()> {
    if let Some(address) = node.guardians().and(node.listening().first()) {
        file::replace(&app.datadir_path()?.join(ADDRESS_FILE), address.to_string().as_bytes())?;
    }
    Ok(())
}
