//! Restarts, joins and traces, on a paused clock.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use futures::stream;
use reknit_supervise::{Ctx, Died, Finish, Missed, Recorder, RestartPolicy, Scope};
use tokio::sync::{broadcast, oneshot};
use tokio::time::{Instant, sleep};

type Log = Rc<RefCell<Vec<&'static str>>>;

struct LogOnDrop(Log, &'static str);

impl Drop for LogOnDrop {
    fn drop(&mut self) {
        self.0.borrow_mut().push(self.1);
    }
}

fn spawn_child(scope: &Scope, log: &Log) {
    let guard = LogOnDrop(log.clone(), "child ended");
    scope.spawn(async move {
        let _guard = guard;
        std::future::pending().await
    });
}

#[derive(Default)]
struct Counter {
    count: u32,
    log: Log,
}

impl Actor for Counter {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.log.borrow_mut().push("started");
        spawn_child(ctx.scope(), &self.log);
    }
}

impl Supervised for Counter {}

#[derive(Message)]
#[rtype(u32)]
struct Count;

impl Handler<Count> for Counter {
    type Result = u32;

    fn handle(&mut self, _: Count, _: &mut Ctx<Self>) -> u32 {
        self.count += 1;
        self.count
    }
}

#[derive(Message)]
#[rtype("()")]
struct Relay;

impl Handler<Relay> for Counter {
    type Result = ();

    fn handle(&mut self, _: Relay, ctx: &mut Ctx<Self>) {
        let address = ctx.address();
        drop(ctx.scope().blocking("hop", move || address.do_send(Count)));
    }
}

fn recorded(policy: RestartPolicy) -> (Scope, Arc<Recorder>) {
    tokio::time::pause();
    let recorder = Arc::new(Recorder::default());
    (Scope::new(policy, Some(recorder.clone())), recorder)
}

#[actix_rt::test]
async fn a_panic_keeps_the_address_the_mailbox_and_the_counts() {
    let (scope, recorder) = recorded(RestartPolicy::default());
    let log = Log::default();
    let counter = scope.supervise(Counter { count: 0, log: log.clone() });
    assert_eq!(counter.send(Count).await, Ok(1));

    recorder.panic_on("Counter", "Count");
    let (lost, queued) = (counter.send(Count), counter.send(Count));
    assert!(lost.await.is_err());
    assert_eq!(queued.await, Ok(2));
    assert_eq!(*log.borrow(), ["started", "child ended", "started"]);
    assert_eq!(scope.census().restarts["Counter"], 1);

    scope.shutdown().await;
    assert_eq!((scope.running(), scope.census().alive["Counter"]), (0, 0));
    assert!(counter.send(Count).await.is_err());
}

#[actix_rt::test]
async fn an_actor_that_lives_by_its_own_timer_is_restarted_without_an_address() {
    struct Poller(Log);
    impl Actor for Poller {
        type Context = Ctx<Self>;

        fn started(&mut self, ctx: &mut Ctx<Self>) {
            ctx.run_later(Duration::from_secs(1), |poller, _| {
                poller.0.borrow_mut().push("polled");
                assert!(poller.0.borrow().len() > 1, "the first poll panics");
            });
        }
    }
    impl Supervised for Poller {}

    let ((scope, _), log) = (recorded(RestartPolicy::default()), Log::default());
    scope.supervise(Poller(log.clone()));
    // With no timer left, it ends by itself.
    scope.join().await;
    assert_eq!(*log.borrow(), ["polled", "polled"]);
    assert_eq!(scope.census().restarts["Poller"], 1);
}

#[actix_rt::test]
async fn restarts_back_off_and_end_at_the_cap() {
    let mut policy = RestartPolicy::default();
    (policy.max_restarts, policy.min_backoff) = (3, Duration::from_secs(1));
    let (scope, recorder) = recorded(policy);
    let counter = scope.supervise(Counter::default());
    let began = Instant::now();
    for _ in 0..4 {
        recorder.panic_on("Counter", "*");
        counter.do_send(Count);
    }
    let failure = scope.gave_up().await;
    assert_eq!(began.elapsed().as_secs(), 1 + 2 + 4);
    assert_eq!(
        failure.to_string(),
        "the Counter actor failed 4 times and will not be restarted; last, it panicked: injected panic"
    );
}

#[actix_rt::test]
async fn joining_waits_for_a_blocking_job_whose_future_was_dropped() {
    let scope = Scope::default();
    let (release, gate) = std::sync::mpsc::channel::<()>();
    drop(scope.child().blocking("wait", move || gate.recv()));
    scope.cancel();
    assert!(futures::poll!(Box::pin(scope.join())).is_pending());
    drop(release);
    scope.join().await;
    assert_eq!(
        scope.blocking("boom", || panic!("no")).await,
        Err::<(), _>(Died::Panicked("no".into()))
    );
}

struct Answer(Finish<u32>, Log);

impl Actor for Answer {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        spawn_child(ctx.scope(), &self.1);
    }
}

impl Handler<Count> for Answer {
    type Result = u32;

    fn handle(&mut self, _: Count, ctx: &mut Ctx<Self>) -> u32 {
        self.0.with(42, ctx);
        self.0.with(43, ctx);
        0
    }
}

