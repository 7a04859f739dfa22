//! The commands for a guardian that has lost something: `rebuild`, `backup`, `restore`, `claim` and
//! `resume-voting`.

use std::path::Path;

use anyhow::Result;
use reknit::guardian::{Bundle, GuardianStore, Rebuilt};
use reknit::store::file;
use serde_json::json;

use super::command::Peers;
use super::command_result::CommandResult;
use super::context::Context;
use super::online::Group;
use super::output::expect_new;
use super::words;

pub fn rebuild(context: &Context<'_>, roster: Option<&Path>) -> Result<CommandResult> {
    let roster = roster.map(Bundle::load).transpose()?;
    let datadir = context.app.datadir_path()?;
    let mut result =
        describe(&GuardianStore::rebuild(datadir, &context.key_path()?, roster.as_ref())?);
    if roster.is_some() {
        let floor = words::time(context.store()?.floor()?);
        result.text = format!(
            "Its floor is {floor}. If you had chosen another, give it to `run` as --guardian-floor.\n{}",
            result.text
        );
    }
    Ok(result)
}

pub fn restore(context: &Context<'_>, backup: &Path, age_key: &Path) -> Result<CommandResult> {
    let datadir = context.app.datadir_path()?;
    let mut result =
        describe(&GuardianStore::restore(datadir, &context.key_path()?, backup, age_key)?);
    result.text = format!(
        "Restored {backup:?}. Never run the data directory that it came from beside this one.\n{}",
        result.text
    );
    Ok(result)
}

fn describe(rebuilt: &Rebuilt) -> CommandResult {
    let mut lines: Vec<String> =
        rebuilt.written.iter().map(|path| format!("Wrote {path:?}.")).collect();
    if rebuilt.may_have_voted {
        lines.push("Its earlier votes are unknown, so it sits out the next one.".into());
    }
    lines.push(if rebuilt.key.is_none() {
        "The guardian's key is missing or damaged, and there is no second copy. Put it back, or use \
         `reknit guardian restore`. Failing both, keep this directory, and have the others vote in \
         a new key from a new one."
    } else if rebuilt.lacks_share {
        "This guardian's share is not here. Start the node, then run `reknit guardian status`, which \
         says how to get one."
    } else {
        "Start the node, which catches up with the others, then run `reknit guardian status`."
    }
    .into());
    let complete = rebuilt.key.is_some() && !rebuilt.lacks_share;
    CommandResult { complete, ..CommandResult::new(lines.join("\n"), json!(rebuilt)) }
}

pub fn backup(context: &Context<'_>, recipient: &str, out: &Path) -> Result<CommandResult> {
    expect_new(out)?;
    let store = context.store()?;
    let (key, roster) = (context.key()?, store.roster()?);
    let generation = roster.key_generation().filter(|_| roster.is_holder(&key.public()));
    file::create(out, &store.back_up(&key, recipient)?)?;
    let mut text = format!("Wrote {out:?}, which only the owner of that age key can open.");
    if let Some(generation) = generation {
        text += &format!(
            "\nIt has the share of generation {generation}. Make a new backup whenever shares are \
             dealt, and then destroy this one: enough old backups together still make the key."
        );
    }
    Ok(CommandResult::new(text, json!({"out": out, "generation": generation})))
}

pub async fn claim(context: &Context<'_>, peers: &Peers) -> Result<CommandResult> {
    let key = context.key()?;
    let group = Group::new(context, peers).await?;
    // Only the newest records show whether an earlier claim has been met.
    group.visit().await?;
    let claim = group.store.claim(key.public(), context.app.identity()?.peer_id())?;
    let roster = group.store.roster()?;
    let is_granted = roster.open_claim(&key.public()) == Some(claim);
    let text = if is_granted {
        "A vote has granted this directory's claim. Keep its node running: the share is dealt once \
         every guardian runs."
            .into()
    } else {
        format!(
            "Keep this guardian's node running. Send this command to the others by a route on which \
             they know that it is you. Any {} of the guardians must run it, and you may be one. If \
             others have claims too, put them all in one command:\n\
             reknit guardian redeal {claim}",
            roster.head().threshold
        )
    };
    Ok(CommandResult::new(text, json!({"claim": claim.to_string(), "granted": is_granted})))
}

pub fn resume_voting(context: &Context<'_>) -> Result<CommandResult> {
    context.store()?.resume_voting()?;
    Ok(CommandResult::new("This guardian votes again.".into(), json!({"may_have_voted": false})))
}

pub fn set_mark(context: &Context<'_>, height: i64, lower: bool) -> anyhow::Result<CommandResult> {
    let place = GuardianStore::set_mark(&context.app.datadir()?, height, lower)?;
    let mut text = format!("The mark is at {place}. ");
    if lower {
        text += "If any vote was signed above that, retire this key before the chain reaches the \
                 vote's height, or it signs twice. ";
    }
    text += "Start this node. It signs once a threshold of guardians have marks that they remember, \
             as `reknit guardian status` shows.";
    Ok(CommandResult::new(text, json!({"mark": place})))
}
