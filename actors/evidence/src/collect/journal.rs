//! The collection's log lines, under Bifrost's names, so that operators' alerts carry over.

use crate::report::{Counts, Reason, Report};

pub fn group_ended(round: u32, group: Counts) {
    let Counts { requests, completed_non_empty, completed_empty, failed, partial } = group;
    tracing::info!(
        round,
        requests,
        completed_non_empty,
        completed_empty,
        failed,
        partial,
        "evidence group ended"
    );
}

pub fn collection_ended(Report { outcome, reason, counts }: Report) {
    let Counts { requests, completed_non_empty, completed_empty, failed, partial } = counts;
    macro_rules! last_line {
        ($level:ident, $advice:literal) => {
            tracing::$level!(
                %outcome,
                %reason,
                requests,
                completed_non_empty,
                completed_empty,
                failed,
                partial,
                concat!("evidence collection ended; ", $advice)
            )
        };
    }
    match reason {
        Reason::WindowExhausted | Reason::RequestsExhausted => {
            last_line!(warn, "to collect again, restart the node once its peers are serving");
        }
        _ => last_line!(info, "evidence may still be missing"),
    }
}
