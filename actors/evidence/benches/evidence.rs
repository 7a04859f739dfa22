//! Importing against bare libsecp256k1, ten peers against one, and memory under a flood.
//!
//!     cargo bench -p reknit-evidence --bench evidence -- [--json] [--runs N] [--signers N] [--no-flood]
//!
//! Peers run in a child process, on loopback, over the same libp2p stack as the node.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::rc::Rc;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use futures::{AsyncWriteExt, StreamExt};
use reknit_evidence::testing::{Frames, TestHost, samples};
use reknit_evidence::{
    ActiveSet, Archive, Attestation, Config, Event, Evidence, Item, PROTOCOL, Setup, StaticHost,
};
use reknit_net::{Identity, NetConfig, Network, PeerAddr};
use reknit_store::DataDir;
use reknit_supervise::Scope;
use secp256k1::{Message, PublicKey, ecdsa};
use serde_json::{Value, json};
use tempfile::TempDir;

const ATTESTATIONS: u64 = 200_000;
/// What the slow importer spends on each of the flood's items.
const ADMISSION_DELAY: Duration = Duration::from_millis(3);

fn main() {
    let arguments: Vec<String> = env::args().collect();
    let value = |flag| arguments.iter().skip_while(|argument| *argument != flag).nth(1);
    if let Some(folder) = value("--serve") {
        return actix_rt::System::new().block_on(serve(Path::new(folder)));
    }
    let has = |flag| arguments.iter().any(|argument| argument == flag);
    let runs = value("--runs").map_or(3, |runs| runs.parse().expect("--runs takes a number"));
    let print = |row: Value| match has("--json") {
        true => println!("{row}"),
        false => println!("{row:#}"),
    };
    let signers = value("--signers").map_or(100, |signers| signers.parse().expect("a number"));
    if has("--flood") {
        return print!("{}", flood());
    }
    if !has("--no-flood") {
        // In a process of its own, so that no row's heap counts toward another's peak.
        let mut command = Command::new(env::current_exe().unwrap());
        let row = command.arg("--flood").stderr(Stdio::inherit()).output().unwrap().stdout;
        print(serde_json::from_slice(&row).unwrap());
    }

    let keys: Vec<_> = (0..signers).map(samples::validator).collect();
    let item = |number| {
        let subject = samples::tx("ETH", number, b"=:BTC.BTC:bc1qexample");
        let attestations = keys.iter().map(|key| Attestation::sign(&subject, key)).collect();
        Item::new(subject, attestations)
    };
    let items: Vec<_> = (0..ATTESTATIONS / signers).map(item).collect();
    let work = ["import of 200,000 attestations", "bare libsecp256k1 on the same threads"];
    print(compare(work, runs, || import(&items), || bare(&items)));

    // 90,000 attestations make about one of Bifrost's 10 MB batches.
    let peers = Peers::start(items.chunks(90_000 / (signers as usize + 2)).map(Item::encode_state));
    let collect = |count| collect(&peers.addresses[..count], Duration::ZERO, ATTESTATIONS);
    print(compare(
        ["the same snapshot from ten peers at once", "from one peer"],
        runs,
        || collect(10),
        || collect(1),
    ));
}

fn compare(
    names: [&str; 2],
    runs: usize,
    ours: impl Fn() -> f64,
    theirs: impl Fn() -> f64,
) -> Value {
    let (mut reknit, mut reference, mut peak) = (Vec::new(), Vec::new(), 0);
    let (mut reknit_cpu, mut reference_cpu) = (Vec::new(), Vec::new());
    for _ in 0..runs {
        let start = cpu_seconds();
        let (seconds, bytes) = with_peak_memory(&ours);
        let between = cpu_seconds();
        reknit.push(seconds);
        peak = bytes.max(peak);
        reference.push(theirs());
        reknit_cpu.push(between - start);
        reference_cpu.push(cpu_seconds() - between);
    }
    json!({
        "work": names[0], "reference": names[1],
        "reknit_seconds": reknit, "reference_seconds": reference, "peak_anon_bytes": peak,
        "reknit_cpu_seconds": reknit_cpu, "reference_cpu_seconds": reference_cpu,
    })
}

/// This process's user and system time, which other load on the machine changes little.
fn cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap();
    let fields = stat.rsplit(')').next().unwrap().split_whitespace();
    fields.skip(11).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// Ten peers send 200 MB each of valid evidence, more than the pool holds, to a slow importer.
fn flood() -> Value {
    let item = |number| samples::signed(samples::tx("ETH", number, &[7; 99_700]), 0..1);
    let batch = |index: u64| {
        Item::encode_state(&(index * 100..(index + 1) * 100).map(item).collect::<Vec<_>>())
    };
    let mut peers = Peers::start((0..20).map(batch));
    let (seconds, peak) = with_peak_memory(|| collect(&peers.addresses, ADMISSION_DELAY, 2000));
    let acks = peers.output.by_ref().take(10).map(|line| line.unwrap().parse().unwrap());
    json!({
        "work": "ten peers send 200 MB each to a slow importer", "reference": null,
        "reknit_seconds": [seconds], "reference_seconds": [], "peak_anon_bytes": peak,
        "slowest_ack_seconds": acks.fold(0.0, f64::max),
    })
}

