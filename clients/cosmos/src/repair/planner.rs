//! Runs the check, the steps of the repair, and a check of what they would leave.

use std::sync::Arc;

use reknit_driver::{
    Damage, Details, Discard, Error, FaultCounts, Job, NamedCopy, Proposal, Session, Sources,
    Summary, Workspace,
};
use reknit_exchange::{ChangeSet, NewFiles};
use reknit_kv::CancellationToken;
use reknit_lsm::{Layer, Replay, Rewrite};
use serde_json::json;

use super::app::AppRepair;
use super::draft::{Draft, Staged};
use super::outcome::{self, CosmosReadBack};
use super::{blocks, consensus, history, records};
use crate::check::{CosmosCheck, Purpose};
use crate::error::Refusal;
use crate::files::{Files, STATE};
use crate::findings::Findings;
use crate::sources::{NodeCopy, Rpc, Source, Wal};

pub async fn plan(
    session: &Session,
    wanted: Sources,
    copies: Vec<NamedCopy>,
) -> Result<Proposal, Error> {
    let has_peers = !wanted.peers.is_empty() || wanted.peer_table.is_some();
    let (location, setup, to_height) =
        (session.location.clone(), session.setup.clone(), wanted.to_height);
    let discards_history = wanted.discard.contains(&Discard::History);
    let has_sources = !copies.is_empty() || !wanted.rpc.is_empty();
    // A mistyped folder or endpoint is refused before the check, which may take long.
    let open = session.blocking("open databases", move |cancel| {
        // Writes that follow lost ones in a log are kept, since all that matters is proved anyway.
        let files = Files::open(&setup.disk(), &location, Replay::Everything)?;
        let sources = open_sources(&files, &wanted, copies, cancel)?;
        Ok((CosmosCheck::open(files, &setup, Purpose::Repair, None)?, Arc::new(sources)))
    });
    let (check, sources) = open.await?;
    let (found, diagnosis) = session.check(check.clone()).await?;
    if to_height.is_some() || found.is_complete() {
        diagnosis.ensure_proved()?;
    }
    let mut summary = Summary::unchanged(found);
    if summary.found.is_complete() && to_height.is_none() {
        let read_back =
            Box::new(CosmosReadBack { diagnosis, has_sources, focus: None, _patches: None });
        return Ok(Proposal { summary, changes: None, read_back });
    }

    let job = Steps {
        check: check.clone(),
        mends_app: diagnosis.legacy_stores.is_empty(),
        findings: Arc::new(diagnosis.findings.clone()),
        sources: sources.clone(),
        workspace: session.workspace.clone(),
        to_height,
        discards_history,
    };
    let mut staged = None;
    session.run_jobs([job], async |output| staged = Some(output)).await?;
    let Staged { files, layers, written, steps, set_back_to, refusal, folder } =
        staged.ok_or(Error::INTERRUPTED)?;

    let focus = check.focus.clone();
    // With no key written, a preview would read the very keys that the check has.
    let (mut left, diagnosis) = if layers.iter().all(|layer| layer.bytes() == 0) {
        (summary.found.clone(), diagnosis)
    } else {
        let (setup, earlier) = (session.setup.clone(), focus.clone());
        let preview = session.blocking("open preview", move |_| {
            CosmosCheck::open(files, &setup, Purpose::Preview, earlier)
        });
        session.check(preview.await?).await?
    };
    left.faults.files = 0;
    if let Some(loss) = summary.found.loss_in(&left) {
        let found = summary.found.clone();
        outcome::leave(&mut summary, found, has_sources);
        summary.notes.push(format!("A plan was withheld, since the node would then {loss}."));
        let read_back =
            Box::new(CosmosReadBack { diagnosis, has_sources, focus: None, _patches: None });
        return Ok(Proposal { summary, changes: None, read_back });
    }
    outcome::leave(&mut summary, left, has_sources);
    summary.written = FaultCounts { files: summary.found.faults.files, ..written };
    summary.details = Details::new(json!({"set_back_to": set_back_to, "step_lines": steps}));
    summary.step_lines = steps;
    summary.notes = side_losses(&check.files, &summary.found.damage).chain(refusal).collect();
    if !summary.is_complete() {
        if has_peers {
            summary.notes.push("Peers serve no Cosmos node, and were not asked.".into());
        }
        summary.peer_trouble = sources.iter().filter_map(|source| source.trouble()).collect();
    }
    let mut changes = None;
    if summary.has_writes() {
        let damage = summary.found.damage.clone();
        changes = Some(
            session
                .blocking("plan files", move |_| new_files(&check.files, &layers, &damage))
                .await?,
        );
    }
    let read_back =
        Box::new(CosmosReadBack { diagnosis, has_sources, focus, _patches: Some(folder) });
    Ok(Proposal { summary, changes, read_back })
}

