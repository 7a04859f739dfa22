//! The commands that talk to the roster's nodes.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use reknit::guardian::{Bundle, Client, Error, GuardianStore, Key, Roster, Rule, Status};
use reknit::net::{Identity, Network, PeerAddr};
use serde_json::json;

use super::command::Peers;
use super::command_result::CommandResult;
use super::context::Context;
use super::output::expect_new;
use super::own_key::load_key;
use super::{danger, observe, validator, words};

pub const NO_PEER: &str = "name a node with --peer, or with guardian.peers in the config";

/// The wait before a coordinator that went away is asked again.
pub const RETRY: Duration = Duration::from_millis(500);

/// How long a node has to say why something has failed.
const LAST_WORD: Duration = Duration::from_secs(5);

type Visit<'a> = (&'a PeerAddr, &'a Client, Result<Status, Error>);

/// The stored roster, and lines to its nodes.
pub struct Group {
    pub store: GuardianStore,
    nodes: Vec<(PeerAddr, Client)>,
    _network: Network,
}

impl Group {
    pub async fn new(context: &Context<'_>, peers: &Peers) -> anyhow::Result<Self> {
        let peers = if peers.peers.is_empty() { &context.known_nodes()? } else { &peers.peers };
        let mut config = context.app.settings.net.clone();
        config.listen.clear();
        // A new identity, since the data directory's may belong to a node that is running.
        let network = Network::start(&context.app.scope, &Identity::generate(), &config).await?;
        let line = |peer: &PeerAddr| (peer.clone(), Client::new(network.transport(), peer.clone()));
        Ok(Self {
            store: context.store()?,
            nodes: peers.iter().map(line).collect(),
            _network: network,
        })
    }

    /// Swaps records and votes with each node, and takes its status.
    pub async fn visit(&self) -> anyhow::Result<Vec<Visit<'_>>> {
        Ok(join_all(self.visits()?).await)
    }

    fn visits(&self) -> anyhow::Result<impl Iterator<Item = impl Future<Output = Visit<'_>>>> {
        let group = self.store.roster()?.group();
        Ok(self.nodes.iter().map(move |(peer, client)| async move {
            let status =
                async { client.sync(&self.store).await.and(Ok(client))?.status(group).await };
            (peer, client, status.await)
        }))
    }

    /// None unless it comes soon.
    pub async fn status_of(&self, node: &Client) -> Option<Status> {
        let group = self.store.roster().ok()?.group();
        tokio::time::timeout(LAST_WORD, node.status(group)).await.ok()?.ok()
    }

    /// The line to the coordinator's node. It waits for no other node.
    pub async fn coordinator(&self) -> anyhow::Result<&Client> {
        let mut causes = String::new();
        let mut visits: FuturesUnordered<_> = self.visits()?.collect();
        while let Some((peer, client, status)) = visits.next().await {
            match status {
                Ok(status) if status.key == Some(status.head.coordinator) => return Ok(client),
                Ok(_) => causes += &format!("\n{peer}: it is not the coordinator"),
                Err(error) => causes += &format!("\n{peer}: {error}"),
            }
        }
        bail!("a request goes to the coordinator: start its node, or {NO_PEER}{causes}")
    }

    /// Sends a freeze vote that the disk refused, for `cause`.
    async fn spread_unstored(
        &self,
        key: &Key,
        cause: Error,
    ) -> anyhow::Result<(CommandResult, Roster)> {
        let sends = self.nodes.iter().map(async |(peer, client)| {
            let sent = client.freeze(&self.store, key).await;
            sent.inspect_err(|error| tracing::warn!(%peer, "{error}")).ok()
        });
        let rosters: Vec<_> = join_all(sends).await.into_iter().flatten().collect();
        let reached = rosters.len();
        let Some(roster) = rosters.into_iter().max_by_key(|roster| roster.freeze_votes().0) else {
            bail!("the vote is neither stored nor sent ({cause}): mend the disk, or {NO_PEER}");
        };
        let mut result = words::tally(&roster);
        result.text += &format!(
            "\nSent to {reached} of {} nodes, where it counts, but not stored here: {cause}\n\
             Mend the disk. This guardian's node then stores the vote by itself.",
            self.nodes.len()
        );
        result.json["reached"] = reached.into();
        result.json["stored"] = false.into();
        Ok((result, roster))
    }

    /// Sends what is stored to each node, and says how far it got.
    pub async fn spread(&self) -> anyhow::Result<CommandResult> {
        let visits = self.visit().await?;
        let mut result = words::tally(&self.store.roster()?);
        let reached = visits.iter().filter(|(.., status)| status.is_ok()).count();
        for (peer, _, status) in &visits {
            if let Err(error) = status {
                tracing::warn!(%peer, "{error}");
            }
        }
        result.text += &match visits.len() {
            0 => format!("\nStored, but sent nowhere. To send it, {NO_PEER}."),
            asked => format!("\nStored, and sent to {reached} of {asked} nodes."),
        };
        result.json["reached"] = reached.into();
        result.complete = reached > 0 || visits.is_empty();
        Ok(result)
    }
}