/// Only the verifying: keys are already decompressed and payloads already hashed.
fn bare(items: &[Item]) -> f64 {
    let key = |one: &Attestation| PublicKey::from_slice(one.signer.as_bytes()).unwrap();
    let keys: Vec<_> = items[0].attestations.iter().map(key).collect();
    let verify = |item: &Item| {
        for (attestation, key) in item.attestations.iter().zip(&keys) {
            let signature = ecdsa::Signature::from_compact(&attestation.signature).unwrap();
            let message = Message::from_digest(*item.subject.digest());
            black_box(ecdsa::verify(&signature, message, key)).unwrap();
        }
    };
    let (threads, began) = (thread::available_parallelism().unwrap().get(), Instant::now());
    thread::scope(|scope| {
        for share in items.chunks(items.len().div_ceil(threads)) {
            scope.spawn(|| share.iter().for_each(verify));
        }
    });
    began.elapsed().as_secs_f64()
}

/// From the bytes in memory until the database has closed.
fn import(items: &[Item]) -> f64 {
    let (state, folder) = (Item::encode_state(items), TempDir::new().unwrap());
    actix_rt::System::new().block_on(async {
        let (scope, datadir) = (Scope::default(), DataDir::open(folder.path()).unwrap());
        let setup = Setup::new(Config::default(), Arc::new(StaticHost::default()));
        let archive = Archive::open(&scope, &datadir, setup).await.unwrap();
        let began = Instant::now();
        assert_eq!(archive.import(state).await.unwrap().accepted, ATTESTATIONS);
        scope.shutdown().await;
        archive.closed_cleanly().unwrap();
        began.elapsed().as_secs_f64()
    })
}

/// From an empty pool until the collection has ended and the database has closed.
fn collect(peers: &[PeerAddr], admission_delay: Duration, each: u64) -> f64 {
    let folder = TempDir::new().unwrap();
    actix_rt::System::new().block_on(async {
        let (scope, datadir) = (Scope::default(), DataDir::open(folder.path()).unwrap());
        let network = start_network(&scope).await;
        let host = TestHost::new();
        host.answers().active = Some(true);
        host.answers().active_set = ActiveSet::default().with_peers(peers.to_vec());
        host.answers().admission_delay = admission_delay;
        // The test host would keep all that it is given.
        host.answers().delivery_fails = true;
        let setup = Setup::new(Config::default(), host);
        let evidence = Evidence::start(&scope, &datadir, network.transport(), setup).await.unwrap();
        let (mut events, began) = (evidence.subscribe(), Instant::now());
        loop {
            match events.recv().await.unwrap() {
                Event::AttemptEnded { tally, error, .. } => {
                    assert_eq!((error, tally.accepted + tally.duplicates), (None, each));
                }
                Event::CollectionEnded(_) => break,
                _ => {}
            }
        }
        scope.shutdown().await;
        began.elapsed().as_secs_f64()
    })
}

/// Samples RssAnon every 10 ms. Plain RSS would count the database's mapped files.
fn with_peak_memory<T>(work: impl FnOnce() -> T) -> (T, u64) {
    let (running, stopped) = mpsc::channel::<()>();
    let sampler = thread::spawn(move || {
        let mut peak = 0;
        while stopped.recv_timeout(Duration::from_millis(10))
            == Err(mpsc::RecvTimeoutError::Timeout)
        {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let kib = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1);
            peak = peak.max(kib.unwrap().parse::<u64>().unwrap() * 1024);
        }
        peak
    });
    let result = work();
    drop(running);
    (result, sampler.join().unwrap())
}

async fn start_network(scope: &Scope) -> Network {
    Network::start(scope, &Identity::generate(), &NetConfig::default()).await.unwrap()
}

/// Ten peers in a child process. It prints their addresses, then each transfer's slowest ACK.
struct Peers {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    addresses: Vec<PeerAddr>,
}

impl Peers {
    fn start(batches: impl Iterator<Item = Vec<u8>>) -> Self {
        let folder = TempDir::new().unwrap();
        for (index, batch) in batches.enumerate() {
            fs::write(folder.path().join(index.to_string()), batch).unwrap();
        }
        let mut command = Command::new(env::current_exe().unwrap());
        command.arg("--serve").arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let addresses =
            output.by_ref().take(10).map(|line| line.unwrap().parse().unwrap()).collect();
        Self { child, output, addresses }
    }
}

impl Drop for Peers {
    /// Waiting closes the child's stdin, which ends it.
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

async fn serve(folder: &Path) {
    let read = |index: usize| fs::read(folder.join(index.to_string())).ok();
    let (scope, batches) = (Scope::default(), (0..).map_while(read).collect::<Rc<[_]>>());
    for _ in 0..10 {
        let (network, batches) = (start_network(&scope).await, batches.clone());
        let mut incoming = network.transport().accept(PROTOCOL);
        println!("{}", network.listening()[0]);
        scope.spawn(async move {
            let _network = network;
            while let Some((_, stream)) = incoming.next().await {
                println!("{}", send(Frames(stream), &batches).await.unwrap().as_secs_f64());
            }
        });
    }
    tokio::task::spawn_blocking(|| io::read_to_string(io::stdin())).await.unwrap().unwrap();
    scope.shutdown().await;
}

/// Gives the slowest of the ACKs that do not wait for importing.
async fn send(mut frames: Frames, batches: &[Vec<u8>]) -> io::Result<Duration> {
    frames.receive().await?;
    let mut slowest = frames.exchange(&Frames::begin(batches.len()), b"ack_begin").await?;
    for (index, batch) in batches.iter().enumerate() {
        slowest = slowest.max(frames.send_batch(index, batch).await?);
    }
    frames.exchange(&[5], b"done").await?;
    frames.0.close().await.map(|()| slowest)
}
