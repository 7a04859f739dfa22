//! What a check or a repair tells an operator of Fukuii, where that differs from geth.

use reknit::check::{DamageKind, Engine, Report};

const DAMAGED_TABLES: &str = "reknit cannot mend these files of RocksDB's, and Fukuii will stop at \
    them. Test the disk and the RAM, then restore a backup or sync again.";

pub fn is_its(report: &Report) -> bool {
    report.engine == Engine::RocksDb
}

/// The last line, if the damage is of a kind that no repair mends.
pub fn beyond_repair(report: &Report) -> Option<&'static str> {
    let has_sound_tables = report.damage.iter().all(|damage| damage.kind == DamageKind::BadLog);
    (is_its(report) && (!has_sound_tables || report.root.is_none())).then_some(DAMAGED_TABLES)
}

/// Puts its name in a line that holds for both clients, and has no path in it.
pub fn rename(report: &Report, line: &str) -> String {
    if is_its(report) { line.replace("geth", "Fukuii") } else { line.into() }
}
