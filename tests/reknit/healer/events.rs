//! What subscribers hear, however slow they are and however often they restart.

use std::time::Duration;

use actix::{Actor, AsyncContext, Handler, Supervised};
use reknit_heal::testing::State;
use reknit_heal::{Event, Heal, Healing, Outcome};
use reknit_supervise::{Ctx, Missed};
use tokio::sync::{broadcast, mpsc};
use tokio::time::{sleep, timeout};

use super::rig::{MINUTE, Rig};

fn name(event: Event) -> String {
    match event {
        Event::Started(_) => "started".into(),
        Event::Progress(_) => "progress".into(),
        Event::Finished(report) => format!("{:?}", report.outcome),
        other => format!("{other:?}"),
    }
}

fn drain(events: &mut broadcast::Receiver<Event>) -> Vec<String> {
    std::iter::from_fn(|| events.try_recv().ok().map(name)).collect()
}

#[actix_rt::test]
async fn progress_comes_once_a_second_and_never_crowds_out_a_result() {
    let state = State::generated(300, 1, 0);
    let rig = Rig::empty(&[&state], |_| {});
    let healing = Healing::from(rig.healer.clone());
    let mut prompt = healing.subscribe().await.unwrap();
    let mut asleep = healing.subscribe().await.unwrap();
    let mut slow = healing.subscribe().await.unwrap();
    rig.stall_after(2);
    rig.healer.do_send(Heal::root(state.root));
    assert_eq!(name(slow.recv().await.unwrap()), "started");

    let mut statuses = Vec::new();
    let listen = async {
        loop {
            if let Event::Progress(status) = prompt.recv().await.unwrap() {
                statuses.push(status);
            }
        }
    };
    timeout(5 * MINUTE, listen).await.unwrap_err();
    assert!((270..=301).contains(&statuses.len()), "{}", statuses.len());
    let last = statuses.pop().unwrap();
    let now = rig.status().await;
    assert!(last.running && last.healed_by_walk > 0 && last.holes > 0, "{last:?}");
    assert_eq!((last.root, last.counts, last.percent), (now.root, now.counts, now.percent));

    // The next request runs for more seconds than a subscriber's queue has places.
    healing.cancel();
    let report = rig.ask(Heal::root(state.root).give_up_after(5 * MINUTE)).await;
    assert_eq!(report.outcome, Outcome::RootUnavailable);
    assert_eq!(drain(&mut asleep), ["started", "Cancelled", "started", "RootUnavailable"]);
    assert_eq!(drain(&mut slow), ["progress", "Cancelled", "started", "RootUnavailable"]);
}

/// Takes no message for `pause` after it starts.
struct Listener {
    pause: Duration,
    heard: mpsc::UnboundedSender<String>,
}

impl Actor for Listener {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        ctx.wait(actix::fut::wrap_future(sleep(self.pause)));
    }
}

impl Supervised for Listener {}

impl Handler<Event> for Listener {
    type Result = ();

    fn handle(&mut self, event: Event, _: &mut Ctx<Self>) {
        if !matches!(event, Event::Progress(_)) {
            self.heard.send(name(event)).unwrap();
        }
    }
}

impl Handler<Missed> for Listener {
    type Result = ();

    fn handle(&mut self, missed: Missed, _: &mut Ctx<Self>) {
        self.heard.send(format!("{missed:?}")).unwrap();
    }
}

async fn listen(rig: &Rig, pause: Duration) -> mpsc::UnboundedReceiver<String> {
    let (heard, events) = mpsc::unbounded_channel();
    let subscription = Healing::from(rig.healer.clone()).subscribe().await.unwrap();
    rig.scope.forward_broadcast(subscription, rig.scope.supervise(Listener { pause, heard }));
    events
}

async fn heard(events: &mut mpsc::UnboundedReceiver<String>) -> Vec<String> {
    sleep(10 * MINUTE).await;
    std::iter::from_fn(|| events.try_recv().ok()).collect()
}

#[actix_rt::test]
async fn an_actor_stays_subscribed_through_its_restart_and_the_healers() {
    let state = State::generated(50, 2, 0);
    let rig = Rig::empty(&[&state], |_| {});
    let mut events = listen(&rig, Duration::ZERO).await;
    rig.recorder.panic_on("Listener", "Event");
    rig.recorder.panic_on("Healer", "Fetched");
    rig.heal(state.root).await;
    // The listener died on the first event.
    assert_eq!(heard(&mut events).await, ["Complete"]);
    let restarts = rig.scope.census().restarts;
    assert_eq!([restarts["Listener"], restarts["Healer"]], [1, 1]);

    rig.heal(state.root).await;
    assert_eq!(heard(&mut events).await, ["started", "Complete"]);
}

#[actix_rt::test]
async fn a_busy_actor_holds_up_no_heal_and_is_told_what_it_missed() {
    let state = State::generated(5, 3, 0);
    let rig = Rig::empty(&[&state], |_| {});
    rig.heal(state.root).await;
    let mut events = listen(&rig, 5 * MINUTE).await;
    for _ in 0..150 {
        rig.ask(Heal::root(state.root)).await;
    }
    assert!(events.is_empty());

    // Of 300 events, one waited in its mailbox and 256 in its queue.
    let heard = heard(&mut events).await;
    assert_eq!(heard[..2], ["started", "Missed(43)"]);
    assert_eq!(heard[2..], ["started", "Complete"].repeat(128));
}
