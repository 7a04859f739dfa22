//! Operators' mistakes with the files of a 2-of-3 key, and then reknit's advice to the letter.
//!
//! One seed runs by default. `REKNIT_SEEDS=0..100` runs more.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::common::{Running, Site, found_roster, wait_for};

const SHARES: &str = "guardian/shares";
const IDENTITY: &str = "identity.key";
const ROUNDS: usize = 4;

/// A data directory's own files, by their paths in it.
type Files = BTreeMap<PathBuf, Vec<u8>>;

struct Guardian {
    site: Site,
    key: Value,
    node: Option<Running>,
    /// Its files on each earlier day.
    days: Vec<Files>,
}

struct Group {
    leader: Site,
    coordinator: Running,
    guardians: [Guardian; 3],
    key: Value,
}

fn files_of(datadir: &Path) -> Files {
    let in_folder = fs::read_dir(datadir.join("guardian")).unwrap();
    let in_folder = in_folder.map(|entry| Path::new("guardian").join(entry.unwrap().file_name()));
    let names = in_folder.chain(["FORMAT", "guardian.key", IDENTITY].map(PathBuf::from));
    let read = |name: PathBuf| Some((name.clone(), fs::read(datadir.join(name)).ok()?));
    names.filter_map(read).filter(|(_, contents)| !contents.is_empty()).collect()
}

/// The first command that a message tells its reader to run.
fn advised_command(message: &str) -> Vec<&str> {
    let (_, rest) =
        message.split_once("`reknit ").unwrap_or_else(|| panic!("no advice: {message}"));
    assert!(!message.contains("delete it"), "{message}");
    rest.split('`').next().unwrap().split(' ').collect()
}

impl Group {
    fn with_key() -> Self {
        let (leader, sites) = (Site::new(), [(); 3].map(|()| Site::new()));
        found_roster(&leader, &sites.each_ref());
        let coordinator = leader.serve(&[]);
        let guardians = sites.map(|site| {
            let config =
                format!("[guardian]\nprogram = [\"true\"]\npeers = [{:?}]", coordinator.address);
            site.write("reknit.toml", config + "\nfloor = \"3s\"");
            let key = site.ok(&["guardian", "key"])["key"].take();
            Guardian { site, key, node: None, days: Vec::new() }
        });
        let mut group = Self { leader, coordinator, guardians, key: Value::Null };
        group.guardians.iter_mut().for_each(Guardian::start);
        group.key = group.leader.ok(&["guardian", "keygen"])["public_key"].take();
        group.mend();
        group
    }

    fn status(&self) -> Value {
        self.coordinator.status()["guardian"].take()
    }

    fn generation(&self) -> u64 {
        self.status()["threshold_key"]["generation"].as_u64().unwrap()
    }

    /// Starts every guardian, and does what the status says until all hold a share at home.
    fn mend(&mut self) {
        self.guardians.iter_mut().for_each(Guardian::start);
        for guardian in &self.guardians {
            let node = guardian.node.as_ref().unwrap();
            wait_for("contact", || node.status()["guardian"]["in_touch"].as_str().map(drop));
        }
        wait_for("a status with nothing to do", || {
            let status = self.status();
            let count = &status["threshold_key"]["shares"];
            let claimants = self.guardians.iter().map(|own| own.needs_claim(&status));
            let claimants: Vec<bool> = claimants.collect::<Option<_>>()?;
            if claimants.contains(&true) {
                self.redeal(&claimants);
                return None;
            }
            (count["holding"].as_array()?.len() == 3).then_some(())
        });
    }

    fn redeal(&self, claimants: &[bool]) {
        let advice = self.leader.command(&["guardian", "status"]).output().unwrap().stdout;
        assert!(String::from_utf8(advice).unwrap().contains("`reknit guardian claim`"));
        let generation = self.generation();
        let mut redeal = vec!["guardian".to_owned(), "redeal".into()];
        for (guardian, _) in self.guardians.iter().zip(claimants).filter(|(_, claims)| **claims) {
            let claim = guardian.run(&["guardian", "claim"]).json["claim"].take();
            redeal.push(claim.as_str().unwrap().into());
        }
        let redeal: Vec<&str> = redeal.iter().map(String::as_str).collect();
        for guardian in &self.guardians {
            let ran = guardian.run(&redeal);
            assert!(ran.code != Some(1) || ran.stderr.contains("may have voted"), "{ran:?}");
        }
        wait_for("new shares", || (self.generation() > generation).then_some(()));
    }

    fn assert_signs(&self, request: &str) {
        let receipts = self.leader.path(request);
        let out = ["--out", receipts.to_str().unwrap(), "--timeout=60s"];
        let signed = self.leader.ok(&[&["guardian", "request", request], &out[..]].concat());
        assert!(signed["signature"].is_string() && signed["public_key"] == self.key, "{signed}");
    }

