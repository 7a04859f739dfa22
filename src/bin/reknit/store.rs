//! `store check` and `store rebuild`, for damage to reknit's own databases.

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use indicatif::HumanCount;
use reknit::guardian::{self, GuardianStore};
use reknit::heal::{B256, ParityStore, current_root};
use reknit::store::{DataDir, Error, Part};
use reknit::supervise::text::shell_word;
use serde::Serialize;
use serde_json::json;

use crate::app::{App, Output};

const PARTS: [Part; 2] = [ParityStore::PART, reknit::evidence::POOL_PART];

#[derive(Subcommand)]
pub enum Command {
    /// Read all of the data directory's databases and guardian files, and name any damage
    Check,
    /// Rebuild each damaged database from what is still readable
    ///
    /// It needs free disk for a second copy. Stop it at any time: a database is then as it was, or
    /// fully rebuilt.
    Rebuild,
}

#[derive(Serialize)]
struct Finding {
    part: &'static str,
    damage: Option<String>,
    /// The values that a rebuild saved.
    kept: Option<u64>,
}

impl Finding {
    fn is_left(&self) -> bool {
        self.damage.is_some() && self.kept.is_none()
    }
}

pub fn run(app: &App, command: Command) -> Result<Output> {
    let path = app.datadir_path()?;
    ensure!(DataDir::is_at(path), "{path:?} is not a reknit data directory: check --datadir");
    let datadir = app.datadir()?;
    let flag = format!("--datadir {}", shell_word(&path.to_string_lossy()));
    let mut findings: Vec<Finding> = Vec::new();
    for part in PARTS.iter().filter(|part| part.exists(&datadir)) {
        findings.push(examine(part, &datadir, &command)?);
    }
    let needs_rebuild = findings.iter().any(Finding::is_left);
    findings.extend(examine_guardian(app, &datadir)?);
    let is_left = findings.iter().any(Finding::is_left);
    let mut lines: Vec<String> = findings.iter().map(describe).collect();
    let mut root: Option<B256> = None;
    for found in findings.iter().filter(|found| found.kept.is_some()) {
        if found.part == ParityStore::PART.name {
            root = root_of(&datadir)?;
        }
        lines.push(next_step(found.part, root, &flag));
    }
    if needs_rebuild {
        lines.push(format!("To save what is still readable: reknit store rebuild {flag}"));
    } else if findings.iter().all(|found| found.damage.is_none()) {
        lines.push(format!(
            "Nothing there is damaged. To look for holes in a state: reknit state verify {flag}"
        ));
    }
    let json = json!({"sound": !is_left, "parts": findings, "root": root});
    Ok(Output::new(&json, lines.join("\n"))?.done_if(!is_left))
}

fn examine(part: &Part, datadir: &DataDir, command: &Command) -> Result<Finding> {
    tracing::info!("reading the {} database", part.name);
    let damage = match part.check_with_hashes(datadir) {
        Ok(()) => None,
        Err(Error::Damaged { cause, .. }) => Some(cause),
        Err(error) => return Err(error.into()),
    };
    let mut kept = None;
    if damage.is_some() && matches!(command, Command::Rebuild) {
        tracing::info!("rebuilding the {} database", part.name);
        let rebuilt = part.rebuild(datadir);
        kept = Some(rebuilt.with_context(|| format!("cannot rebuild the {} database", part.name))?);
    }
    Ok(Finding { part: part.name, damage, kept })
}

/// A guardian's files have their own command to rebuild them, which the cause names.
fn examine_guardian(app: &App, datadir: &DataDir) -> Result<Option<Finding>> {
    let key = guardian::Key::load(&app.settings.guardian.key_path(datadir.path())).ok();
    let key = key.as_ref().map(guardian::Key::public);
    let examine = |store: GuardianStore| {
        store.check()?;
        Ok((
            store.displaced_key(key.as_ref())?,
            key.map(|key| store.lacks_share(&key)).transpose()?,
        ))
    };
    let damage = match GuardianStore::open(datadir).and_then(examine) {
        Ok((Some(_), _)) if app.settings.guardian.key.is_none() => {
            Some("its key file is lost or replaced: run `reknit guardian rebuild`".into())
        }
        Ok((_, Some(true))) => Some(
            "its share is missing or out of date: start the node, and run `reknit guardian status`"
                .into(),
        ),
        Ok(_) => None,
        Err(guardian::Error::NotJoined(_)) => return Ok(None),
        Err(error @ (guardian::Error::Damaged { .. } | guardian::Error::DamagedShares(_))) => {
            Some(error.to_string())
        }
        Err(error) => return Err(error.into()),
    };
    Ok(Some(Finding { part: "guardian", damage, kept: None }))
}

fn root_of(datadir: &DataDir) -> Result<Option<B256>> {
    let store = ParityStore::open(datadir)?;
    let root = current_root(&store)?;
    store.close()?;
    Ok(root)
}

fn describe(Finding { part, damage, kept }: &Finding) -> String {
    match (damage, kept.map(HumanCount)) {
        (None, _) => format!("{part}: sound."),
        (Some(cause), None) => format!("{part}: DAMAGED: {cause}."),
        (Some(cause), Some(kept)) => format!("{part}: {cause}. Rebuilt, with {kept} values kept."),
    }
}

fn next_step(part: &str, root: Option<B256>, flag: &str) -> String {
    if part == ParityStore::PART.name {
        let root = root.map_or("HASH".into(), |root| root.to_string());
        format!(
            "No state counts as complete until it is walked again. To do that, and fetch only what \
             was lost: reknit heal {flag} --root {root} --peer PEER"
        )
    } else {
        format!(
            "Evidence may be lost. To fetch it again: reknit evidence recover {flag} --peer PEER"
        )
    }
}