pub async fn submit(
    context: &Context<'_>,
    files: &[PathBuf],
    peers: &Peers,
) -> anyhow::Result<CommandResult> {
    let group = Group::new(context, peers).await?;
    let bundles = files.iter().map(|file| Bundle::load(file)).collect::<Result<Vec<_>, _>>()?;
    let mut all: Option<Bundle> = None;
    for (file, bundle) in files.iter().zip(bundles) {
        group.store.merge(&bundle).with_context(|| format!("{file:?}"))?;
        match &mut all {
            Some(all) => all.combine(bundle)?,
            None => all = Some(bundle),
        }
    }
    let all = all.context("name a file")?;
    // Once more together, since only so many unfinished proposals are kept in between.
    group.store.merge(&all)?;
    let result = group.spread().await?;
    let (roster, (subject, _)) = (group.store.roster()?, all.subject()?);
    let held =
        roster.open().iter().chain(roster.rivals()).any(|held| held.record == subject.record);
    if !held && roster.record(subject.record.hash()).is_none() {
        ensure!(roster.rivals().is_empty(), Error::from(Rule::Forked));
        let follows = subject.record.parent == Some(roster.head().hash());
        ensure!(follows, Error::from(Rule::NotNext(roster.head().version)));
        bail!("the proposal has too few votes to be passed on: sign it first");
    }
    Ok(result)
}

pub async fn freeze(
    context: &Context<'_>,
    out: Option<&Path>,
    peers: &Peers,
) -> anyhow::Result<CommandResult> {
    out.map(expect_new).transpose()?;
    let group = Group::new(context, peers).await?;
    let key = context.key()?;
    let (mut result, roster) = match store_and_spread_freeze(&group, &key).await {
        Ok(result) => (result, group.store.roster()?),
        Err(error) => match error.downcast()? {
            cause @ Error::Store(_) => group.spread_unstored(&key, cause).await?,
            other => return Err(other.into()),
        },
    };
    if roster.threshold_key().is_some() && !roster.is_frozen() {
        result.text += "\nThis guardian now signs nothing. To freeze the key, more guardians must run \
                        this command. Until they have, --withdraw takes the vote back.";
        if roster.validator_chain().is_some() {
            result.text += &format!(" Once they have, {}.", validator::JAIL);
        }
    }
    out.map(|out| roster.bundle().save(out)).transpose()?;
    Ok(result)
}

pub async fn withdraw_freeze(
    context: &Context<'_>,
    out: Option<&Path>,
    peers: &Peers,
) -> anyhow::Result<CommandResult> {
    out.map(expect_new).transpose()?;
    let group = Group::new(context, peers).await?;
    let key = context.key()?;
    group.visit().await?;
    group.store.withdraw_freeze(&key)?;
    let mut result = group.spread().await?;
    let roster = group.store.roster()?;
    let is_withdrawn = !roster.is_frozen();
    result.text += if is_withdrawn {
        "\nThe vote is withdrawn, and this guardian signs again."
    } else {
        "\nThe key was frozen first. The guardians can vote to use it again: `reknit guardian unfreeze`."
    };
    result.complete &= is_withdrawn;
    result.json["withdrawn"] = is_withdrawn.into();
    out.map(|out| roster.bundle().save(out)).transpose()?;
    Ok(result)
}

async fn store_and_spread_freeze(group: &Group, key: &Key) -> anyhow::Result<CommandResult> {
    let epoch = group.store.freeze(key)?.head().epoch;
    let mut result = group.spread().await?;
    // A vote is for one epoch, and the nodes may have known of a later one.
    if group.store.roster()?.head().epoch != epoch {
        group.store.freeze(key)?;
        result = group.spread().await?;
    }
    result.json["stored"] = true.into();
    Ok(result)
}