    /// Harms one file of a guardian, and says how.
    fn blunder(&mut self, rng: &mut StdRng, victim: usize, may_hit_shares: bool) -> String {
        self.guardians[victim].node = None;
        let datadir = self.guardians[victim].site.datadir();
        let mut files = files_of(&datadir);
        files.retain(|name, _| may_hit_shares || name != Path::new(SHARES));
        let names: Vec<&PathBuf> = files.keys().collect();
        let name = *names.choose(rng).unwrap();
        let mut contents = files[name].clone();
        let at = rng.random_range(0..contents.len());
        let kinds = ["delete", "flip", "cut", "zero", "newline", "restore", "copy"];
        let kind = *kinds.choose(rng).unwrap();
        let replacement = match kind {
            "restore" => self.guardians[victim].days.choose(rng).unwrap().get(name).cloned(),
            // Two running nodes with one identity are one peer to everyone else.
            "copy" if name == Path::new(IDENTITY) => None,
            "copy" => self.guardians[(victim + 1) % 3].days.last().unwrap().get(name).cloned(),
            "delete" => None,
            _ => {
                match kind {
                    "flip" => contents[at] ^= 1 << rng.random_range(0..8),
                    "cut" => contents.truncate(at),
                    "zero" => contents.fill(0),
                    _ => contents.push(b'\n'),
                }
                Some(contents)
            }
        };
        match replacement {
            Some(contents) => fs::write(datadir.join(name), contents).unwrap(),
            None => fs::remove_file(datadir.join(name)).unwrap(),
        }
        format!("{kind} {name:?} of guardian {victim} at {at}")
    }

    /// Runs a copy of a guardian's files in its place, while the coordinator wants new shares dealt.
    fn assert_copy_gets_no_share(&mut self, victim: usize, copied: impl Fn(&Path) -> bool) {
        let original = &mut self.guardians[victim];
        original.node = None;
        let site = Site::new();
        fs::copy(original.site.path("reknit.toml"), site.path("reknit.toml")).unwrap();
        let roster = site.path("roster.json").to_str().unwrap().to_owned();
        self.leader.ok(&["guardian", "export", &roster]);
        site.ok(&["guardian", "join", &roster]);
        let mut files = files_of(&original.site.datadir());
        files.retain(|name, _| name != Path::new(IDENTITY) && copied(name));
        for (name, contents) in &files {
            fs::write(site.datadir().join(name), contents).unwrap();
        }
        let mut copy = Guardian { site, key: original.key.clone(), node: None, days: Vec::new() };
        copy.start();
        wait_for("the alert", || {
            let sightings = self.status()["elsewhere"].take();
            sightings.as_array()?.iter().any(|seen| seen["key"] == copy.key).then_some(())
        });
        assert_eq!(self.leader.run(&["guardian", "refresh", "--timeout=2s"]).code, Some(3));
        self.guardians[victim].start();
        copy.node = None;
        self.leader.ok(&["guardian", "refresh"]);
        let shares = fs::read(copy.site.datadir().join(SHARES)).ok();
        assert_eq!(shares.as_ref(), files.get(Path::new(SHARES)));
    }
}

impl Guardian {
    fn config(&self) -> String {
        format!("--config={}", self.site.path("reknit.toml").display())
    }

    fn run(&self, arguments: &[&str]) -> crate::common::Ran {
        self.site.run(&[arguments, &[&self.config()]].concat())
    }

    /// Starts its node, after any command that a refusal to start names.
    fn start(&mut self) {
        for _ in 0..3 {
            if self.node.is_some() {
                return;
            }
            let message = match self.site.try_serve(&[&self.config()]) {
                Ok(node) => match node.status()["damaged"]["guardian"].as_str() {
                    Some(message) => message.to_owned(),
                    None => return self.node = Some(node),
                },
                Err(log) => log.lines().last().unwrap().to_owned(),
            };
            println!("  {message}");
            if message.contains("A data directory without that file makes a new one") {
                fs::remove_file(self.site.datadir().join(IDENTITY)).unwrap();
                continue;
            }
            let ran = self.run(&advised_command(&message));
            assert_ne!(ran.code, Some(1), "{ran:?}");
        }
        panic!("the advice goes round in a circle");
    }

    /// Whether the coordinator's `status` asks for a claim. None until it has counted this node.
    fn needs_claim(&self, status: &Value) -> Option<bool> {
        let own = self.node.as_ref()?.status();
        let count = &status["threshold_key"]["shares"];
        let is_in = |list: &str| Some(count[list].as_array()?.contains(&self.key));
        let has_moved = status["elsewhere"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|seen| *seen == json!({"key": self.key, "peer": own["peer_id"]}));
        let has_share = own["guardian"]["threshold_key"]["has_share"] == true;
        let is_counted = if has_share { is_in("holding")? } else { is_in("lacking")? };
        is_counted.then_some(has_moved || !has_share)
    }
}

