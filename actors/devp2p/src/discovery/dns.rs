//! Reads lists of nodes from DNS, for as long as the table wants more.

use std::net::SocketAddr;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::RData;
use rand::seq::SliceRandom;
use reknit_supervise::backoff::Backoff;
use tokio::time::sleep;

use super::list::{Entry, List};
use super::outlet::{Finder, Outlet};
use crate::reach::Reach;

/// Mainnet's list has about 3,000 nodes.
const MAX_LOOKUPS: usize = 20_000;
const MAX_PENDING: usize = 4096;
/// The given list, and those that it links to.
const MAX_LISTS: usize = 8;
/// Entries in a row that cannot be had. A list is then being replaced, or DNS is down.
const MAX_MISSES: usize = 16;
/// As geth.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(30 * 60);
const RETRY: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_secs(60));

pub async fn follow(list: List, server: Option<SocketAddr>, outlet: Outlet) {
    let mut failures = 0;
    loop {
        outlet.wanted().await;
        let trouble = read_all(&list, server, &outlet).await.err();
        failures = if trouble.is_some() { failures + 1 } else { 0 };
        outlet.report(Finder::Dns, trouble).await;
        sleep(if failures == 0 { READ_AGAIN_AFTER } else { RETRY.after(failures) }).await;
    }
}

async fn read_all(first: &List, server: Option<SocketAddr>, outlet: &Outlet) -> Result<(), String> {
    let resolver = resolver(server).map_err(|error| format!("cannot use DNS: {error}"))?;
    let mut lists = vec![first.clone()];
    let mut outcome = Ok(());
    let mut next = 0;
    while let Some(list) = lists.get(next).cloned() {
        let read = read(&resolver, &list, &mut lists, outlet).await;
        outcome = outcome.and(read.map_err(|why| format!("the list at {} {why}", list.domain)));
        next += 1;
    }
    outcome
}

/// Goes through one list in random order, so that its readers do not all dial the same nodes.
async fn read(
    resolver: &TokioResolver,
    list: &List,
    lists: &mut Vec<List>,
    outlet: &Outlet,
) -> Result<(), String> {
    let texts = lookup(resolver, &list.domain).await;
    let texts = texts.map_err(|error| format!("cannot be read: {error}"))?;
    let top = texts.iter().find_map(|text| list.open(text));
    let mut pending = top.ok_or("has no root that is signed by the key in its URL")?;
    let mut misses = 0;
    for _ in 0..MAX_LOOKUPS {
        let Some(hash) = pending.pop() else { break };
        outlet.wanted().await;
        let texts = lookup(resolver, &format!("{hash}.{}", list.domain)).await.unwrap_or_default();
        let entry = texts.iter().find_map(|text| Entry::decode(&hash, text));
        misses = if entry.is_some() { 0 } else { misses + 1 };
        match entry {
            Some(Entry::Branch(mut children)) => {
                children.shuffle(&mut rand::rng());
                pending.extend(children);
                pending.truncate(MAX_PENDING);
            }
            Some(Entry::Node(node)) if Reach::of(node.ip).is_some() => outlet.offer(node).await,
            Some(Entry::Link(link)) if lists.len() < MAX_LISTS && !lists.contains(&link) => {
                lists.push(link);
            }
            None if misses >= MAX_MISSES => return Err("has entries missing or altered".into()),
            _ => {}
        }
    }
    Ok(())
}

fn resolver(server: Option<SocketAddr>) -> Result<TokioResolver, hickory_resolver::net::NetError> {
    let Some(address) = server else { return TokioResolver::builder_tokio()?.build() };
    let mut server = NameServerConfig::udp_and_tcp(address.ip());
    server.connections.iter_mut().for_each(|connection| connection.port = address.port());
    let config = ResolverConfig::from_name_servers(vec![server]);
    TokioResolver::builder_with_config(config, TokioRuntimeProvider::default()).build()
}

/// The TXT records of `name`. A long one comes in several strings.
async fn lookup(resolver: &TokioResolver, name: &str) -> Result<Vec<String>, String> {
    let found = resolver.txt_lookup(format!("{name}.")).await.map_err(|error| {
        if error.is_no_records_found() { "DNS has no such name".into() } else { error.to_string() }
    })?;
    let texts = found.answers().iter().filter_map(|record| match &record.data {
        RData::TXT(text) => String::from_utf8(text.txt_data.concat()).ok(),
        _ => None,
    });
    Ok(texts.collect())
}
