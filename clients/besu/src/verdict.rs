//! Turns the findings of a check into its report.

use reknit_driver::{Details, Error, FaultCounts, Only, Report, Start, Term, first_lines};
use reknit_ethereum::{Finding, FlatState, Unchecked, describe_state, fault_lines};
use reknit_sweep::{FlatExtent, Scheme};
use serde::Serialize;

use crate::error::NoState;
use crate::files::Files;
use crate::findings::Findings;
use crate::inspect::{Flaw, Inspection};
use crate::metadata::{self, Format};

/// What a check or a repair of Besu's database adds to its result.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct BesuDetails {
    /// As `DATABASE_METADATA.json` has it: `BONSAI`, `X_BONSAI_ARCHIVE` or `FOREST`.
    pub format: &'static str,
    /// The first 100 findings in the state.
    pub findings: Vec<Finding>,
    /// One line for each of the first faults outside the engine's files.
    pub fault_lines: Vec<String>,
    /// How much of the flat state was compared.
    pub flat_state: Option<FlatState>,
    /// Why only the files were checked. It is set only if they are damaged.
    pub no_state: Option<NoState>,
}

pub fn judge(
    files: &Files,
    inspection: &Inspection,
    only: Option<Only>,
    findings: &Findings,
    report: &mut Report,
) -> Result<(), Error> {
    let no_state = inspection.extent.err();
    let flaws = &inspection.flaws;
    report.faults = FaultCounts { files: report.faults.files, ..findings.counts() };
    for flaw in flaws {
        match flaw {
            Flaw::NoRoll | Flaw::TrieLog(_) => report.faults.history += 1,
            _ => report.faults.metadata += 1,
        }
    }
    if let Some(reason) = no_state
        && report.is_complete()
        && !report.is_engine_only
    {
        return Err(reason.into());
    }
    (report.client, report.is_partial, report.unlisted) =
        ("besu", only.is_some(), findings.tally.unlisted);
    let scheme = if inspection.format == Format::Forest { Scheme::Hash } else { Scheme::Path };
    let reason =
        no_state.map_or("the header of its head is lost".into(), |reason| reason.to_string());
    describe_state(
        report,
        inspection.root().map(|root| (scheme, root)).ok_or(reason),
        only != Some(Only::Chain),
    );
    if let Ok(extent) = inspection.extent {
        let first = if extent.first > 1 { extent.first } else { 0 };
        report.overview.push(format!(
            "Blocks: {first} to {}, in the format {}.",
            extent.tip.number,
            inspection.format.name()
        ));
        if extent.checkpoint > 0 {
            report.overview.push(format!(
                "It has only headers up to block {}, as after a snap sync.",
                extent.checkpoint
            ));
        } else if extent.is_history_dropped {
            report.overview.push("It has only headers before the merge, as after pruning.".into());
        }
        report.start = Some(start(files, inspection, report)?);
    }

    let blocks = findings
        .block_flaws
        .iter()
        .rev()
        .map(|(number, part)| format!("block {number}: its {part} is lost or altered"));
    let logs = findings
        .malformed_logs
        .iter()
        .map(|block| format!("the trie log of block {block} is malformed"));
    report.fault_lines =
        first_lines(flaws.iter().map(|flaw| describe(*flaw)).chain(logs), "and more");
    report.fault_lines.extend(first_lines(blocks, "and more in the blocks"));
    report.fault_lines.extend(fault_lines(&findings.tally.findings, scheme));
    report.not_checked = not_checked(inspection, only, report.faults);
    let flat_state = inspection.extent.ok().map(|_| match &inspection.state {
        Some(state) if state.flat == FlatExtent::Whole => FlatState::Checked,
        Some(_) => FlatState::Unfinished,
        None => FlatState::Absent,
    });
    let (findings, fault_lines) = (findings.tally.findings.clone(), report.fault_lines.clone());
    report.details = Details::new(BesuDetails {
        format: inspection.format.name(),
        findings,
        fault_lines,
        flat_state,
        no_state,
    });
    Ok(())
}

fn describe(flaw: Flaw) -> String {
    match flaw {
        Flaw::MetadataFile => {
            format!("{} is lost, unreadable, or of another format", metadata::FILE)
        }
        Flaw::HeadPointer => {
            "the pointer to the head is lost, or is not at the end of the chain".into()
        }
        Flaw::Variable(name) => format!("the variable {name} is malformed"),
        Flaw::StateNotes => "the notes of which block the state is of are lost or wrong".into(),
        Flaw::FlatMode => "the note of how much flat state there is is malformed".into(),
        Flaw::NoRoll => "the state is not the head's, and no trie logs lead from it to that".into(),
        Flaw::TrieLog(number) => {
            format!("the trie log of block {number} is lost or wrong, so no reorg can go below it")
        }
    }
}

fn start(files: &Files, inspection: &Inspection, report: &Report) -> Result<Start, Error> {
    let (flaws, faults) = (&inspection.flaws, report.faults);
    let has_head = match inspection.tip {
        Some(tip) => files.total_difficulty(tip.hash)?.is_some() && files.canonical(0)?.is_some(),
        None => false,
    };
    let is_fatal =
        |flaw: &Flaw| matches!(flaw, Flaw::MetadataFile | Flaw::FlatMode | Flaw::Variable(_));
    let fails = !has_head || flaws.iter().any(is_fatal);
    let hazards = [
        (fails, "fails", "refuse to start"),
        (
            flaws.contains(&Flaw::HeadPointer),
            "old_head",
            "go back to an older block, or to its genesis",
        ),
        (
            flaws.contains(&Flaw::NoRoll),
            "no_state",
            "find no state for its head, and import no block",
        ),
        (
            faults.nodes + faults.flat + faults.codes > 0,
            "wrong_root",
            "reject the first block that needs a damaged value",
        ),
        (
            report.damage.iter().any(|own| own.loses_values()),
            "unchecked_reads",
            "read damaged files without noticing",
        ),
    ];
    let hazards = hazards.into_iter().filter(|(applies, ..)| *applies);
    let hazards = hazards.map(|(_, word, phrase)| Term::new(word, phrase)).collect();
    let starts_at = inspection.tip.filter(|_| !fails).map(|tip| tip.number);
    Ok(Start { starts_at, rewind: 0, erases: 0, hazards })
}

fn not_checked(inspection: &Inspection, only: Option<Only>, faults: FaultCounts) -> Vec<Term> {
    let has_chain = inspection.extent.is_ok();
    let terms = [
        (inspection.root().is_none() || only == Some(Only::Chain), Unchecked::State.term()),
        (faults.nodes > 0, Unchecked::BelowHoles.term()),
        (!has_chain || only == Some(Only::State), Unchecked::Blocks.term()),
        (
            inspection.state.is_some(),
            Term::new("old_trie_logs", "the values in trie logs before the head's"),
        ),
        (
            inspection.format != Format::Bonsai,
            Term::new(Unchecked::OldStates, "the states of older blocks"),
        ),
        (true, Term::new(Unchecked::Indexes, "the indexes of transactions, and access lists")),
        (
            true,
            Term::new("seals", "the seals of BFT headers and revert reasons, which no hash covers"),
        ),
    ];
    terms.into_iter().filter(|(applies, _)| *applies).map(|(_, term)| term).collect()
}
