//! All three parts inside an actix-web process, with reknit's status on the host's own route.

use std::sync::Arc;

use actix_web::{App, HttpServer, web};
use anyhow::{Context, Result};
use reknit::evidence::{self, ActiveSet, StaticHost};
use reknit::guardian::{self, Bundle, DEFAULT_FLOOR, GuardianStore, Key, Record, Timing};
use reknit::heal::{Heal, state};
use reknit::store::DataDir;
use reknit::{HealSetup, Monitor, Node, Status};

async fn status(monitor: web::Data<Monitor>) -> web::Json<Status> {
    web::Json(monitor.status().await)
}

#[actix_rt::main]
async fn main() -> Result<()> {
    // A peer with a state to offer. A real host has only its address.
    let folder = tempfile::tempdir()?;
    let store =
        Arc::new(reknit::heal::ParityStore::open(&DataDir::open(folder.path().join("peer"))?)?);
    let root = state::generate(&store, 2000, 1, 0, &mut drop)?.root;
    let mut serving = HealSetup::default();
    serving.store = Some(store);
    let peer = Node::builder(folder.path().join("peer")).heal(serving).start().await?;

    // A roster of one guardian, which this node coordinates.
    let (coordinator, member) = (Key::generate(), Key::generate());
    let record = Record::first(coordinator.public(), vec![member.public()], Timing::default());
    let mut guarding = guardian::Setup::default();
    guarding.roster =
        Some(GuardianStore::sign_first(&member, &Bundle::founding(record)?, DEFAULT_FLOOR)?);
    guarding.key = Some(coordinator);

    let validators = StaticHost::new(ActiveSet::default().with_peers(peer.listening().to_vec()));
    let node = Node::builder(folder.path().join("node"))
        .peers(peer.listening().to_vec())
        .heal(HealSetup::default())
        .evidence(evidence::Setup::new(evidence::Config::default(), Arc::new(validators)))
        .guardian(guarding)
        .start()
        .await?;

    let monitor = web::Data::new(node.monitor());
    let routes =
        move || App::new().app_data(monitor.clone()).route("/recovery", web::get().to(status));
    let server = HttpServer::new(routes).workers(1).bind("127.0.0.1:0")?;
    let url = format!("http://{}/recovery", server.addrs()[0]);
    actix_rt::spawn(server.run());

    let report = node.healer().context("no healer")?.send(Heal::root(root)).await??;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let status: Status = client.get(url).send().await?.json().await?;
    println!("healed {} nodes", report.counts.nodes_healed);
    assert!(report.is_complete() && status.healthy);
    assert!(status.heal.is_some() && status.evidence.is_some() && status.guardian.is_some());

    node.shutdown().await?;
    Ok(peer.shutdown().await?)
}