pub async fn status(context: &Context<'_>, peers: &Peers) -> anyhow::Result<CommandResult> {
    let group = Group::new(context, peers).await?;
    let visits = group.visit().await?;
    let mut result = words::tally(&group.store.roster()?);
    let mut nodes = Vec::new();
    for (peer, _, status) in &visits {
        let (text, node) = match status {
            Ok(status) => {
                (observe::lines(status).join("\n  "), json!({"peer": peer, "status": status}))
            }
            Err(error) => (error.to_string(), json!({"peer": peer, "error": error.to_string()})),
        };
        result.text += &format!("\n\n{peer}\n  {text}");
        nodes.push(node);
    }
    if visits.is_empty() {
        result.text += &format!("\nThat is as stored here. To see the passes, {NO_PEER}.");
    }
    result.json["nodes"] = nodes.into();
    let informed =
        danger::best_informed(visits.iter().filter_map(|(.., status)| status.as_ref().ok()));
    if let Some(count) = informed.and_then(danger::share_count) {
        result.text += &format!("\n\n{count}.");
        result.json["shares"] = observe::shares_json(count);
    }
    for alert in informed.into_iter().flat_map(danger::alerts) {
        result.text += &format!("\nALERT: {alert}.");
    }
    let is_key_lost = informed.is_some_and(danger::is_key_lost);
    result.complete = visits.is_empty() || informed.is_some() && !is_key_lost;
    // The remedy for a lost key takes in that for this guardian's share.
    if let Some(fault) = own_fault(context, &group.store).filter(|_| !is_key_lost) {
        result.text += &format!("\nALERT: {fault}.");
        result.json["own_fault"] = fault.into();
        result.complete = false;
    }
    Ok(result)
}

/// What is wrong with this data directory's files, which its node may be unable to say.
fn own_fault(context: &Context<'_>, store: &GuardianStore) -> Option<String> {
    let lacks_share = || -> anyhow::Result<bool> {
        store.check()?;
        match load_key(context.app, &context.settings)? {
            Some(key) => Ok(store.lacks_share(&key.public())?),
            None => Ok(false),
        }
    };
    match lacks_share() {
        Ok(false) => None,
        Ok(true) => Some(
            "this guardian's share is not here. Delete nothing. Use `reknit guardian restore` if you \
             have a backup, or else start its node and run `reknit guardian claim`"
                .into(),
        ),
        Err(error) => Some(format!("{error:#}")),
    }
}

pub async fn check(
    context: &Context<'_>,
    max_age: Duration,
    peers: &Peers,
) -> anyhow::Result<CommandResult> {
    let group = Group::new(context, peers).await?;
    ensure!(!group.nodes.is_empty(), "only a running node knows: {NO_PEER}");
    let visits = group.visit().await?;
    let roster = group.store.roster()?;
    let mut statuses = Vec::new();
    let mut frozen = roster.is_frozen();
    for (peer, client, status) in visits {
        match status.inspect_err(|error| tracing::warn!(%peer, "{error}")) {
            Ok(status) => statuses.push(status),
            Err(Error::Unreachable(_)) => {}
            // A failing disk, here or there, must not hide a freeze that the node knows of.
            Err(_) => frozen |= client.status(roster.group()).await.is_ok_and(|node| node.frozen),
        }
    }
    frozen |= statuses.iter().any(|status| status.frozen);
    let age = statuses.iter().filter_map(|status| status.in_touch).min();
    let stale = age.is_none_or(|age| age > max_age);
    let informed = danger::best_informed(&statuses);
    let unable = informed.and_then(danger::why_unable).or_else(|| validator::why_unable(&statuses));
    let count = informed.and_then(danger::share_count);
    let mut text = match age.map(words::time) {
        _ if frozen => "frozen: the key must not be used".into(),
        None if statuses.is_empty() => "stale: no node answered".into(),
        None => "stale: no node that answered has been in touch with the roster".into(),
        Some(age) if stale => format!("stale: the last news of the roster is {age} old"),
        _ if let Some(unable) = &unable => format!("cannot sign: {unable}"),
        Some(age) => format!("ok: not frozen, as of {age} ago"),
    };
    if let Some(count) = count {
        text += &format!("\n{count}.");
    } else if roster.threshold_key().is_some() && !statuses.is_empty() {
        text += "\nThe shares have not been counted lately: see that the coordinator runs.";
    }
    let alerts: Vec<String> = informed.into_iter().flat_map(danger::alerts).collect();
    text.extend(alerts.iter().map(|alert| format!("\nALERT: {alert}.")));
    let ok = !frozen && !stale && unable.is_none();
    let age_ms = age.map(|age| age.as_millis() as u64);
    let mut json = json!({"ok": ok, "frozen": frozen, "stale": stale, "age_ms": age_ms});
    if roster.threshold_key().is_some() {
        json["cannot_sign"] = unable.into();
        json["shares"] = count.map(observe::shares_json).into();
        json["alerts"] = alerts.into();
    }
    Ok(CommandResult { complete: ok, ..CommandResult::new(text, json) })
}
