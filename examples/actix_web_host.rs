//! All three parts inside an actix-web process, with reknit's status on the host's own route, and
//! an actor of the host's own that is supervised and subscribed to the node's events.
//!
//! `#[derive(Message)]` needs `actix = "0.13"` among the host's dependencies.

use std::sync::Arc;

use actix::{Actor, Handler, Message, Supervised};
use actix_web::{App, HttpServer, web};
use anyhow::{Context, Result};
use reknit::evidence::{self, ActiveSet, StaticHost};
use reknit::guardian::{self, Bundle, DEFAULT_FLOOR, GuardianStore, Key, Record, Timing};
use reknit::heal::{Heal, state};
use reknit::store::DataDir;
use reknit::supervise::Ctx;
use reknit::{Event, HealSetup, Monitor, Node, Status};

/// Counts the healer's events. The count survives a restart, and so does the subscription.
#[derive(Default)]
struct HealEventCounter {
    count: u64,
}

#[derive(Message)]
#[rtype(u64)]
struct GetCount;

impl Actor for HealEventCounter {
    type Context = Ctx<Self>;
}

impl Supervised for HealEventCounter {}

impl Handler<Event> for HealEventCounter {
    type Result = ();

    fn handle(&mut self, event: Event, _: &mut Ctx<Self>) {
        if let Event::Heal(_) = event {
            self.count += 1;
        }
    }
}

impl Handler<GetCount> for HealEventCounter {
    type Result = u64;

    fn handle(&mut self, _: GetCount, _: &mut Ctx<Self>) -> u64 {
        self.count
    }
}

async fn status(monitor: web::Data<Monitor>) -> web::Json<Status> {
    web::Json(monitor.status().await)
}

#[actix::main]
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

    let counter = node.scope().supervise(HealEventCounter::default());
    node.scope().forward(node.subscribe().await, counter.clone().recipient());

    let monitor = web::Data::new(node.monitor());
    let routes =
        move || App::new().app_data(monitor.clone()).route("/recovery", web::get().to(status));
    let server = HttpServer::new(routes).workers(1).bind("127.0.0.1:0")?;
    let url = format!("http://{}/recovery", server.addrs()[0]);
    actix::spawn(server.run());

    let report = node.healer().context("no healer")?.send(Heal::root(root)).await??;
    let client = reqwest::Client::builder().no_proxy().build()?;
    let status: Status = client.get(url).send().await?.json().await?;
    println!("healed {} nodes", report.counts.nodes_healed);
    assert!(report.is_complete() && status.healthy);
    assert!(status.heal.is_some() && status.evidence.is_some() && status.guardian.is_some());
    assert!(counter.send(GetCount).await? > 0);

    node.shutdown().await?;
    Ok(peer.shutdown().await?)
}
