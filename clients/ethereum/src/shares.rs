//! Shares out the spans of a round among jobs, by the bytes that any copy of the state has there.

use std::sync::Arc;

use reknit_mend::RecoverySource;
use reknit_sweep::{Column, Scheme, Span};

const MAX_JOB_BYTES: u64 = 32 << 20;
const MIN_JOB_BYTES: u64 = 1 << 20;
/// Enough that no worker idles for long at the end.
const JOBS_PER_WORKER: usize = 4;
/// Reaching a span and opening its cursors costs as much as sweeping this many bytes.
const SPAN_BYTES: u64 = 24 << 10;

/// The jobs of one round, while they are cut.
pub struct Shares<'a> {
    /// The state that is swept, and then those that may have what it has lost.
    copies: &'a [Arc<dyn RecoverySource>],
    scheme: Scheme,
    job_bytes: u64,
    job_spans: usize,
    jobs: Vec<Vec<Span>>,
}

impl<'a> Shares<'a> {
    /// The spans of each job. `spans` are in order.
    pub fn of(
        spans: &[Span],
        copies: &'a [Arc<dyn RecoverySource>],
        scheme: Scheme,
        workers: usize,
    ) -> Vec<Vec<Span>> {
        let job_count = workers * JOBS_PER_WORKER;
        let job_spans = spans.len().div_ceil(job_count);
        let mut shares = Self { copies, scheme, job_bytes: 0, job_spans, jobs: Vec::new() };
        if let Some(hull) = hull(spans) {
            let (_, bytes) = shares.largest_copy(hull);
            shares.job_bytes = (bytes / job_count as u64).clamp(MIN_JOB_BYTES, MAX_JOB_BYTES);
            shares.add(spans);
        }
        shares.jobs
    }

    fn add(&mut self, spans: &[Span]) {
        let Some(hull) = hull(spans) else { return };
        let (copy, bytes) = self.largest_copy(hull);
        if spans.len() == 1 {
            let parts = hull.split(self.job_bytes, |part| bytes_in(copy, part));
            self.jobs.extend(parts.into_iter().map(|(part, _)| vec![part]));
        } else if bytes > self.job_bytes || spans.len() > self.job_spans {
            let (lower, upper) = spans.split_at(spans.len() / 2);
            self.add(lower);
            self.add(upper);
        } else if self.scheme == Scheme::Path && has_narrow_gaps(spans, hull, bytes) {
            self.jobs.push(vec![hull]);
        } else {
            self.jobs.push(spans.to_vec());
        }
    }

    fn largest_copy(&self, span: Span) -> (&'a dyn RecoverySource, u64) {
        let sized = self.copies.iter().map(|copy| (&**copy, bytes_in(&**copy, span)));
        sized.max_by_key(|(_, bytes)| *bytes).expect("the swept state is one of the copies")
    }
}

fn hull(spans: &[Span]) -> Option<Span> {
    Some(Span { first: spans.first()?.first, last: spans.last()?.last })
}

/// Whether sweeping the gaps between `spans` costs less than reaching each of them.
fn has_narrow_gaps(spans: &[Span], hull: Span, hull_bytes: u64) -> bool {
    let covered: f64 = spans.iter().map(Span::share_of_accounts).sum();
    let gaps = 1.0 - covered / hull.share_of_accounts().max(f64::MIN_POSITIVE);
    gaps * hull_bytes as f64 <= (spans.len() as u64 * SPAN_BYTES) as f64
}

fn bytes_in(copy: &dyn RecoverySource, span: Span) -> u64 {
    let columns = [Column::AccountNodes, Column::StorageNodes, Column::Accounts, Column::Slots];
    columns.iter().map(|column| copy.size(*column, &span.keys_in(*column))).sum()
}
