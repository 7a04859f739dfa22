//! 200 peers that flood, stall and reconnect. `REKNIT_FLOOD_SECONDS=600` makes it a soak.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use futures::{AsyncReadExt, AsyncWriteExt};
use rand::rngs::StdRng;
use rand::{Rng, RngExt, SeedableRng};
use reknit::heal::{B256, Item, Request, snap};
use reknit::net::{Identity, NetConfig, Network, PeerAddr, Stream, StreamProtocol};
use reknit::supervise::Scope;

use crate::common::{Running, Site, found_roster, knob};

const PEERS: u64 = 200;
const SNAP: StreamProtocol = StreamProtocol::new("/reknit/snap/1");
const GUARDIAN: StreamProtocol = StreamProtocol::new("/reknit/guardian/1");

/// One life of one peer: a new key and connection, and a few streams that each misbehave.
async fn pester(node: &PeerAddr, root: B256, rng: &mut StdRng, streams: &Cell<u64>) {
    let (scope, mut config) = (Scope::default(), NetConfig::default());
    config.listen.clear();
    let network = Network::start(&scope, &Identity::generate(), &config).await.unwrap();
    let transport = network.transport();
    transport.add_peer(node.clone());
    let misdeeds = (0..rng.random_range(1..6)).map(|_| {
        let protocol = [SNAP, reknit::evidence::PROTOCOL, GUARDIAN][rng.random_range(0..3)].clone();
        let (opening, mut rng) =
            (transport.open(node.id(), protocol.clone()), StdRng::from_rng(rng));
        async move {
            let mut stream = opening.await.ok()?;
            streams.set(streams.get() + 1);
            misbehave(&mut stream, protocol, root, &mut rng).await;
            Some(stream)
        }
    });
    let misdeeds = join_all(misdeeds.collect::<Vec<_>>());
    let lifetime =
        tokio::time::Instant::now() + Duration::from_millis(rng.random_range(2000..40_000));
    let _held_open = tokio::time::timeout_at(lifetime, misdeeds).await;
    tokio::time::sleep_until(lifetime).await;
    scope.shutdown().await;
}

async fn misbehave(
    stream: &mut Stream,
    protocol: StreamProtocol,
    root: B256,
    rng: &mut StdRng,
) -> Option<()> {
    let (message_id, body) =
        snap::encode_request(0, &Request::new(root, vec![Item::root(root); 1024]));
    let greedy = [&(body.len() as u32 + 1).to_be_bytes()[..], &[message_id], &body].concat();
    let mut noise = vec![0; 100_000];
    rng.fill_bytes(&mut noise);
    let bytes = match rng.random_range(0..4) {
        0 => Vec::new(),
        1 => noise,
        // Asks for much, and reads none of it.
        _ if protocol == SNAP => greedy.repeat(20),
        _ if protocol == GUARDIAN => [&[0, 0, 255, 255][..], &[b'['; 60_000]].concat(),
        _ => vec![1, 0, 0, 0, 1],
    };
    stream.write_all(&bytes).await.ok()?;
    stream.flush().await.ok()?;
    stream.read_exact(&mut [0]).await.ok()
}

/// Anonymous MB, descriptors and actors.
fn usage(node: &Running) -> [u64; 3] {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", node.child.id())).unwrap().count();
    let actors = node.status()["actors"]["alive"]
        .as_object()
        .unwrap()
        .values()
        .flat_map(|n| n.as_u64())
        .sum();
    [node.anonymous_bytes() >> 20, descriptors as u64, actors]
}

#[test]
#[ignore = "takes half a minute"]
fn the_node_stays_flat_and_serves_an_honest_peer() {
    let (site, guardian) = (Site::new(), Site::new());
    let root = site.generate(2000);
    site.hold_evidence(100);
    found_roster(&site, &[&guardian]);
    let node = site.serve(&[]);
    let (address, hash): (PeerAddr, B256) = (node.address.parse().unwrap(), root.parse().unwrap());
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let crowd = std::thread::spawn(move || {
        actix_rt::System::new().block_on(async {
            let streams = Rc::new(Cell::new(0));
            for seed in 0..PEERS {
                let (address, streams, mut rng) =
                    (address.clone(), streams.clone(), StdRng::seed_from_u64(seed));
                actix_rt::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(seed * 10)).await;
                    loop {
                        pester(&address, hash, &mut rng, &streams).await;
                    }
                });
            }
            stopped.await.ok();
            streams.get()
        })
    });

    let (began, mut samples) = (Instant::now(), Vec::new());
    while began.elapsed().as_secs() < knob("REKNIT_FLOOD_SECONDS", 10) || samples.len() < 3 {
        Site::new().ok(&["heal", "--root", &root, "--peer", &node.address]);
        samples.push(usage(&node));
        std::thread::sleep(Duration::from_secs(2));
    }
    drop(stop);
    let peak = |samples: &[[u64; 3]]| {
        [0, 1, 2].map(|at| samples.iter().map(|sample| sample[at]).max().unwrap())
    };
    let thirds: Vec<_> = samples.chunks(samples.len().div_ceil(3)).map(peak).collect();
    let streams = crowd.join().unwrap();
    println!(
        "{streams} hostile streams, {} honest heals; peak [MB, descriptors, actors] by third: {thirds:?}",
        samples.len()
    );
    let [megabytes, descriptors, actors] = peak(&samples);
    assert!(streams > PEERS && megabytes < 400 && descriptors < 2 * PEERS && actors < 300);
    assert!(
        node.status()["actors"]["restarts"].as_object().unwrap().values().all(|count| count == 0)
    );
}