#[test]
fn no_mistake_loses_the_key_and_no_copy_gets_a_share() {
    for seed in reknit::supervise::seeds::or(0..1) {
        let (mut rng, mut group) = (StdRng::seed_from_u64(seed), Group::with_key());
        for round in 0..ROUNDS {
            for guardian in &mut group.guardians {
                guardian.days.push(files_of(&guardian.site.datadir()));
            }
            group.leader.ok(&["guardian", "refresh"]);
            group.mend();
            let mut victims = [0, 1, 2];
            victims.shuffle(&mut rng);
            // One share may go, since two are the threshold.
            for (count, victim) in victims.into_iter().take(rng.random_range(1..=3)).enumerate() {
                println!("seed {seed}: {}", group.blunder(&mut rng, victim, count == 0));
            }
            group.mend();
            group.assert_signs(&format!("pay {round}"));
        }
        let with_shares = rng.random();
        let is_copied = |name: &Path| with_shares || name != Path::new(SHARES);
        group.assert_copy_gets_no_share(rng.random_range(0..3), is_copied);
        group.assert_signs("pay again");
    }
}

#[test]
fn a_copy_of_the_key_file_alone_gets_no_share() {
    let mut group = Group::with_key();
    group.assert_copy_gets_no_share(1, |name| name == Path::new("guardian.key"));
    assert!(group.coordinator.get("/metrics").1.contains("\nreknit_guardian_keys_elsewhere 1"));
}

#[test]
fn two_of_three_that_lose_all_but_their_keys_and_shares_are_rebuilt() {
    let mut group = Group::with_key();
    let roster = group.leader.path("current.json").to_str().unwrap().to_owned();
    group.leader.ok(&["guardian", "export", &roster]);
    for guardian in &mut group.guardians[..2] {
        guardian.node = None;
        for name in ["duty", "passes", "roster", "roster-copy"] {
            fs::remove_file(guardian.site.datadir().join("guardian").join(name)).unwrap();
        }
        assert!(guardian.run(&["guardian", "rebuild"]).stderr.contains("--roster FILE"));
        assert_eq!(guardian.run(&["guardian", "rebuild", "--roster", &roster]).code, Some(0));
    }
    group.mend();
    group.guardians[2].node = None;
    group.assert_signs("pay");
    assert_eq!(group.generation(), 1);
}

#[test]
fn status_check_and_the_metrics_say_when_the_key_is_gone() {
    let group = Group::with_key();
    let has_metric = |line: &str| {
        let line = format!("\nreknit_guardian_{line}");
        wait_for(&line, || group.coordinator.get("/metrics").1.contains(&line).then_some(()));
    };
    ["shares_held 3", "shares_spare 1", "key_alert 0"].into_iter().for_each(has_metric);
    group.leader.ok(&["guardian", "check"]);
    for guardian in &group.guardians[..2] {
        fs::remove_file(guardian.site.datadir().join(SHARES)).unwrap();
    }
    ["shares_held 1", "key_lost 1"].into_iter().for_each(has_metric);
    for command in ["status", "check"] {
        let output = group.leader.command(&["guardian", command]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.lines().last().unwrap().contains("BEYOND RECOVERY"), "{text}");
        assert_eq!(output.status.code(), Some(3), "{text}");
    }
}

#[test]
fn votes_on_claims_do_not_split_and_a_split_vote_can_be_ended() {
    let group = Group::with_key();
    let claims = group.guardians.each_ref().map(|guardian| {
        guardian.run(&["guardian", "claim"]).json["claim"].as_str().unwrap().to_owned()
    });
    let [first, second, third] = &group.guardians;
    assert_eq!(first.run(&["guardian", "redeal", &claims[0]]).code, Some(0));
    assert!(second.run(&["guardian", "redeal", &claims[1]]).stderr.contains("finish that first"));
    second.run(&["guardian", "redeal", &claims[1], &claims[0]]);
    third.run(&["guardian", "redeal", &claims[2], &claims[0]]);

    let all = ["guardian", "redeal", &claims[0], &claims[1], &claims[2]];
    let stuck = first.run(&all).stderr;
    for guardian in &group.guardians {
        assert_eq!(guardian.run(&advised_command(&stuck)).code, Some(0));
    }
    first.run(&all);
    assert_eq!(second.run(&all).json["passed"], true);
    wait_for("new shares", || (group.generation() == 2).then_some(()));
    wait_for("the count", || {
        let holding = group.status()["threshold_key"]["shares"]["holding"].take();
        (holding.as_array()?.len() == 3).then_some(())
    });
    assert!(first.run(&["guardian", "recover", "1"]).stderr.contains("needs no recovery"));
}

#[test]
fn status_ends_with_the_remedy_for_its_own_files_while_its_node_is_down() {
    let mut group = Group::with_key();
    let guardian = &mut group.guardians[0];
    guardian.node = None;
    for (name, remedy) in
        [(SHARES, "claim"), ("guardian.key", "rebuild"), ("guardian/duty", "rebuild")]
    {
        fs::remove_file(guardian.site.datadir().join(name)).unwrap();
        let output = guardian.site.command(&["guardian", "status"]).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        let last = text.lines().last().unwrap();
        assert!(last.contains(&format!("`reknit guardian {remedy}`")), "{text}");
        assert_eq!(output.status.code(), Some(3));
    }
}