#[actix_rt::test]
async fn a_one_shot_actor_reports_once_after_its_children_however_it_ends() {
    let (root, recorder) = recorded(RestartPolicy::default());
    for expected in [Ok(42), Err(Died::Panicked("injected panic".into())), Err(Died::Cancelled)] {
        let (scope, log) = (root.child(), Log::default());
        let (sender, result) = oneshot::channel();
        let seen = log.clone();
        let actor = scope.once(
            |finish| Answer(finish, log),
            move |end| drop(sender.send((end, seen.borrow().clone()))),
        );
        sleep(Duration::from_secs(1)).await;
        match expected {
            Err(Died::Cancelled) => scope.cancel(),
            Err(_) => recorder.panic_on("Answer", "Count"),
            Ok(_) => {}
        }
        actor.do_send(Count);
        assert_eq!(result.await, Ok((expected, vec!["child ended"])));
    }
}

#[actix_rt::test]
async fn a_message_names_its_cause_across_threads() {
    let (scope, recorder) = recorded(RestartPolicy::default());
    let counter = scope.supervise(Counter::default());
    counter.do_send(Relay);
    sleep(Duration::from_secs(1)).await;
    let [relay, hop, count] = &recorder.deliveries()[..] else { panic!("three deliveries") };
    assert_eq!((relay.message, hop.message, count.message), ("Relay", "hop", "Count"));
    assert_eq!((relay.cause, hop.cause, count.cause), (0, relay.id, hop.id));
    assert_eq!((hop.flow, count.flow), (relay.flow, relay.flow));
}

#[derive(Clone, Message)]
#[rtype("()")]
struct Note(&'static str);

/// Logs the notes that reach it, by whichever route.
struct Listener {
    log: Log,
    on_start: fn(&mut Ctx<Self>),
}

impl Actor for Listener {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        (self.on_start)(ctx);
    }
}

impl Supervised for Listener {}

impl Handler<Note> for Listener {
    type Result = ();

    fn handle(&mut self, Note(text): Note, _: &mut Ctx<Self>) {
        self.log.borrow_mut().push(text);
    }
}

impl Handler<Missed> for Listener {
    type Result = ();

    fn handle(&mut self, missed: Missed, _: &mut Ctx<Self>) {
        assert_eq!(missed, Missed(1));
        self.log.borrow_mut().push("missed one");
    }
}

impl StreamHandler<Note> for Listener {
    fn started(&mut self, _: &mut Ctx<Self>) {
        self.log.borrow_mut().push("opened");
    }

    fn handle(&mut self, Note(text): Note, _: &mut Ctx<Self>) {
        self.log.borrow_mut().push(text);
    }

    fn finished(&mut self, _: &mut Ctx<Self>) {
        self.log.borrow_mut().push("finished");
    }
}

#[actix_rt::test]
async fn the_recorder_sees_and_traps_what_bypasses_the_mailbox() {
    let (scope, recorder) = recorded(RestartPolicy::default());
    let run = async |on_start| {
        let log = Log::default();
        let before = recorder.count("Listener", "Note");
        recorder.panic_on("Listener", "Note");
        let _listener = scope.supervise(Listener { log: log.clone(), on_start });
        sleep(Duration::from_secs(5)).await;
        (log.take(), recorder.count("Listener", "Note") - before)
    };
    // The first note panics in place of its handler, and the restart sends the notes again.
    let (log, seen) = run(|ctx| {
        ctx.add_stream(stream::iter(vec![Note("a"); 20]));
    })
    .await;
    assert_eq!((log, seen), ([&["opened"; 2][..], &["a"; 20], &["finished"]].concat(), 21));
    let streamed = run(|ctx| ctx.add_message_stream(stream::iter([Note("b"), Note("c")]))).await;
    assert_eq!(streamed, (vec!["b", "c"], 3));
    assert_eq!(run(|ctx| ctx.notify(Note("d"))).await, (vec!["d"], 2));
    let delayed = run(|ctx| {
        ctx.notify_later(Note("e"), Duration::from_secs(1));
        let cancelled = ctx.notify_later(Note("never"), Duration::from_secs(1));
        ctx.cancel_future(cancelled);
    });
    assert_eq!(delayed.await, (vec!["e"], 2));
    assert_eq!(scope.census().restarts["Listener"], 4);
}

#[actix_rt::test]
async fn forwarded_events_outlive_a_restart_and_a_gap_is_reported() {
    let ((scope, recorder), log) = (recorded(RestartPolicy::default()), Log::default());
    let listener = scope.supervise(Listener { log: log.clone(), on_start: |_| {} });
    recorder.panic_on("Listener", "Note");
    scope.forward(stream::iter(["fatal", "a", "b"].map(Note)), listener.clone().recipient());
    sleep(Duration::from_secs(1)).await;
    assert_eq!(log.take(), ["a", "b"]);

    let (events, receiver) = broadcast::channel(2);
    scope.forward_broadcast(receiver, listener);
    recorder.panic_on("Listener", "Note");
    for text in ["overwritten", "fatal", "c"] {
        assert!(events.send(Note(text)).is_ok());
    }
    sleep(Duration::from_secs(1)).await;
    assert_eq!(log.take(), ["missed one", "c"]);
    assert_eq!(scope.census().restarts["Listener"], 2);
}
