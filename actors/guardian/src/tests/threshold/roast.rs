//! Signing sessions against seeded signers that stall, lie and drop out. Times are in ms.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::payload::Payload;
use crate::tests::seeds;
use crate::threshold::message::Commitment;
use crate::threshold::roast::{Action, Roast};
use crate::{PublicKey, Signature};

#[derive(Clone, Copy, PartialEq)]
enum Conduct {
    Honest,
    Stalls,
    Lies,
    /// It breaks off every session, and comes back for the next.
    DropsOut,
}

/// Returns how many sessions it took. The bad signers are quick, so they crowd every session.
fn sessions_needed(seed: u64, signers: u8, bad: &[Conduct]) -> usize {
    let mut rng = StdRng::seed_from_u64(seed);
    let quorum = signers / 2 + 1;
    let mut roast = Roast::new(quorum.into(), Duration::from_millis(10));
    let mut conduct = BTreeMap::new();
    for index in 0..signers {
        let chosen = if index < quorum { Conduct::Honest } else { *bad.choose(&mut rng).unwrap() };
        conduct.insert(PublicKey([index; 32]), chosen);
        roast.admit(PublicKey([index; 32]));
    }
    // When, a serial number, whose reply, and whether to a session.
    let mut replies = BTreeSet::new();
    let mut used = BTreeSet::new();
    let mut now = Duration::ZERO;
    let mut sessions = 0;
    for serial in 0..100_000u32 {
        let wake = roast.advance(now);
        while let Some(action) = roast.next_action() {
            let (asked, is_session) = match action {
                Action::Commit(signer) => (vec![signer], false),
                Action::Begin(commitments) => {
                    sessions += 1;
                    assert!(
                        commitments.values().all(|it| used.insert(it.points.0.clone())),
                        "seed {seed}"
                    );
                    (commitments.into_keys().collect(), true)
                }
                Action::Aggregate(commitments, parts) => {
                    assert!(commitments.keys().eq(parts.keys()), "seed {seed}");
                    return sessions;
                }
            };
            for signer in asked {
                let latency =
                    if conduct[&signer] == Conduct::Honest { rng.random_range(1..900) } else { 0 };
                replies.insert((now + Duration::from_millis(latency), serial, signer, is_session));
            }
        }
        let next_reply = replies.first().map(|(at, ..)| *at);
        now = wake.into_iter().chain(next_reply).min().expect("it has not given up");
        if next_reply != Some(now) {
            continue;
        }
        let (_, _, signer, is_session) = replies.pop_first().unwrap();
        let points = Payload(serial.to_be_bytes().into());
        let fresh = Commitment { points, signature: Signature([0; 64]) };
        match conduct[&signer] {
            _ if !is_session => roast.committed(signer, fresh),
            Conduct::Honest => roast.signed(signer, Payload::default(), fresh),
            Conduct::Stalls => {}
            Conduct::Lies => roast.exclude(signer),
            Conduct::DropsOut => roast.failed(now, signer),
        }
    }
    panic!("seed {seed}: no signature");
}

#[test]
fn each_staller_or_liar_costs_at_most_one_session() {
    let mut most = 0;
    for seed in seeds(300) {
        let signers = 2 + (seed % 30) as u8;
        let sessions = sessions_needed(seed, signers, &[Conduct::Stalls, Conduct::Lies]);
        assert!(sessions <= usize::from(signers - signers / 2), "seed {seed}: {sessions}");
        most = most.max(sessions);
    }
    assert!(most > 1);
}

#[test]
fn signers_that_drop_out_and_return_cannot_keep_a_slow_quorum_apart() {
    for seed in seeds(300) {
        let signers = 3 + (seed % 30) as u8;
        let sessions = sessions_needed(seed, signers, &[Conduct::DropsOut]);
        assert!(sessions <= 10 * usize::from(signers), "seed {seed}: {sessions}");
    }
}
