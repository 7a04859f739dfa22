//! Replaces the damaged files of each database in which no key is lost.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;

use futures::future::LocalBoxFuture;
use reknit_driver::{Action, Error, NextStep, Proposal, ReadBack, Session, Summary};
use reknit_exchange::{ChangeSet, Exchange, NewFiles};
use reknit_kv::CancellationToken;
use reknit_lsm::{Layer, Rewrite};

use crate::check::{CORRUPT_MARKER, FilesCheck, has_marker, loses_keys, restore_advice};

pub async fn plan(session: &Session) -> Result<Proposal, Error> {
    let check = open_check(session).await?;
    let (found, ()) = session.check(check.clone()).await?;
    let mut summary = Summary::unchanged(found);
    summary.remedy =
        Some(NextStep::new(Action::Restore, restore_advice(summary.found.client_name)));
    let plan_files = move |_: &CancellationToken| {
        let mut databases: Vec<Box<dyn NewFiles>> = Vec::new();
        for (index, folder) in check.databases.folders.iter().enumerate() {
            let mut damage = check.databases.damage_in(index, &summary.found.damage);
            let removes_marker = has_marker(folder) && !loses_keys(&damage);
            if loses_keys(&damage) {
                damage.clear();
            }
            let files =
                damage.iter().map(|damage| &damage.file).collect::<BTreeSet<_>>().len() as u64;
            summary.written.files += files;
            summary.left.files -= files;
            if removes_marker {
                summary.left.metadata -= 1;
                summary.step_lines.push(format!("remove {:?}", folder.join(CORRUPT_MARKER)));
            }
            // The first holds the record of every repair.
            if index == 0 || files > 0 || removes_marker {
                let rewrite = Rewrite::plan(&check.databases[index], &Layer::default(), &damage)?;
                databases.push(Box::new(WholeFiles { rewrite, removes_marker }));
            }
        }
        let changes = ChangeSet { databases, folders: Vec::new(), note: serde_json::Value::Null };
        Ok((summary, changes))
    };
    let (summary, changes) = session.blocking("plan files", plan_files).await?;
    let changes = if summary.has_writes() { Some(changes) } else { None };
    Ok(Proposal { summary, changes, read_back: Box::new(FullCheck) })
}

async fn open_check(session: &Session) -> Result<Arc<FilesCheck>, Error> {
    let (location, setup) = (session.location.clone(), session.setup.clone());
    session.blocking("open databases", move |_| FilesCheck::open(&location, &setup)).await
}

struct WholeFiles {
    rewrite: Rewrite,
    removes_marker: bool,
}

impl NewFiles for WholeFiles {
    fn folder(&self) -> &Path {
        self.rewrite.folder()
    }

    fn bytes(&self) -> u64 {
        self.rewrite.bytes()
    }

    fn write(&self, staging: &Path, cancel: &CancellationToken) -> io::Result<BTreeSet<String>> {
        let mut replaced = NewFiles::write(&self.rewrite, staging, cancel)?;
        if self.removes_marker {
            replaced.insert(CORRUPT_MARKER.into());
        }
        Ok(replaced)
    }
}

struct FullCheck;

impl ReadBack for FullCheck {
    fn run<'a>(
        self: Box<Self>,
        session: &'a Session,
        exchange: Option<Exchange>,
        summary: &'a mut Summary,
    ) -> LocalBoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            if exchange.is_some() {
                let (report, ()) = session.check(open_check(session).await?).await?;
                summary.left = report.faults;
                // With this, damage that is left does not pass for new damage of a failing disk.
                summary.found.beyond_repair = report.beyond_repair;
                summary.left_lines = report.fault_lines;
            }
            Ok(())
        })
    }
}
