//! Timelines, through the simulator and through the actors.

use std::path::PathBuf;
use std::time::Duration;

use reknit_net::memory::Hub;
use serde_json::{Value, json};
use tokio::time::sleep_until;

use super::paused;
use crate::schedule::timeline::{Incident, Player};
use crate::testing::cluster::{Cluster, founded, key, signed};
use crate::{Event, PublicKey, SimulatedPass, Timeline};

/// The events that the coordinator should publish for `passes`, with their times.
fn expected_events(timeline: &Timeline, passes: &[SimulatedPass]) -> Vec<(Duration, Event)> {
    let key_of = |name: &String| -> PublicKey {
        key(1 + timeline.guardians.iter().position(|g| g.name == *name).unwrap()).public()
    };
    let crashes = timeline.incidents().unwrap().into_iter();
    let crashes: Vec<_> = crashes.filter(|(_, i)| matches!(i, Incident::Crash { .. })).collect();
    let mut events = Vec::new();
    for SimulatedPass {
        id: pass, timing, start, end, order, events: steps, stall, queue, ..
    } in passes.iter().cloned()
    {
        events.push((
            start,
            Event::PassStarted { pass, timing, order: order.iter().map(key_of).collect() },
        ));
        events.extend(
            steps
                .iter()
                .map(|s| (s.at, Event::Step { pass, step: s.kind, guardian: key_of(&s.who) })),
        );
        if crashes.iter().all(|(at, _)| *at != end) {
            events.push((
                end,
                Event::PassEnded { pass, stall, queue: queue.iter().map(key_of).collect() },
            ));
        }
    }
    events
}

fn assert_actors_agree(timeline: &Timeline) {
    let passes = timeline.simulate().unwrap().passes;
    let (expected, end) = (expected_events(timeline, &passes), passes.last().unwrap().end);
    let seen = paused(async |scope, _, dir| {
        let everyone = 1..=timeline.guardians.len();
        let work: Vec<_> = timeline.guardians.iter().map(|g| g.turn.map(|turn| turn.0)).collect();
        let founding = founded(work.len(), timeline.params.into());
        let mut cluster = Cluster::new(&scope, &Hub::default(), dir, founding, &work);
        let origin = cluster.origin;
        for (node, player) in cluster.nodes[1..].iter().zip(timeline.guardians.clone()) {
            let cut_off = move || !player.is_online(origin.elapsed());
            cluster.weather.now().outages.insert(node.peer, Box::new(cut_off));
        }
        cluster.start_all().await;
        for (at, incident) in timeline.incidents().unwrap() {
            sleep_until(origin + at).await;
            let roster = cluster.handle(0).roster();
            let bundles = match incident {
                Incident::Change(timing) => {
                    vec![signed(
                        crate::Record { timing, ..roster.head().child() },
                        everyone.clone(),
                    )]
                }
                Incident::Freeze => {
                    everyone.clone().map(|n| roster.freeze_vote(&key(n)).unwrap()).collect()
                }
                Incident::Unfreeze => {
                    vec![signed(roster.head().unfreezing_child(), everyone.clone())]
                }
                Incident::Crash { until } => {
                    cluster.stop(0).await;
                    sleep_until(origin + until).await;
                    cluster.start(0).await;
                    continue;
                }
            };
            for bundle in bundles {
                cluster.handle(0).publish(bundle).await.unwrap();
            }
        }
        sleep_until(origin + end + Duration::from_millis(50)).await;
        cluster.log.take()
    });
    let of_passes = |event: &Event| {
        matches!(event, Event::PassStarted { .. } | Event::Step { .. } | Event::PassEnded { .. })
    };
    let seen: Vec<_> =
        seen.into_iter().filter(|(.., e)| of_passes(e)).map(|(at, _, e)| (at, e)).collect();
    for (seen, expected) in seen.iter().zip(&expected) {
        assert_eq!(seen, expected, "timeline {}", timeline.id);
    }
    assert_eq!(seen.len(), expected.len(), "timeline {}", timeline.id);
}

