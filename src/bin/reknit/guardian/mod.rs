//! `guardian`: keys, records, votes and freezing, and the guardian part of `run`.

pub mod address;
mod command;
mod command_result;
mod context;
mod danger;
mod draw;
mod import;
mod key_forms;
mod keygen;
mod log;
pub mod observe;
mod offline;
mod one_step;
mod online;
mod output;
mod own_key;
mod program;
mod recovery;
mod request;
pub mod setup;
mod signature;
mod taproot;
mod validator;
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
    let result = match &command {
        Command::Key => offline::key(context),
        Command::Create { coordinator, guardians, standbys, values, out } => {
            offline::create(*coordinator, guardians.clone(), standbys, values, out.as_deref())
        }
        Command::Join { files, group, floor } => offline::join(context, files, *group, floor.floor),
        Command::Propose { members, spare, values, out } => {
            let store = context.store_with(spare)?;
            offline::propose(&store, members, values, out.as_deref())
        }
        Command::Show { files } => offline::show(context, files),
        Command::Sign { vote, spare, floor } => offline::sign(context, vote, spare, floor.floor),
        Command::Refuse { file: Some(file), out, .. } => {
            offline::refuse(context, &command::Vote { file: file.clone(), out: out.clone() })
        }
        Command::Refuse { file: None, peers, .. } => one_step::refuse_open(context, peers).await,
        Command::Unfreeze { out } => offline::unfreeze(context, out.as_deref()),
        Command::Pin { record } => Ok(words::tally(&context.store()?.pin(*record)?)),
        Command::Export { out } => offline::export(context, out),
        Command::Verify { receipts, roster } => {
            offline::verify(context, receipts, roster.as_deref())
        }
        Command::Simulate { file } => offline::simulate(file),
        Command::Submit { files, peers } => online::submit(context, files, peers).await,
        Command::Freeze { withdraw: false, out, peers } => {
            online::freeze(context, out.as_deref(), peers).await
        }
        Command::Freeze { withdraw: true, out, peers } => {
            online::withdraw_freeze(context, out.as_deref(), peers).await
        }
        Command::Status(peers) => online::status(context, peers).await,
        Command::Check { max_age, peers } => online::check(context, *max_age, peers).await,
        Command::ReplaceCoordinator { heir, peers } => {
            one_step::replace_coordinator(context, *heir, peers).await
        }
        Command::Redeal { claims, peers } => one_step::redeal(context, claims, peers).await,
        Command::Recover { generation, peers } => {
            one_step::recover(context, *generation, peers).await
        }
        Command::Claim(peers) => recovery::claim(context, peers).await,
        Command::Rebuild { roster } => recovery::rebuild(context, roster.as_deref()),
        Command::Backup { out, to } => recovery::backup(context, to, out),
        Command::Restore { backup, age_key } => recovery::restore(context, backup, age_key),
        Command::ResumeVoting => recovery::resume_voting(context),
        Command::Log { last } => log::run(context, *last),
        Command::Refresh(wait) => keygen::refresh(context, wait).await,
        Command::Keygen(asked) => keygen::run(context, asked).await,
        Command::Import(asked) => import::run(context, asked).await,
        Command::SetMark { height, lower } => recovery::set_mark(context, *height, *lower),
        Command::PublicKey { format, roster } => {
            keygen::public_key(context, *format, roster.as_deref())
        }
        Command::Request(asked) => request::run(context, asked).await,
    }?;
    Ok(Output::new(&result.json, result.text)?.done_if(result.complete))
}
