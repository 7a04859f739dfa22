//! Signing a validator's votes on whole nodes, on a paused clock.

use std::path::Path;
use std::time::Duration;

use reknit_net::memory::Hub;
use reknit_supervise::Scope;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::marks::{chain, prevote};
use super::rig;
use crate::actors::remote_signer::SignForNode;
use crate::testing::cluster::{Cluster, founded, key, signed};
use crate::tests::{paused, secs};
use crate::validator::message::{Forwarded, SignRequest, SignResult, Signatures};
use crate::validator::router::{Action, Router};
use crate::validator::signable::Signable;
use crate::*;

const STANDBY: usize = 5;

/// 3 of 4, and a standby.
async fn start(scope: &Scope, dir: &Path) -> Cluster {
    let mut first = founded(4, Timing::default()).records.remove(0).record;
    first.standbys.push(key(STANDBY).public());
    let founding = signed(first, 1..=4);
    let mut cluster = Cluster::new(scope, &Hub::default(), dir, founding, &[Some(secs(0)); 5]);
    for node in [1, 2, 3, 4, 0, STANDBY] {
        cluster.start_knowing_all(node).await;
    }
    cluster.handle(0).generate_validator_key(chain()).await.unwrap();
    sleep(secs(2)).await;
    cluster
}

async fn ask(cluster: &Cluster, node: usize, signable: Signable) -> SignResult {
    let (request, (reply, result)) =
        (SignRequest { signable, extension: None }, oneshot::channel());
    cluster.handle(node).remote_signer.do_send(SignForNode { request, is_forwarded: false, reply });
    let signatures = result.await.unwrap()?;
    assert!(signatures.signed.is_by(&cluster.handle(node).roster().threshold_key().unwrap()));
    Ok(signatures)
}

fn later(mut signable: Signable) -> Signable {
    signable.timestamp.seconds += 1;
    signable
}

#[test]
fn a_signature_is_one_call_to_each_of_a_threshold() {
    paused(async |scope, _, dir| {
        let cluster = start(&scope, dir).await;
        cluster.weather.now().requests.clear();
        let began = Instant::now();
        ask(&cluster, 0, prevote(1, 1)).await.unwrap();
        assert_eq!(began.elapsed(), Duration::ZERO);
        let tape = String::from_utf8_lossy(&cluster.weather.now().requests.concat()).into_owned();
        assert_eq!(tape.matches(r#""ask":{"sign""#).count(), 3);
    });
}

#[test]
fn two_coordinators_give_one_answer_and_a_standby_gives_it_again() {
    paused(async |scope, _, dir| {
        let mut cluster = start(&scope, dir).await;
        let (first, second) = tokio::join!(
            ask(&cluster, STANDBY, prevote(1, 1)),
            ask(&cluster, 0, later(prevote(1, 1)))
        );
        assert_eq!(first.unwrap(), second.unwrap());

        let last = ask(&cluster, 0, prevote(2, 1)).await.unwrap();
        sleep(secs(1)).await;
        cluster.stop(0).await;
        assert_eq!(ask(&cluster, STANDBY, later(prevote(2, 1))).await.unwrap(), last);
        assert_eq!(
            ask(&cluster, STANDBY, prevote(2, 2)).await.unwrap_err().kind,
            Unsigned::Conflict
        );
        ask(&cluster, STANDBY, prevote(3, 1)).await.unwrap();
    });
}

#[test]
fn a_standby_signs_for_itself_if_the_coordinator_answers_with_anything_else() {
    paused(async |scope, _, dir| {
        let cluster = start(&scope, dir).await;
        let threshold_key = cluster.handle(0).roster().threshold_key().unwrap();
        let right = ask(&cluster, 0, prevote(1, 1)).await.unwrap();
        let of_another_vote = ask(&cluster, 0, prevote(2, 1)).await.unwrap();
        let extended = Signatures { extension: Some(right.signed.signature), ..right.clone() };
        let mut forged = right.clone();
        forged.signed.signable = later(forged.signed.signable);

        for answer in [right.clone(), of_another_vote, extended, forged] {
            let (mut router, coordinator) = (Router::default(), key(0).public());
            router.link(coordinator);
            let request = SignRequest { signable: later(prevote(1, 1)), extension: None };
            router.request(Duration::ZERO, Some(coordinator), 1, request);
            assert!(matches!(router.next_action(), Some(Action::Send(..))));
            let forwarded = Forwarded { result: Some(Ok(answer.clone())), reaches_quorum: true };
            router.answered(coordinator, forwarded, &threshold_key);
            match router.next_action().unwrap() {
                Action::Reply(_, result) => assert_eq!(result.unwrap(), right),
                Action::SignHere(..) => assert_ne!(answer, right),
                other => panic!("{other:?}"),
            }
        }
    });
}

#[test]
fn a_bad_share_is_named_and_costs_no_vote() {
    paused(async |scope, _, dir| {
        let cluster = start(&scope, dir).await;
        rig::corrupt(&cluster, 2);
        for height in 1..4 {
            ask(&cluster, 0, prevote(height, 1)).await.unwrap();
        }
        sleep(secs(1)).await;
        let log = cluster.log.borrow();
        let named = log.iter().filter(|(.., event)| matches!(event, Event::BadShare(_)));
        let named: Vec<_> = named.map(|(.., event)| event.clone()).collect();
        assert_eq!(named, [Event::BadShare(key(2).public())]);
    });
}

#[test]
fn too_few_guardians_miss_a_vote_and_are_named() {
    paused(async |scope, _, dir| {
        let mut cluster = start(&scope, dir).await;
        cluster.stop(1).await;
        ask(&cluster, 0, prevote(1, 1)).await.unwrap();
        cluster.stop(2).await;
        let missed = ask(&cluster, 0, prevote(2, 1)).await.unwrap_err();
        assert_eq!(missed.kind, Unsigned::Missed);
        assert!(missed.text.contains(&format!("{:.10}: it cannot be reached", key(2).public())));
        cluster.start(2).await;
        ask(&cluster, 0, prevote(3, 1)).await.unwrap();
    });
}
