//! Rows of results, as text and JSON.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::child::Sample;

/// One contestant's runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Series {
    pub values: Vec<f64>,
    pub peak_anon_bytes: u64,
}

impl Series {
    pub fn push(&mut self, sample: &Sample) {
        self.values.push(sample.seconds);
        self.peak_anon_bytes = self.peak_anon_bytes.max(sample.peak_anon_bytes);
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self { values: self.values.iter().map(|value| value * factor).collect(), ..*self }
    }

    pub fn median(&self) -> f64 {
        let mut sorted = self.values.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
    }

    fn describe(&self, unit: &str) -> String {
        let [low, high] =
            [f64::min, f64::max].map(|pick| self.values.iter().copied().fold(self.median(), pick));
        let (runs, megabytes) = (self.values.len(), self.peak_anon_bytes / 1_000_000);
        format!(
            "{:.3} {unit} ({low:.3} to {high:.3}, {runs} runs), {megabytes} MB anonymous",
            self.median()
        )
    }
}

/// Lower values are better in every row.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    work: String,
    against: String,
    pub unit: String,
    reknit: Series,
    reference: Series,
    /// The reference's median over reknit's, so higher is better.
    ratio: f64,
    target: f64,
}

impl Row {
    pub fn new(
        work: &str,
        reknit: &Series,
        against: &str,
        reference: &Series,
        target: f64,
    ) -> Self {
        let ratio = reference.median() / reknit.median();
        let (reknit, reference) = (reknit.clone(), reference.clone());
        Self {
            work: work.into(),
            against: against.into(),
            unit: "s".into(),
            reknit,
            reference,
            ratio,
            target,
        }
    }

    /// A contestant's peak memory against its limit.
    pub fn memory(work: &str, series: &Series, limit_mb: f64) -> Self {
        let peak = Series { values: vec![series.peak_anon_bytes as f64 / 1e6], ..*series };
        let limit = Series { values: vec![limit_mb], ..Series::default() };
        Self::new(work, &peak, "the limit", &limit, 1.0).in_unit("MB")
    }

    pub fn in_unit(self, unit: &str) -> Self {
        Self { unit: unit.into(), ..self }
    }

    pub fn print(&self, json: bool) {
        if json {
            return println!("{}", serde_json::json!(self));
        }
        let verdict = if self.ratio >= self.target { "met" } else { "MISSED" };
        println!(
            "{}, against {}: {:.2}x, target {:.2}x, {verdict}",
            self.work, self.against, self.ratio, self.target
        );
        println!("  reknit     {}", self.reknit.describe(&self.unit));
        println!("  reference  {}", self.reference.describe(&self.unit));
    }
}

/// No rows if that group never ran.
pub fn load(path: &Path) -> Result<Vec<Row>> {
    if path.exists() { Ok(serde_json::from_slice(&std::fs::read(path)?)?) } else { Ok(Vec::new()) }
}
