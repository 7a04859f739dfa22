//! Turns what the tasks have found into the verdict of a check.

use reknit_chain::{ChainConfig, Profile};
use reknit_driver::{Details, Error, Report, Term, count};
use reknit_ethereum::{FlatState, Unchecked, describe_state, fault_lines};
use reknit_sweep::Scheme;

use super::diagnosis::{CheckDetails, CheckedContents, Diagnosis};
use super::found::Found;
use super::tasks::TaskRunner;
use crate::error::NoState;
use crate::files::Files;
use crate::inspect::state::InspectedState;
use crate::words;

/// How many unknown files are named.
const MAX_UNKNOWN_FILES: usize = 20;

pub fn judge(
    runner: &TaskRunner,
    state: &InspectedState,
    found: Found,
    report: &mut Report,
) -> Result<Diagnosis, Error> {
    let (files, chain) = (&*runner.files, runner.chain.as_ref());
    if let Some(chain) = chain {
        chain.start.account_in(&mut report.faults);
    }
    let no_state = state.as_ref().err().copied();
    // A quick check stands before every start, and so before the first ones too.
    let is_quick = files.surroundings().is_quick;
    report.is_engine_only = is_quick && no_state.is_some_and(NoState::is_by_design);
    if let Some(reason) = no_state
        && report.faults.is_zero()
        && !report.is_engine_only
    {
        return Err(reason.into());
    }
    // Under the flag of a snap sync, only a state that proves whole is known not to be one.
    let has_holes = !found.tally.counts().is_zero() || runner.state.is_none();
    if chain.is_some_and(|chain| chain.has_sync_flag) && has_holes && report.damage.is_empty() {
        return Err(NoState::FirstSync.into());
    }

    report.client = files.ancient().profile.name;
    report.client_name = words::chain::client_name(report.client);
    report.start = chain.map(|chain| chain.start.to_start());
    report.is_partial =
        chain.is_some_and(|chain| !chain.checks_chain || !chain.checks_state && no_state.is_none());
    report.unlisted = found.tally.unlisted;
    add_unknown(files, &mut report.unknown)?;
    let mut details = CheckDetails {
        findings: found.tally.findings.clone(),
        no_state,
        flat_state: flat_state(runner, &found),
        out_of_reach: if report.faults.nodes > 0 { found.tally.hidden } else { 0 },
        chain: chain.map(|chain| chain.report(&found.chain)),
        side_files: files.surroundings().side_files.clone(),
    };
    report.not_checked = not_checked(runner, &found, &details);
    if is_quick {
        details.flat_state = None;
        if let Some(chain) = &mut details.chain {
            chain.blocks = found.chain.sums.blocks.len();
        }
    }
    if is_quick {
        let unread =
            [Unchecked::Journal, Unchecked::History, Unchecked::Indexes].map(Unchecked::term);
        report.not_checked.retain(|term| unread.iter().all(|own| own.word != term.word));
        report.not_checked.splice(..0, unread);
    }
    if !report.unknown.is_empty() {
        report.not_checked.push(Unchecked::Unknown.term());
    }
    let has_lost_keys = report.damage.iter().any(|damage| damage.lost.is_some());
    if chain.is_none() && has_lost_keys {
        report.beyond_repair = Some(format!(
            "Keys are lost, and reknit cannot tell what this database should hold, so it leaves the \
             files as they are. Restore a backup, or let {} sync again in an empty folder.",
            report.client_name
        ));
    }
    describe(report, state, runner.state.is_some() && !is_quick, &details);

    let flat_state = flat_state(runner, &found);
    report.details = Details::new(details);
    let Some(inspection) = chain.cloned() else {
        return Ok(Diagnosis::EngineOnly(no_state.unwrap_or(NoState::NoChain)));
    };
    let (damage, faults) = (report.damage.clone(), report.faults);
    let contents = CheckedContents { inspection, found, damage, faults, flat_state };
    Ok(Diagnosis::Contents(Box::new(contents)))
}

fn describe(report: &mut Report, state: &InspectedState, is_read: bool, details: &CheckDetails) {
    describe_state(report, state.as_ref().map(|state| (state.scheme, state.root)), is_read);
    let scheme = state.as_ref().map_or(Scheme::Path, |state| state.scheme);
    report.fault_lines = fault_lines(&details.findings, scheme);
    if let Some(chain) = &details.chain {
        report.overview.extend(words::chain::overview(chain));
        report.fault_lines.extend(words::chain::faults(&chain.faults));
    }
    report.fault_lines.extend(words::chain::side_files(&details.side_files));
}

/// Puts the unknown files before the unknown keys, and the unknown settings after them.
fn add_unknown(files: &dyn Files, unknown: &mut Vec<String>) -> Result<(), Error> {
    let paths = files.surroundings().unknown_files.iter().take(MAX_UNKNOWN_FILES);
    unknown.splice(..0, paths.map(|path| format!("{path:?}")));
    if let Some(config) = ChainConfig::first_in(files)?
        && Profile::of_config(&config).is_none()
    {
        let sections = config.unknown_sections().into_iter();
        unknown.extend(sections.map(|name| format!("the configuration's section {name:?}")));
    }
    Ok(())
}

fn flat_state(runner: &TaskRunner, found: &Found) -> Option<FlatState> {
    let state = runner.state.as_ref()?;
    // Entries are hidden although the head's trie is whole, so the holes are in another trie.
    let has_holes_of_its_own = found.tally.hidden > 0 && found.tally.counts().nodes == 0;
    if state.scheme == Scheme::Hash && has_holes_of_its_own {
        Some(FlatState::OtherRoot)
    } else {
        Some(state.flat_state)
    }
}

fn not_checked(runner: &TaskRunner, found: &Found, details: &CheckDetails) -> Vec<Term> {
    let mut terms: Vec<Term> = Vec::new();
    if found.tally.counts().nodes > 0 {
        let mut term = Unchecked::BelowHoles.term();
        if details.out_of_reach > 0 {
            let values = count(details.out_of_reach, "value");
            term.phrase += &format!(", where the flat state has {values}");
        }
        terms.push(term);
    }
    let flat = |phrase: &str| Term::new(Unchecked::Flat, phrase);
    match details.flat_state {
        None => terms.push(Unchecked::State.term()),
        Some(FlatState::Checked) => {}
        Some(FlatState::Unfinished) => {
            terms.push(flat("the part of the flat state that geth has yet to build"));
        }
        Some(FlatState::OtherRoot) => {
            terms.push(flat("the flat state, whose own trie is not whole on disk"));
        }
        Some(_) => terms.push(Unchecked::Flat.term()),
    }
    let of_chain = match &runner.chain {
        Some(chain) if chain.checks_chain => chain.not_checked(&found.chain),
        _ => vec![Unchecked::Journal, Unchecked::Blocks, Unchecked::History, Unchecked::Indexes],
    };
    terms.extend(of_chain.into_iter().map(Unchecked::term));
    terms
}
