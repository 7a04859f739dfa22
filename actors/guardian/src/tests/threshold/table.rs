//! Holders on real disks, called directly, so that a test can play a dishonest coordinator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use reknit_store::DataDir;
use tempfile::TempDir;

use crate::call::Call;
use crate::payload::Payload;
use crate::testing::cluster::{founded, key, signed};
use crate::threshold::ceremony::{Ceremony, Ending, check_reply};
use crate::threshold::certificate::Certificate;
use crate::threshold::holder::Holder;
use crate::threshold::message::{CeremonyPlan, Commitments, KeyReply, KeyStep};
use crate::validator::chain::Validator;
use crate::validator::cosigner::Nonces;
use crate::validator::message::{Answer, Ask};
use crate::view::View;
use crate::*;

/// Nodes 1 to 7 have a store, and the first five a seat.
pub struct Table {
    pub stores: BTreeMap<usize, GuardianStore>,
    holders: BTreeMap<usize, Holder>,
    scheme: Scheme,
    pub validator: Option<Validator>,
    _dir: TempDir,
}

pub fn node_of(guardian: &PublicKey) -> usize {
    (0..10).find(|node| key(*node).public() == *guardian).unwrap()
}

/// The record after the head, with these guardians and a majority, signed by all concerned.
pub fn seating(roster: &Roster, nodes: &[usize]) -> Bundle {
    let mut record = roster.head().child();
    record.guardians = nodes.iter().map(|node| key(*node).public()).collect();
    record.threshold = nodes.len() / 2 + 1;
    let voters = roster.head().guardians.iter().map(node_of).chain(nodes.iter().copied());
    signed(record, voters)
}

impl Table {
    pub fn new(scheme: Scheme) -> Self {
        let dir = TempDir::new().unwrap();
        let join = |node: usize| {
            let datadir = DataDir::open(dir.path().join(node.to_string())).unwrap();
            (node, GuardianStore::join(&datadir, &founded(5, Timing::default())).unwrap())
        };
        let stores = (1..=7).map(join).collect();
        let mut table =
            Self { stores, holders: BTreeMap::new(), scheme, validator: None, _dir: dir };
        (1..=7).for_each(|node| table.restart(node));
        table
    }

    pub fn with_key(scheme: Scheme) -> Self {
        let mut table = Self::new(scheme);
        table.deal();
        table
    }

    pub fn restart(&mut self, node: usize) {
        self.holders.insert(node, Holder::new(key(node), self.stores[&node].folder.clone()));
    }

    pub fn roster(&self) -> Roster {
        self.stores[&1].roster().unwrap()
    }

    pub fn view(&self, node: usize) -> View {
        View::new(self.stores[&node].roster().unwrap(), Duration::ZERO)
    }

    pub fn ask(&mut self, node: usize, step: &KeyStep) -> Result<KeyReply, Error> {
        self.ask_under(&self.view(node), node, step)
    }

    pub fn ask_under(
        &mut self,
        view: &View,
        node: usize,
        step: &KeyStep,
    ) -> Result<KeyReply, Error> {
        self.holders.get_mut(&node).unwrap().serve(view, step)
    }

    pub fn cosign(&mut self, node: usize, nonces: &mut Nonces, ask: Ask) -> Result<Answer, Error> {
        let view = self.view(node);
        self.holders.get_mut(&node).unwrap().cosign(&view, nonces, ask)
    }

    /// Returns whether the node then has the current share.
    pub fn tell(&mut self, node: usize, bundle: &Bundle) -> bool {
        let roster = self.stores[&node].merge(bundle).unwrap();
        self.holders.get_mut(&node).unwrap().tidy(&roster).unwrap()
    }

    pub fn tell_all(&mut self, bundle: &Bundle) {
        for node in 1..=7 {
            self.tell(node, bundle);
        }
    }

