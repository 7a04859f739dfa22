//! Generating the key and dealing it again, with guardians and coordinators that cheat.

use std::collections::BTreeMap;

use super::table::{Table, seating, sign_step};
use crate::payload::Payload;
use crate::secret::Secret;
use crate::testing::cluster::key;
use crate::threshold::ceremony::Failure;
use crate::threshold::message::{
    Basis, CeremonyPlan, Commitment, KeyReply, KeyStep, Opening, Route,
};
use crate::threshold::seal;
use crate::threshold::shares::Shares;
use crate::threshold::suite::interface::Size;
use crate::*;

const SCHEMES: [Scheme; 2] = [Scheme::Ed25519, Scheme::Bip340];

fn accused(culprit: usize, by: usize) -> Failure {
    Failure::Accused { culprit: key(culprit).public(), by: key(by).public() }
}

/// Has `liar` deal guardian 2 this piece, properly sealed and signed.
fn bad_piece(
    roster: Roster,
    liar: usize,
    piece: Vec<u8>,
) -> impl FnMut(usize, &KeyStep, &mut KeyReply) {
    move |node, step, reply| {
        let (KeyStep::Deal { plan, openings }, KeyReply::Dealt(dealing)) = (step, reply) else {
            return;
        };
        if node != liar {
            return;
        }
        let recipient = key(2).public();
        let place = roster.head().guardians.iter().position(|key| *key == recipient).unwrap();
        let transcript = plan.transcript(&roster, openings);
        let route =
            Route { group: roster.group(), transcript, dealer: key(liar).public(), recipient };
        let channel = &openings[place].channel;
        let sealed = seal::seal(channel, &route.label().0, &Secret(piece.clone())).unwrap();
        dealing.pieces[place].signature =
            key(liar).sign(&route.statement(&dealing.commitment, &sealed));
        dealing.pieces[place].sealed = sealed;
    }
}

#[test]
fn the_key_stays_as_members_and_threshold_change() {
    // A BIP-340 key's parity is random, and each takes another path.
    for scheme in [Scheme::Ed25519].into_iter().chain([Scheme::Bip340; 4]) {
        let mut table = Table::with_key(scheme);
        let key = table.roster().threshold_key();
        table.assert_signs(&[1, 3, 5]);
        for (seats, signers) in [
            (&[1, 2, 3, 4, 5, 6][..], &[2, 4, 5, 6][..]),
            (&[7, 6, 1], &[7, 6]),
            (&[2, 3], &[2, 3]),
        ] {
            table.tell_all(&seating(&table.roster(), seats));
            table.deal();
            table.assert_signs(signers);
            assert_eq!(table.roster().threshold_key(), key);
        }
        assert_eq!(
            [1, 2, 3, 4, 5, 6, 7].map(|node| table.stored_shares(node)),
            [0, 1, 1, 0, 0, 0, 0]
        );
    }
}

#[test]
fn a_removed_guardians_share_makes_no_signature() {
    for scheme in SCHEMES {
        let mut table = Table::with_key(scheme);
        let shares = Shares::read(&table.stores[&5].folder).unwrap();
        let stolen = shares.current(&table.roster()).unwrap();
        table.tell_all(&seating(&table.roster(), &[1, 2, 3, 4, 6]));
        table.deal();

        // The thief poses as the guardian who took its place, and two honest ones play along.
        let suite = scheme.suite();
        let (nonces, points) = suite.commit(stolen).unwrap();
        let roster = table.roster();
        let statement =
            Basis::of(&roster).commitment_statement(roster.group(), Hash::of(b"pay"), &points);
        let signature = key(6).sign(&statement);
        let mut commitments = table.commitments(&[1, 2], b"pay");
        commitments.insert(key(6).public(), Commitment { points, signature });
        let sharing = roster.sharing().unwrap();
        let session = suite.session(sharing, b"pay", &commitments).unwrap();
        let forged = session.sign(4, stolen, nonces).unwrap();
        assert!(!session.is_share(4, &forged));
        let mut parts = BTreeMap::from([(key(6).public(), forged)]);
        for node in [1, 2] {
            let step = sign_step(b"pay", &commitments);
            let Ok(KeyReply::Signed(part)) = table.ask(node, &step) else { panic!() };
            assert!(session.is_share(node - 1, &part.share));
            parts.insert(key(node).public(), part.share);
        }
        session.aggregate(sharing, &parts).unwrap_err();
    }
}

#[test]
fn a_bad_piece_names_its_dealer_and_the_others_deal_without_it() {
    for scheme in SCHEMES {
        let mut table = Table::new(scheme);
        let ending = table.ceremony(&[], bad_piece(table.roster(), 4, vec![1; 37]));
        assert_eq!(ending, Err(accused(4, 2)));
        table.deal();

        table.tell_all(&seating(&table.roster(), &[2, 3, 4, 5]));
        let mut liar = bad_piece(table.roster(), 1, vec![1; 32]);
        assert_eq!(table.ceremony(&[], &mut liar), Err(accused(1, 2)));
        let certificate = table.ceremony(&[1], &mut liar).unwrap();
        table.tell_all(&table.roster().bundle_of_key(certificate));
        table.assert_signs(&[2, 3, 4]);
    }
}

