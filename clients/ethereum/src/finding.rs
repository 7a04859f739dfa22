//! A fault of the state as a report shows it, and the sentences about a state.

use alloy_primitives::{Address, B256};
use reknit_driver::{Report, count, first_lines};
use reknit_sweep::{Defect, Fault, Scheme};
use reknit_trie::Nibbles;
use serde::{Deserialize, Serialize};

/// A fault, standing for all like it: the slots of one account, or the accounts of one code.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The first of them.
    #[serde(flatten)]
    pub fault: Fault,
    /// How many there are. It is 0 for a wrong code that no account within reach has.
    pub count: u64,
    /// The address of the fault's account, if the client has stored it.
    pub address: Option<Address>,
}

/// Notes in `report` which state the database holds, or why none was checked. `is_read` is false
/// if the state was left out on request.
pub fn describe_state(
    report: &mut Report,
    state: Result<(Scheme, B256), impl std::fmt::Display>,
    is_read: bool,
) {
    let (scheme, root) = match state {
        Ok(found) => found,
        Err(reason) => {
            report
                .overview
                .push(format!("State: not checked. Unless the damage misleads, {reason}."));
            return;
        }
    };
    let scheme = if scheme == Scheme::Path { "path" } else { "hash" };
    (report.scheme, report.root) = (Some(scheme), Some(root));
    let root = if root.is_zero() { "root unknown".into() } else { root.to_string() };
    report.overview.push(format!("State: {root} ({scheme} scheme)"));
    if is_read {
        let verb = if report.resumed { "Resumed, and read" } else { "Read" };
        let nodes = count(report.nodes_read, "trie node");
        report.overview.push(format!("{verb} {nodes} in {:.1} s.", report.seconds));
    }
}

/// One line for each of the first findings.
pub fn finding_lines(findings: &[Finding]) -> Vec<String> {
    first_lines(findings.iter().map(describe), "and more in the state")
}

/// As [`finding_lines`], for a check. In the hash scheme, a walk names only one of the accounts
/// that share a lost value.
pub fn fault_lines(findings: &[Finding], scheme: Scheme) -> Vec<String> {
    let mut lines = finding_lines(findings);
    let may_be_shared =
        |finding: &Finding| matches!(finding.fault, Fault::Node { .. } | Fault::Code { .. });
    if scheme == Scheme::Hash && findings.iter().any(may_be_shared) {
        lines.push("Other accounts with the same storage or code are affected too.".into());
    }
    lines
}

fn describe(finding: &Finding) -> String {
    let name = |account: B256| match finding.address {
        Some(address) => format!("account {address:#x}"),
        None => format!("the account with hashed address {account}"),
    };
    match finding.fault {
        Fault::Node { defect, hash, account, path } => {
            let affected = match (account, path.is_empty()) {
                (None, true) => "every account".into(),
                (None, false) => {
                    format!("every account whose hashed address starts with {}", hex(&path))
                }
                (Some(account), true) => format!("all storage of {}", name(account)),
                (Some(account), false) => {
                    format!("the hashed slots {}… of {}", hex(&path), name(account))
                }
            };
            format!("{} node {hash}: affects {affected}", adjective(defect))
        }
        Fault::Code { defect, hash, account } => {
            let affected = match (account, finding.count) {
                (None, _) => "any account that has it".into(),
                (Some(account), ..=1) => name(account),
                (Some(account), all) => {
                    format!("{} and {}", name(account), count(all - 1, "other"))
                }
            };
            format!("{} code {hash}: affects {affected}", adjective(defect))
        }
        Fault::FlatAccount { defect, account } => {
            format!("{} flat account: affects {}", adjective(defect), name(account))
        }
        Fault::FlatSlot { defect, account, .. } => {
            let slots = count(finding.count, &format!("{} flat slot", adjective(defect)));
            format!("{slots}: affects {}", name(account))
        }
        other => format!("{other:?}"),
    }
}

fn adjective(defect: Defect) -> &'static str {
    match defect {
        Defect::Missing => "missing",
        Defect::Extra => "extra",
        Defect::Malformed => "malformed",
        _ => "wrong",
    }
}

fn hex(path: &Nibbles) -> String {
    path.iter().fold("0x".into(), |text, nibble| format!("{text}{nibble:x}"))
}
