//! The time to sign, beside the bare `frost` calls. The whole roster runs in this process, each
//! node with its own data directory and its own libp2p swarm on loopback.
//!
//! `REKNIT_RUNS` sets the number of signatures, which is 9. An argument names one scheme.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use frost_core::keys::{IdentifierList, KeyPackage, generate_with_dealer};
use frost_core::{Ciphersuite, SigningPackage, round1, round2};
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use rand_core::OsRng;
use reknit_guardian::{
    Bundle, DEFAULT_FLOOR, Event, GuardianStore, Guardians, Key, Offer, Outcome, Record, Scheme,
    Setup, Timing, Turn,
};
use reknit_net::{Identity, NetConfig, Network};
use reknit_store::DataDir;
use reknit_supervise::Scope;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Approve;

impl Turn for Approve {
    fn take(&self, _: Offer) -> BoxFuture<'static, Outcome> {
        ready(Outcome::approved("")).boxed()
    }
}

struct Stopwatch(Instant, ProcessTime);

/// Wall time, and the CPU time of the whole process.
type Lap = [Duration; 2];

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now(), ProcessTime::now())
    }

    fn lap(&self) -> Lap {
        [self.0.elapsed(), self.1.elapsed()]
    }
}

fn main() -> Result<()> {
    println!(
        "| Scheme | Guardians | Work | Wall, ms | CPU, ms | Load |\n|---|---|---|---|---|---|"
    );
    let named = std::env::args().find_map(|word| word.parse().ok());
    for scheme in named.map_or(vec![Scheme::Ed25519, Scheme::Bip340], |scheme| vec![scheme]) {
        for guardians in [5, 50] {
            let row = |work: &str, laps: &[Lap]| {
                let [wall, cpu] = [0, 1].map(|column| summary(laps.iter().map(|lap| lap[column])));
                let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
                let load = load.split(' ').next().unwrap_or_default();
                println!("| {scheme} | {guardians} | {work} | {wall} | {cpu} | {load} |");
            };
            let bare = match scheme {
                Scheme::Ed25519 => bare::<frost_ed25519::Ed25519Sha512>(guardians),
                _ => bare::<frost_secp256k1_tr::Secp256K1Sha256TR>(guardians),
            };
            row("bare frost", &bare?);
            actix::System::new().block_on(roster(scheme, guardians, row))?;
        }
    }
    Ok(())
}

fn runs() -> usize {
    std::env::var("REKNIT_RUNS").ok().and_then(|runs| runs.parse().ok()).unwrap_or(9).max(1)
}

/// The median, and the range.
fn summary(times: impl Iterator<Item = Duration>) -> String {
    let mut times: Vec<_> = times.map(|time| time.as_secs_f64() * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    format!("{:.1} ({:.1}–{:.1})", times[times.len() / 2], times[0], times[times.len() - 1])
}

/// Each signer's two rounds and the aggregation, one after another, with nothing encoded.
fn bare<C: Ciphersuite>(guardians: usize) -> Result<Vec<Lap>> {
    let threshold = guardians / 2 + 1;
    let ids = IdentifierList::Default;
    let (shares, public) =
        generate_with_dealer::<C, _>(guardians as u16, threshold as u16, ids, &mut OsRng)?;
    let mut signers = BTreeMap::new();
    for (id, share) in shares.into_iter().take(threshold) {
        signers.insert(id, KeyPackage::try_from(share)?);
    }
    let mut laps = Vec::new();
    for _ in 0..runs() {
        let watch = Stopwatch::start();
        let mut nonces = BTreeMap::new();
        let mut commitments = BTreeMap::new();
        for (id, signer) in &signers {
            let (nonce, commitment) = round1::commit(signer.signing_share(), &mut OsRng);
            nonces.insert(*id, nonce);
            commitments.insert(*id, commitment);
        }
        let package = SigningPackage::new(commitments, b"pay 5 to carol");
        let mut parts = BTreeMap::new();
        for (id, signer) in &signers {
            parts.insert(*id, round2::sign(&package, &nonces[id], signer)?);
        }
        frost_core::aggregate(&package, &parts, &public)?;
        laps.push(watch.lap());
    }
    Ok(laps)
}

async fn roster(scheme: Scheme, guardians: usize, row: impl Fn(&str, &[Lap])) -> Result<()> {
    let scope = Scope::default();
    let folder = tempfile::tempdir()?;
    let nodes = start_roster(&scope, folder.path(), guardians).await?;
    let coordinator = &nodes[0].0;
    let mut events = coordinator.subscribe();
    while !matches!(events.recv().await?, Event::PassEnded { .. }) {}

    let watch = Stopwatch::start();
    let key = coordinator.generate_key(scheme).await?;
    row("generate the key", &[watch.lap()]);

    for down in [0, 2] {
        for (_, node_scope) in &nodes[1..=down] {
            node_scope.shutdown().await;
        }
        let mut laps = Vec::new();
        for run in 0..runs() {
            // The requests fall at different points of the pass and the pause.
            tokio::time::sleep(Duration::from_millis(730)).await;
            let request = format!("pay {run} to carol, with {down} down");
            let watch = Stopwatch::start();
            let signature = coordinator.sign(request.clone()).await?.signature().await?;
            laps.push(watch.lap());
            key.verify(request.as_bytes(), &signature)?;
        }
        row(&format!("sign, from the request, with {down} down"), &laps);
    }
    scope.shutdown().await;
    Ok(())
}

/// The coordinator comes first.
async fn start_roster(
    scope: &Scope,
    folder: &std::path::Path,
    guardians: usize,
) -> Result<Vec<(Guardians, Scope)>> {
    let keys: Vec<_> = (0..=guardians).map(|_| Key::generate()).collect();
    let seats = keys[1..].iter().map(Key::public).collect();
    let mut roster = Bundle::founding(Record::first(keys[0].public(), seats, Timing::default()))?;
    for key in &keys[1..] {
        roster = GuardianStore::sign_first(key, &roster, DEFAULT_FLOOR)?;
    }
    let mut nodes = Vec::new();
    let mut coordinator = Vec::new();
    for key in keys {
        let scope = scope.child();
        let datadir = DataDir::open(folder.join(key.public().to_string()))?;
        let network = Network::start(&scope, &Identity::generate(), &NetConfig::default()).await?;
        let mut setup = Setup::default();
        setup.key = Some(key);
        setup.roster = Some(roster.clone());
        setup.turn = Arc::new(Approve);
        setup.peers = coordinator.clone();
        if nodes.is_empty() {
            coordinator = network.listening().into();
        }
        nodes.push((Guardians::start(&scope, &datadir, network.transport(), setup).await?, scope));
    }
    Ok(nodes)
}