fn open_sources(
    files: &Files,
    wanted: &Sources,
    copies: Vec<NamedCopy>,
    cancel: &CancellationToken,
) -> Result<Vec<Box<dyn Source>>, Error> {
    let mut sources: Vec<Box<dyn Source>> = vec![Box::new(Wal::new(&files.home.data))];
    for NamedCopy { path, database } in copies {
        let copy = database
            .and_then(|copy| copy.downcast::<Files>().map_err(|_| Refusal::OtherClient.into()));
        sources.push(Box::new(NodeCopy(*copy.map_err(|error| Error::Source(path, error.into()))?)));
    }
    for url in &wanted.rpc {
        let header = files.blocks().header(files.blocks().extent()?.height)?;
        let chain_id = header.as_ref().map(|header| header.chain_id.as_str());
        sources.push(Box::new(Rpc::connect(url, chain_id, wanted.patience, cancel)?));
    }
    Ok(sources)
}

/// All steps, as one supervised job. A second attempt starts with an empty draft.
#[derive(Clone)]
struct Steps {
    check: Arc<CosmosCheck>,
    findings: Arc<Findings>,
    sources: Arc<Vec<Box<dyn Source>>>,
    workspace: Arc<Workspace>,
    to_height: Option<u64>,
    discards_history: bool,
    /// False if a store is in the legacy format, which a set-back would get wrong.
    mends_app: bool,
}

impl Job for Steps {
    type Output = Staged;

    fn run(&self, cancel: &CancellationToken) -> Result<Staged, Error> {
        let Self { check, findings, .. } = self;
        let mut draft = Draft::new(&check.files, &self.sources, &self.workspace, cancel)?;
        blocks::mend(&mut draft, &check.inspection, &findings.faulty_spans)?;
        records::mend(&mut draft, &findings.faulty_spans)?;
        // After a wrong binary, the state holds that binary's app hash.
        let is_state_rebuilt = consensus::mend(&mut draft, self.to_height.is_some())?;
        if self.mends_app {
            history::mend(&mut draft, check, findings)?;
            let mut repair = AppRepair::new(&draft, check, findings)?;
            match self.to_height {
                Some(version) => repair.set_back_to(&mut draft, version)?,
                None => repair.mend(&mut draft, is_state_rebuilt)?,
            }
            if self.discards_history {
                history::discard(&mut draft, check, findings)?;
            }
        }
        draft.finish()
    }
}

/// A sentence for each database whose lost keys nothing can restore, and the node runs without.
fn side_losses<'a>(files: &'a Files, damage: &'a [Damage]) -> impl Iterator<Item = String> + 'a {
    let has_losses = |index: &usize| {
        files.databases.damage_in(*index, damage).iter().any(|damage| damage.lost.is_some())
    };
    (STATE + 1..files.databases.folders.len()).filter(has_losses).map(|index| {
        format!(
            "{:?} may have lost keys, which the node runs without.",
            files.databases.folders[index]
        )
    })
}

fn new_files(files: &Files, layers: &[Layer], damage: &[Damage]) -> Result<ChangeSet, Error> {
    let mut databases: Vec<Box<dyn NewFiles>> = Vec::new();
    for (index, (database, layer)) in files.databases.iter().zip(layers).enumerate() {
        databases.push(Box::new(Rewrite::plan(
            database,
            layer,
            &files.databases.damage_in(index, damage),
        )?));
    }
    Ok(ChangeSet { databases, folders: Vec::new(), note: serde_json::Value::Null })
}
