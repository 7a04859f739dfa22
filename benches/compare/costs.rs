//! What contestants use besides time: CPU, read calls and bytes read.

use std::cell::RefCell;

use anyhow::Result;

use crate::child::Usage;
use crate::contest::{Contestant, interleave};
use crate::report::{Row, Series};

/// One contestant's runs.
pub struct Costs {
    pub time: Series,
    usages: Vec<Usage>,
}

/// One kind of cost.
#[derive(Clone, Copy)]
pub enum Cost {
    Cpu,
    ReadCalls,
    /// From the page cache or the disk.
    Bytes,
}

impl Costs {
    pub fn of(&self, cost: Cost) -> Series {
        let value = |usage: &Usage| match cost {
            Cost::Cpu => usage.cpu_seconds,
            Cost::ReadCalls => usage.read_calls as f64 / 1e3,
            Cost::Bytes => usage.requested_bytes as f64 / 1e6,
        };
        Series { values: self.usages.iter().map(value).collect(), ..self.time.clone() }
    }
}

impl Cost {
    pub fn row(self, work: &str, ours: &Costs, against: &str, theirs: &Costs, target: f64) -> Row {
        let (name, unit) = match self {
            Self::Cpu => ("CPU time", "s"),
            Self::ReadCalls => ("read calls", "thousand"),
            Self::Bytes => ("bytes read", "MB"),
        };
        let work = format!("{work}, {name}");
        Row::new(&work, &ours.of(self), against, &theirs.of(self), target).in_unit(unit)
    }
}

/// As [`interleave`].
pub fn costs_of<const N: usize>(
    runs: usize,
    contestants: [Contestant<'_>; N],
) -> Result<[Costs; N]> {
    let usages: [RefCell<Vec<Usage>>; N] = std::array::from_fn(|_| RefCell::default());
    let watched: [_; N] = std::array::from_fn(|index| {
        let (contestant, usages) = (contestants[index], &usages[index]);
        move || contestant().inspect(|sample| usages.borrow_mut().push(sample.usage))
    });
    let times = interleave(runs, watched.each_ref().map(|own| own as Contestant<'_>))?;
    Ok(std::array::from_fn(|index| Costs {
        time: times[index].clone(),
        usages: usages[index].take(),
    }))
}
