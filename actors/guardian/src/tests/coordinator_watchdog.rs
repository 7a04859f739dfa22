//! A guardian's watch on its coordinator.

use std::time::Duration;

use reknit_net::memory::Hub;
use tokio::time::{Instant, sleep};

use super::{paused, secs, view};
use crate::CoordinatorAlert::{Silent, Starving};
use crate::coordinator_watchdog::CoordinatorWatchdog;
use crate::testing::cluster::{Cluster, founded, key};
use crate::{Event, Timing};

fn watching(start: Instant) -> CoordinatorWatchdog {
    let mut watchdog = CoordinatorWatchdog::new(Some(key(1).public()));
    assert_eq!(watchdog.review(start, &view(3), None), None);
    watchdog
}

#[test]
fn probes_that_lead_to_no_turn_raise_the_alert_and_a_turn_ends_it() {
    let now = Instant::now();
    let view = view(3);
    let mut watchdog = watching(now);
    let mut call = |pass, is_turn| {
        watchdog.called(now, pass, view.roster.group(), is_turn);
        watchdog.review(now, &view, Some(now))
    };
    assert_eq!([call(1, false), call(1, false), call(2, false)], [None, None, None]);
    assert_eq!([call(3, false), call(4, false)], [Some(Event::CoordinatorAlert(Starving)), None]);
    assert_eq!(call(4, true), Some(Event::CoordinatorAlertEnded));
}

#[test]
fn a_coordinator_that_syncs_and_never_calls_is_noticed_after_two_longest_passes() {
    let start = Instant::now();
    let mut view = view(3);
    let mut watchdog = watching(start);
    // Twice three turns and the stall, and a pause.
    let limit = start + secs(2 * (3 * 120 + 180) + 10);
    assert_eq!(watchdog.review(limit, &view, Some(limit)), None);
    let late = limit + secs(1);
    assert_eq!(watchdog.review(late, &view, Some(late)), Some(Event::CoordinatorAlert(Starving)));
    view.floor = secs(31);
    assert_eq!(watchdog.review(late, &view, Some(late)), Some(Event::CoordinatorAlertEnded));
}

#[test]
fn the_slowest_honest_passes_raise_no_alert_and_a_lost_coordinator_does() {
    paused(async |scope, _, dir| {
        let work = [Some(Duration::ZERO), None, None];
        let founding = founded(3, Timing::default());
        let mut cluster = Cluster::new(&scope, &Hub::default(), dir, founding, &work);
        cluster.start_all().await;
        let alerts = |cluster: &Cluster| -> Vec<_> {
            let log = cluster.log.take().into_iter();
            let is_alert = |event: &Event| {
                matches!(event, Event::CoordinatorAlert(_) | Event::CoordinatorAlertEnded)
            };
            log.map(|(.., event)| event).filter(is_alert).collect()
        };
        sleep(secs(1200)).await;
        cluster.stop(0).await;
        sleep(secs(60)).await;
        assert_eq!(alerts(&cluster), []);
        sleep(secs(30)).await;
        assert_eq!(alerts(&cluster), vec![Event::CoordinatorAlert(Silent); 3]);
        assert_eq!(cluster.handle(1).status().await.unwrap().coordinator_alert, Some(Silent));
        cluster.start(0).await;
        sleep(secs(25)).await;
        assert_eq!(alerts(&cluster), vec![Event::CoordinatorAlertEnded; 3]);

        // With no disk it runs no pass, and still compares rosters.
        cluster.break_disk(0, true);
        sleep(secs(1200)).await;
        assert_eq!(alerts(&cluster), vec![Event::CoordinatorAlert(Starving); 3]);
    });
}