#[test]
#[ignore = "needs the shared data"]
fn the_worked_timelines_match_in_the_simulator_and_in_the_actors() {
    let path = PathBuf::from(std::env::var("REKNIT_DATA").unwrap()).join("guardian-timelines.json");
    let file: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let timelines = Timeline::load_all(&path).unwrap();
    assert_eq!(timelines.len(), 9);
    for (timeline, expected) in timelines.iter().zip(file["timelines"].as_array().unwrap()) {
        assert_eq!(
            json!(timeline.simulate().unwrap().passes),
            expected["passes"],
            "{}",
            timeline.id
        );
        assert_actors_agree(timeline);
    }
}

fn story(changes: Value) -> Timeline {
    let mut story = json!({
        "id": "story", "pass_count": 4, "params": {"L": 12, "G": 6, "S": 3, "I": 1, "P": 2},
        "guardians": [
            {"name": "A", "online": [[8.5, null]], "turn": 0.25},
            {"name": "B", "online": [[0, 6.1], [7.5, 30]], "turn": 0.5},
            {"name": "C", "online": [[0, null]], "turn": null},
            {"name": "D", "online": [], "turn": 1},
        ],
        "inputs": [
            {"at": 3.3, "kind": "change", "params": {"L": 6, "G": 4, "S": 3, "I": 1, "P": 1}},
            {"at": 4.4, "kind": "freeze"},
            {"at": 26.7, "kind": "crash", "until": 29},
            {"at": 33.3, "kind": "unfreeze"},
        ],
    });
    story.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    serde_json::from_value(story).unwrap()
}

#[test]
fn the_actors_follow_the_simulator_through_a_lost_result_a_freeze_and_a_crash() {
    let passes = story(json!({})).simulate().unwrap().passes;
    let steps: Vec<_> =
        passes[0].events.iter().map(|e| format!("{} {:?} {:?}", e.who, e.kind, e.at)).collect();
    assert_eq!(
        steps.join(", "),
        "A Window 0ns, A Skip 6s, B Turn 6s, B Done 8s, C Turn 8s, C Lapse 20s, A Turn 20s, \
         A Done 20.25s, D Defer 20.25s"
    );
    let limits: Vec<_> = passes.iter().map(|pass| pass.timing.turn_limit.as_secs()).collect();
    assert_eq!(limits, [12, 12, 12, 6]);
    assert_actors_agree(&story(json!({})));
}

#[test]
fn the_actors_follow_the_simulator_where_turns_overlap() {
    let params = json!({"L": 12, "G": 6, "S": 3, "I": 1, "P": 2, "overlap": true});
    let story = story(json!({"params": params}));
    let passes = story.simulate().unwrap().passes;
    let steps: Vec<_> =
        passes[0].events.iter().map(|e| format!("{} {:?} {:?}", e.who, e.kind, e.at)).collect();
    assert_eq!(
        steps.join(", "),
        "B Turn 0ns, C Turn 0ns, A Window 0ns, B Done 500ms, A Skip 6s, D Window 6s, A Turn 9s, \
         A Done 9.25s, C Lapse 12s, D Skip 12s"
    );
    assert_actors_agree(&story);
}

#[test]
fn a_timeline_that_makes_no_sense_names_the_cause() {
    let twice =
        json!([{"name": "A", "online": [], "turn": 1}, {"name": "A", "online": [], "turn": 1}]);
    for (change, cause) in [
        (json!({"guardians": twice}), "\"A\" is repeated"),
        (json!({"guardians": []}), "1 to 255 guardians"),
        (json!({"pass_count": null}), "needs a `pass_count`"),
        (
            json!({"params": {"L": 1, "G": 6, "S": 3, "I": 1, "P": 2}}),
            "the turn limit (1s) must be",
        ),
        (json!({"inputs": [{"at": 5, "kind": "crash", "until": 4}]}), "a later `until`"),
    ] {
        let error = story(change).simulate().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        story(json!({})).simulate_within(10).unwrap_err().to_string().contains("too many probes")
    );
}

#[test]
fn intervals_count_in_any_order_and_may_overlap() {
    let online = json!([[20, null], [5, 6], [1, 10], [30, 31], [12, 12], [9, 11]]);
    let player: Player =
        serde_json::from_value(json!({"name": "A", "online": online, "turn": 1})).unwrap();
    let seconds: Vec<u64> =
        (0..40).filter(|second| player.is_online(Duration::from_secs(*second))).collect();
    assert_eq!(seconds, (1..11).chain(20..40).collect::<Vec<_>>());
}