    /// One ceremony, with each reply passed through `meddle`. Nobody is told its result.
    pub fn ceremony(
        &mut self,
        suspects: &[usize],
        mut meddle: impl FnMut(usize, &KeyStep, &mut KeyReply),
    ) -> Ending {
        let roster = Arc::new(self.roster());
        let plan = CeremonyPlan {
            nonce: Hash(rand::random()),
            scheme: self.scheme,
            validator: self.validator,
        };
        let suspects: BTreeSet<_> = suspects.iter().map(|node| key(*node).public()).collect();
        let mut ceremony = Ceremony::new(Duration::ZERO, roster.clone(), plan, &suspects);
        loop {
            let round = ceremony.round();
            let mut calls = ceremony.due(Duration::ZERO)?;
            assert!(!calls.is_empty(), "it waits for {:?}", ceremony.awaited());
            calls.sort_by_key(|(guardian, _)| node_of(guardian));
            for (guardian, step) in calls {
                if ceremony.round() != round {
                    break;
                }
                let reply = self.ask(node_of(&guardian), &step).and_then(|mut reply| {
                    meddle(node_of(&guardian), &step, &mut reply);
                    check_reply(&roster, guardian, &step, &reply).map(|()| reply)
                });
                if let Some(ending) = ceremony.replied(Duration::ZERO, guardian, reply) {
                    return ending;
                }
            }
        }
    }

    pub fn certificate(&mut self) -> Certificate {
        self.ceremony(&[], |_, _, _| {}).unwrap()
    }

    /// An honest ceremony, of which all learn.
    pub fn deal(&mut self) {
        let certificate = self.certificate();
        self.tell_all(&self.roster().bundle_of_key(certificate));
    }

    /// What `node` said to `request`, under the head.
    pub fn receipt(&self, node: usize, request: &[u8], outcome: Outcome) -> Box<Receipt> {
        let roster = self.roster();
        let call = Call {
            group: roster.group(),
            pass: 1,
            nonce: Hash([0; 32]),
            record: roster.head().hash(),
            guardian: key(node).public(),
            pace: roster.head().timing.pace(),
            request: Some(Payload(request.into())),
        };
        let signature = call.respond(&key(node), Some(outcome.clone())).signature;
        Box::new(Receipt { offer: call.sign(&key(0)), outcome, signature })
    }

    pub fn approval(&self, node: usize, request: &[u8]) -> KeyStep {
        KeyStep::Commit(self.receipt(node, request, Outcome::approved("")))
    }

    pub fn commitments(&mut self, nodes: &[usize], request: &[u8]) -> Commitments {
        let commit = |&node: &usize| match self.ask(node, &self.approval(node, request)) {
            Ok(KeyReply::Committed(commitment)) => (key(node).public(), commitment),
            other => panic!("node {node}: {other:?}"),
        };
        nodes.iter().map(commit).collect()
    }

    /// Has `nodes` sign, and checks the signature.
    pub fn assert_signs(&mut self, nodes: &[usize]) {
        let commitments = self.commitments(nodes, b"pay");
        let step = sign_step(b"pay", &commitments);
        let part = |&node: &usize| match self.ask(node, &step) {
            Ok(KeyReply::Signed(part)) => (key(node).public(), part.share),
            other => panic!("node {node}: {other:?}"),
        };
        let parts = nodes.iter().map(part).collect();
        let roster = self.roster();
        let sharing = roster.sharing().unwrap();
        let session = sharing.scheme.suite().session(sharing, b"pay", &commitments).unwrap();
        let signature = session.aggregate(sharing, &parts).unwrap();
        sharing.key().verify(b"pay", &signature).unwrap();
        sharing.key().verify(b"pay more", &signature).unwrap_err();
    }

    pub fn shares_file(&self, node: usize) -> std::path::PathBuf {
        self.stores[&node].folder.datadir().join("guardian/shares")
    }

    pub fn stored_shares(&self, node: usize) -> usize {
        std::fs::read_to_string(self.shares_file(node)).unwrap().matches("\"secret\"").count()
    }
}

pub fn sign_step(request: &[u8], commitments: &Commitments) -> KeyStep {
    KeyStep::Sign { request: Payload(request.into()), commitments: commitments.clone() }
}
