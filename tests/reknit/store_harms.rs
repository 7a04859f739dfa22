//! Seeded harms to reknit's own databases: no crash, no hang and no false success.
//!
//! `REKNIT_SEEDS=0..1000` runs more than the default.

use std::collections::BTreeMap;
use std::fs;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use reknit::evidence::testing::samples;
use reknit::heal::testing::holes;
use reknit::heal::{B256, ParityStore};
use reknit::store::DataDir;

use crate::common::harm::{Harm, Stop};
use crate::common::{Ran, Running, Site, wait_for};

const ACCOUNTS: u32 = 300;
const BATCHES: i64 = 40;
const ADVICE: &str = "reknit store rebuild";

struct World {
    root: String,
    nodes: u64,
    /// Data directories with that state and that evidence, by how their last process ended.
    sites: BTreeMap<Stop, Site>,
    peer: Running,
    _peer_site: Site,
}

impl World {
    fn new() -> Self {
        let filled = || {
            let site = Site::new();
            site.hold_evidence(BATCHES);
            (site.generate(ACCOUNTS), site)
        };
        let (root, peer_site) = filled();
        let nodes = peer_site.ok(&["state", "verify"])["nodes_read"].as_u64().unwrap();
        let peer = peer_site.serve(&[]);

        let (_, old) = filled();
        for part in ["heal", "evidence"] {
            fs::remove_file(old.datadir().join(part).join("db/inventory")).unwrap();
        }
        // Its logs hold a second state that was never written to the tables.
        let (_, killed) = filled();
        let other_site = Site::new();
        let other_root = other_site.generate(20);
        let other = other_site.serve(&[]);
        let node = killed.serve(&["--root", &other_root, "--peer", &other.address]);
        wait_for("the heal", || (node.status()["ready"] == true).then_some(()));
        drop(node);

        let sites = [(Stop::Clean, filled().1), (Stop::NoInventory, old), (Stop::Killed, killed)];
        Self { root, nodes, sites: sites.into(), peer, _peer_site: peer_site }
    }

    fn heal(&self, site: &Site) -> Ran {
        finish(site.spawn(&["heal", "--root", &self.root, "--peer", &self.peer.address]))
    }

    fn assert_whole(&self, site: &Site, case: &str) {
        let store = ParityStore::open(&DataDir::open(site.datadir()).unwrap()).expect(case);
        assert_eq!(holes(&store, self.root.parse::<B256>().unwrap()), [], "{case}");
    }

    /// Says whether the harm was refused at once, and how many values were fetched again.
    fn harm_the_state(&self, site: &Site, writes_first: bool, case: &str) -> (bool, u64) {
        let first = match writes_first {
            true => finish(site.spawn(&["dev", "generate", &format!("--accounts={ACCOUNTS}")])),
            false => self.heal(site),
        };
        let is_refused = was_refused(&first, case);
        let last = if is_refused {
            let rebuilt = finish(site.spawn(&["store", "rebuild"]));
            assert_eq!(rebuilt.code, Some(0), "{case}\n{}", rebuilt.stderr);
            self.heal(site)
        } else {
            first
        };
        assert_eq!(last.code, Some(0), "{case}\n{}\n{}", last.json, last.stderr);
        self.assert_whole(site, case);
        let healed = |kind: &str| last.json[kind].as_u64().unwrap_or(0);
        (is_refused, healed("nodes_healed") + healed("codes_healed"))
    }

    fn harm_the_pool(&self, site: &Site, case: &str) -> (bool, u64) {
        let all = 2 * BATCHES as u64;
        let listed = finish(site.spawn(&["evidence", "list"]));
        let is_refused = was_refused(&listed, case);
        if is_refused {
            assert_eq!(finish(site.spawn(&["store", "rebuild"])).code, Some(0), "{case}");
        } else if listed.json["attestations"] != all {
            assert!(listed.stderr.contains("dropped damaged records"), "{case}: a silent loss");
        }
        let state: Vec<u8> = (1..=BATCHES).flat_map(samples::batch).collect();
        let imported = finish(site.spawn(&["evidence", "import", &site.write("all.pb", state)]));
        let [accepted, held] = ["accepted", "duplicates"].map(|key| imported.json[key].as_u64());
        assert_eq!(
            accepted.zip(held).map(|(a, b)| a + b),
            Some(all),
            "{case}\n{}",
            imported.stderr
        );
        assert_eq!(site.ok(&["evidence", "list"])["attestations"], all, "{case}");
        (is_refused, accepted.unwrap())
    }
}

/// Fails if the command hangs.
fn finish(mut running: Running) -> Ran {
    wait_for("the command to end", || running.child.try_wait().unwrap());
    running.wait()
}

fn was_refused(ran: &Ran, case: &str) -> bool {
    assert!(!ran.stderr.contains("panicked"), "{case}\n{}", ran.stderr);
    let is_refused = ran.code == Some(1) && ran.stderr.lines().last().unwrap().contains(ADVICE);
    assert!(is_refused || ran.code == Some(0), "{case}: {:?}\n{}", ran.code, ran.stderr);
    is_refused
}

#[test]
fn every_harm_is_refused_or_mended_and_one_command_rebuilds_the_store() {
    let world = World::new();
    // Harms, those refused, and the values fetched again.
    let mut tally: BTreeMap<(&str, Stop), [u64; 3]> = BTreeMap::new();
    for seed in reknit::supervise::seeds::or(0..12) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let stop = [Stop::Clean, Stop::NoInventory, Stop::Killed][seed as usize % 3];
        let part = if seed % 4 == 3 { "evidence" } else { "heal" };
        let site = Site::copy_of(&world.sites[&stop].datadir());
        let harm = Harm::inflict(&site.datadir().join(part).join("db"), &mut random);
        let case = format!("seed {seed}: {harm:?} in {part}, after {stop:?}");
        let (is_refused, fetched) = match part {
            "heal" => world.harm_the_state(&site, random.random_ratio(1, 4), &case),
            _ => world.harm_the_pool(&site, &case),
        };
        let [harms, refused, values] = tally.entry((part, stop)).or_default();
        *harms += 1;
        *refused += u64::from(is_refused);
        *values += fetched;
    }
    println!("of {} nodes; harms, refused, values fetched again: {tally:?}", world.nodes);
}