#[test]
fn a_dealer_that_splits_another_secret_is_passed_over() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let roster = table.roster();
    let split = Scheme::Ed25519.suite().split(&Secret(vec![1; 32]), Size::of(roster.head()));
    let (commitment, _) = split.unwrap();
    let certificate = table.ceremony(&[], |node, step, reply| match (node, step, reply) {
        (1, KeyStep::Deal { plan, openings }, KeyReply::Dealt(dealing)) => {
            dealing.commitment = commitment.clone();
            let transcript = plan.transcript(&roster, openings);
            for (piece, &recipient) in dealing.pieces.iter_mut().zip(&roster.head().guardians) {
                let route =
                    Route { group: roster.group(), transcript, dealer: key(1).public(), recipient };
                piece.signature = key(1).sign(&route.statement(&commitment, &piece.sealed));
            }
        }
        (_, KeyStep::Confirm { parcels, .. }, _) => {
            assert!(!parcels.contains_key(&key(1).public()))
        }
        _ => {}
    });
    assert_eq!(Some(certificate.unwrap().sharing.key()), roster.threshold_key());
}

#[test]
fn a_spoilt_opening_names_its_sender() {
    type Spoil = fn(&mut Opening);
    let spoils: [Spoil; 5] = [
        |opening| opening.channel = Payload(vec![0; 32]),
        |opening| opening.channel.0.truncate(5),
        |opening| opening.package.0.clear(),
        |opening| opening.package.0[9] ^= 1,
        |opening| *opening.package.0.iter_mut().nth_back(9).unwrap() ^= 1,
    ];
    for scheme in SCHEMES {
        let mut table = Table::new(scheme);
        let roster = table.roster();
        for spoil in spoils {
            let ending = table.ceremony(&[], |node, step, reply| {
                if let (3, KeyStep::Open(plan), KeyReply::Opened(it)) = (node, step, reply) {
                    spoil(it);
                    let id = plan.id(&roster);
                    it.signature = key(3).sign(&Opening::statement(
                        roster.group(),
                        id,
                        &it.channel,
                        &it.package,
                    ));
                }
            });
            assert_eq!(ending, Err(accused(3, 1)));
        }
    }
}

#[test]
fn guardians_who_were_shown_different_openings_confirm_nothing() {
    let mut table = Table::new(Scheme::Ed25519);
    let plan = CeremonyPlan { nonce: Hash([1; 32]), scheme: Scheme::Ed25519, validator: None };
    let open = |table: &mut Table, node| match table.ask(node, &KeyStep::Open(plan)) {
        Ok(KeyReply::Opened(opening)) => opening,
        other => panic!("{other:?}"),
    };
    let first: Vec<_> = (1..=5).map(|node| open(&mut table, node)).collect();
    table.restart(5);
    let second = [&first[..4], &[open(&mut table, 5)]].concat();
    let mut parcels = BTreeMap::new();
    for node in 1..=5 {
        let openings = if node == 2 { first.clone() } else { second.clone() };
        let Ok(KeyReply::Dealt(dealt)) = table.ask(node, &KeyStep::Deal { plan, openings }) else {
            panic!()
        };
        parcels.insert(key(node).public(), dealt.parcel(0).unwrap());
    }
    let refusal = table.ask(1, &KeyStep::Confirm { plan, openings: second.clone(), parcels });
    assert!(matches!(refusal, Err(Error::Forged(dealer)) if dealer == key(2).public()));
    assert!(!table.shares_file(1).exists());

    // Nor can a coordinator put a channel of its own in a guardian's place.
    let mut openings = second;
    openings[3].channel = seal::channel().1;
    let refusal = table.ask(1, &KeyStep::Deal { plan, openings });
    assert!(matches!(refusal, Err(Error::Forged(owner)) if owner == key(4).public()));
}

#[test]
fn rival_certificates_shown_to_different_guardians_lose_no_key() {
    let mut table = Table::with_key(Scheme::Ed25519);
    let roster = table.roster();
    let rivals = [table.certificate(), table.certificate()].map(|it| roster.bundle_of_key(it));
    assert_eq!(table.stored_shares(1), 3);
    for node in 1..=5 {
        assert!(table.tell(node, &rivals[node % 2]));
        table.restart(node);
    }
    for node in 1..=5 {
        assert!(table.tell(node, &rivals[1 - node % 2]));
        assert_eq!(table.stored_shares(node), 1);
    }
    table.assert_signs(&[1, 2, 3]);
}

#[test]
fn only_a_whole_certificate_of_the_same_key_is_taken() {
    let mut table = Table::new(Scheme::Ed25519);
    let keyless = table.roster();
    let [first, other] = [table.certificate(), table.certificate()];
    let mut partial = first.clone();
    partial.confirmations.pop_first();
    let mut altered = first.clone();
    altered.sharing.verifying_key = other.sharing.verifying_key.clone();
    for spoilt in [partial, altered] {
        keyless.merged(&keyless.bundle_of_key(spoilt)).unwrap_err();
    }
    for [kept, late] in [[&first, &other], [&other, &first]] {
        let roster = keyless.merged(&keyless.bundle_of_key(kept.clone())).unwrap();
        let roster = roster.merged(&keyless.bundle_of_key(late.clone())).unwrap();
        assert_eq!(roster.threshold_key(), Some(kept.sharing.key()));
    }
}

#[test]
fn no_vote_may_leave_the_key_with_one_guardian() {
    let table = Table::with_key(Scheme::Ed25519);
    let record = seating(&table.roster(), &[1]).records.remove(0).record;
    let refusal = table.stores[&1].propose(record).unwrap_err();
    assert_eq!(refusal.to_string(), "a threshold key needs 2 to 100 guardians, not 1");
}

#[test]
fn unfinished_ceremonies_fill_only_their_own_records_room() {
    let roster = Table::with_key(Scheme::Ed25519).roster();
    let mut sharing = roster.sharing().unwrap().clone();
    let mut shares = Shares::default();
    for _ in 0..limits::MAX_SHARES_PER_RECORD {
        shares.add(roster.group(), &sharing, Secret::default()).unwrap();
    }
    shares.add(roster.group(), &sharing, Secret::default()).unwrap_err();
    sharing.version += 1;
    shares.add(roster.group(), &sharing, Secret::default()).unwrap();
}
