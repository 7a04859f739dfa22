//! `guardian`: keys, records, votes and freezing, and the guardian part of `run`.

pub mod address;
mod command;
mod context;
mod draw;
mod key_forms;
mod keygen;
pub mod observe;
mod offline;
mod online;
mod program;
mod replace;
mod report;
mod request;
pub mod setup;
mod signature;
mod words;

use anyhow::Result;

pub use self::command::Args;
use self::command::Command;
use self::context::Context;
use crate::app::{App, Output};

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
        Command::Pin { record } => Ok(words::tally(&context.store()?.pin(*record)?)),
        Command::Export { out } => offline::export(context, out),
        Command::Verify { receipts, roster } => {
            offline::verify(context, receipts, roster.as_deref())
        }
        Command::Simulate { file } => offline::simulate(file),
        Command::Submit { files, peers } => online::submit(context, files, peers).await,
        Command::Freeze { out, peers } => online::freeze(context, out.as_deref(), peers).await,
        Command::Status(peers) => online::status(context, peers).await,
        Command::Check { max_age, peers } => online::check(context, *max_age, peers).await,
        Command::ReplaceCoordinator { heir, peers } => replace::run(context, *heir, peers).await,
        Command::Keygen(asked) => keygen::run(context, asked).await,
        Command::PublicKey { format, roster } => {
            keygen::public_key(context, *format, roster.as_deref())
        }
        Command::Request(asked) => request::run(context, asked).await,
    }?;
    Ok(Output::new(&report.json, report.text)?.done_if(report.complete))
}
