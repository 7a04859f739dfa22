//! The collection's log lines. Their opening words, levels and fields are Bifrost's, so that
//! operators' alerts carry over.

use super::schedule::MAX_REQUESTS;
use crate::report::{Counts, Reason, Report};

/// The name of Bifrost's logger, by which alerts may pick its lines.
const MODULE: &str = "attestation_gossip";

pub fn group_ended(round: u32, group: Counts) {
    let Counts { requests, completed_non_empty, completed_empty, failed, partial } = group;
    tracing::info!(
        module = %MODULE,
        peers = requests,
        completed_empty,
        completed_non_empty,
        failed,
        partial,
        outcome = %group.outcome(),
        round,
        "startup attestation state group completed"
    );
}

pub fn collection_ended(Report { outcome, reason, counts }: Report) {
    let Counts { requests, completed_non_empty, completed_empty, failed, partial } = counts;
    let advice = match reason {
        Reason::WindowExhausted | Reason::RequestsExhausted => {
            "; to collect again, restart the node once its peers are serving"
        }
        _ => "",
    };
    // A level must be a constant.
    macro_rules! last_line {
        ($level:ident) => {
            tracing::$level!(
                module = %MODULE,
                %reason,
                %outcome,
                requests,
                request_limit = MAX_REQUESTS,
                completed_empty,
                completed_non_empty,
                failed,
                partial,
                "startup attestation state collection ended; snapshots do not prove complete \
                 evidence{advice}"
            )
        };
    }
    if completed_empty + completed_non_empty == 0 {
        last_line!(warn);
    } else {
        last_line!(info);
    }
}
