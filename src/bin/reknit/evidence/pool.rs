//! `evidence import`, `export` and `list`, which need no network.

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use reknit::evidence::{Archive, Holding, Tally};
use reknit::store::file;
use serde_json::{Value, json};

use super::setup;
use crate::app::{App, Output};

/// A file is imported from memory, so it may have this size, or twice the pool's if that is more.
const SMALLEST_FILE_LIMIT: ByteSize = ByteSize::gib(1);

/// Opens the pool for `work`, and confirms that it closed whole.
async fn with_archive<T>(app: &App, work: impl AsyncFnOnce(&Archive) -> Result<T>) -> Result<T> {
    let scope = app.scope.child();
    let archive = Archive::open(&scope, &app.datadir()?, setup::configured(app)?).await?;
    let result = work(&archive).await;
    scope.shutdown().await;
    result.and_then(|result| Ok(archive.closed_cleanly().map(|()| result)?))
}

/// These commands work while THORNode is down, without knowing who is active.
async fn read_active_set(archive: &Archive) {
    if let Err(error) = archive.refresh_active_set().await {
        tracing::warn!(%error, "the active set is unknown");
    }
}

pub async fn import(app: &App, path: &Path) -> Result<Output> {
    let limit = SMALLEST_FILE_LIMIT.max(app.settings.evidence.pool_quota * 2u64);
    let mut state = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.as_u64() + 1).read_to_end(&mut state))
        .with_context(|| format!("cannot read {path:?}"))?;
    ensure!(
        state.len() as u64 <= limit.as_u64(),
        "{path:?} is over {limit}: raise evidence.pool_quota"
    );
    let (Tally { accepted, duplicates, rejected, .. }, evicted) =
        with_archive(app, async |archive| {
            read_active_set(archive).await;
            let tally =
                archive.import(state).await.with_context(|| format!("cannot import {path:?}"))?;
            Ok((tally, archive.status().await?.evicted))
        })
        .await?;
    let mut text = format!(
        "Attestations: {accepted} accepted, {duplicates} already held, {rejected} rejected."
    );
    if evicted > 0 {
        write!(text, "\nThe pool is full, so {evicted} were evicted: raise evidence.pool_quota.")?;
    }
    let result = json!({"accepted": accepted, "duplicates": duplicates, "rejected": rejected, "evicted": evicted});
    Output::new(&result, text)
}

pub async fn export(app: &App, path: &Path) -> Result<Output> {
    let exported = with_archive(app, async |archive| Ok(archive.export().await?)).await?;
    let items = exported.items;
    let attestations = exported.attestations;
    let text = format!("Wrote {items} items with {attestations} attestations to {path:?}.");
    if is_stdout(path) {
        let mut stdout = io::stdout();
        let written = io::Write::write_all(&mut stdout, &exported.state);
        written.and_then(|()| io::Write::flush(&mut stdout)).context("cannot write to stdout")?;
        // Anything more on stdout would be taken for data.
        tracing::info!("{text}");
        return Ok(Output::silent());
    }
    // A link, a pipe or a device is written through, and never replaced.
    if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
        fs::write(path, &exported.state).with_context(|| format!("cannot write {path:?}"))?;
    } else {
        file::replace(path, &exported.state)?;
    }
    Output::new(&exported, text)
}

fn is_stdout(path: &Path) -> bool {
    let identify = |file: fs::Metadata| (file.dev(), file.ino());
    let stdout = io::stdout().as_fd().try_clone_to_owned();
    let stdout = stdout.and_then(|stdout| File::from(stdout).metadata()).map(identify);
    stdout.is_ok_and(|stdout| path.metadata().map(identify).is_ok_and(|named| named == stdout))
}

pub async fn list(app: &App) -> Result<Output> {
    let holdings = with_archive(app, async |archive| {
        read_active_set(archive).await;
        Ok(archive.list().await?)
    })
    .await?;
    let mut text = String::new();
    if !holdings.is_empty() {
        text += "KIND         CHAIN      SIGNERS  QUORUM   EXPIRES               BUCKET\n";
    }
    for Holding { id, item, quorum, expires, .. } in &holdings {
        let kind = item.subject.kind().to_string();
        let chain = item.subject.chain();
        let quorum = quorum.map_or("unknown", |reached| if reached { "yes" } else { "no" });
        let signers = item.attestations.len();
        let expires = humantime::format_rfc3339_seconds(*expires);
        writeln!(text, "{kind:12} {chain:10} {signers:7}  {quorum:8} {expires}  {id}")?;
    }
    let attestations: usize = holdings.iter().map(|held| held.item.attestations.len()).sum();
    write!(text, "{} buckets, {attestations} attestations.", holdings.len())?;
    let buckets: Vec<_> = holdings.iter().map(describe).collect();
    Output::new(&json!({"attestations": attestations, "buckets": buckets}), text)
}

fn describe(Holding { id, item, committed, quorum, expires, .. }: &Holding) -> Value {
    json!({
        "kind": item.subject.kind(),
        "chain": item.subject.chain(),
        "bucket": id.to_string(),
        "digest": format!("0x{}", hex::encode(item.subject.digest())),
        "signers": item.attestations.iter().map(|one| one.signer).collect::<Vec<_>>(),
        "committed": committed,
        "quorum": quorum,
        "expires": humantime::format_rfc3339_seconds(*expires).to_string(),
    })
}
