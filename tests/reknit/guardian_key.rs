//! A threshold key in real processes. OpenSSL and libsecp256k1 judge its signatures.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::common::{Ran, Running, Site, wait_for};

const APPROVE: &str = "[guardian]\nprogram = [\"grep\", \"-qv\", \"mallory\"]";
const FLOOR: &str = "--floor=600ms";

/// Site 0 is the coordinator's, 1 to 5 are the guardians', and the rest have only a key.
struct Group {
    sites: Vec<Site>,
    keys: Vec<String>,
    nodes: Vec<Option<Running>>,
}

impl Group {
    fn start() -> Self {
        let sites: Vec<_> = (0..8).map(|_| Site::new()).collect();
        let keys: Vec<_> =
            sites.iter().map(|site| text(&site.ok(&["guardian", "key"])["key"])).collect();
        let roster = sites[0].path("roster.json").to_str().unwrap().to_owned();
        let mut create = vec!["guardian", "create", "--out", &roster, "--coordinator", &keys[0]];
        create.extend(["--grace-window=900ms", "--short-window=600ms"]);
        create.extend(["--turn-limit=4s", "--probe-interval=200ms", "--pause=200ms"]);
        create.extend(keys[1..=5].iter().flat_map(|key| ["--guardian", key]));
        sites[0].ok(&create);
        sites[1..=5].iter().for_each(|site| drop(site.ok(&["guardian", "sign", &roster, FLOOR])));
        sites.iter().for_each(|site| drop(site.ok(&["guardian", "join", &roster, FLOOR])));
        let mut group = Self { nodes: sites.iter().map(|_| None).collect(), sites, keys };
        group.nodes[0] = Some(group.sites[0].serve(&[]));
        (1..=5).for_each(|site| group.serve(site));
        group
    }

    fn node(&self, site: usize) -> &Running {
        self.nodes[site].as_ref().unwrap()
    }

    fn serve(&mut self, site: usize) {
        self.nodes[site] = None;
        let config = self.sites[site].write("reknit.toml", APPROVE);
        let flags = ["--config", &config, "--guardian-peer", &self.node(0).address];
        self.nodes[site] = Some(self.sites[site].serve(&flags));
    }

    fn until(&self, site: usize, what: &str, holds: impl Fn(&Value) -> bool) {
        wait_for(what, || holds(&self.node(site).status()["guardian"]).then_some(()));
    }

    fn has_generation(&self, site: usize, generation: u64) {
        self.until(site, "a share", |status| {
            let key = &status["threshold_key"];
            key["generation"].as_u64() >= Some(generation) && key["has_share"] == true
        });
    }

    /// A path in the coordinator's site, with no file at it.
    fn fresh(&self, name: &str) -> String {
        let path = self.sites[0].path(name);
        fs::remove_file(&path).ok();
        path.to_str().unwrap().into()
    }

    fn request(&self, site: usize, words: &[&str]) -> Ran {
        let receipts = self.fresh("receipts.json");
        self.sites[site].run(&[&["guardian", "request", "--out", &receipts], words].concat())
    }

    fn vote(&self, voters: &[usize], proposal: &[&str]) {
        let file = self.fresh("proposal.json");
        self.sites[voters[0]].ok(&[&["guardian"], proposal, &["--out", &file]].concat());
        voters.iter().for_each(|site| drop(self.sites[*site].ok(&["guardian", "sign", &file])));
        self.sites[voters[0]].ok(&["guardian", "submit", &file, "--peer", &self.node(0).address]);
    }

    fn shares(&self, site: usize) -> std::path::PathBuf {
        self.sites[site].datadir().join("guardian/shares")
    }

    /// Puts `secret` behind a good checksum, so that the node signs with it.
    fn plant(&self, site: usize, secret: &Value) {
        let mut shares = self.read_shares(site);
        shares.as_array_mut().unwrap().iter_mut().for_each(|it| it["secret"] = secret.clone());
        let body = shares.to_string();
        let checksum = hex::encode(Sha256::digest(&body));
        let planted = format!("reknit guardian shares 1 0x{checksum}\n{body}");
        fs::rename(self.sites[site].write("planted", planted), self.shares(site)).unwrap();
    }

    fn read_shares(&self, site: usize) -> Value {
        let stored = fs::read_to_string(self.shares(site)).unwrap();
        serde_json::from_str(stored.split_once('\n').unwrap().1).unwrap()
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no string")).into()
}

fn bytes<const N: usize>(value: &Value) -> [u8; N] {
    hex::decode(&text(value)[2..]).unwrap().try_into().unwrap()
}

fn assert_bip340(key: &Value, message: &str, ran: &Ran) {
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let key = secp256k1::XOnlyPublicKey::from_byte_array(bytes(key)).unwrap();
    let signature = secp256k1::schnorr::Signature::from_byte_array(bytes(&ran.json["signature"]));
    secp256k1::schnorr::verify(&signature, message.as_bytes(), &key).unwrap();
    secp256k1::schnorr::verify(&signature, b"another", &key).unwrap_err();
}

/// What a wallet makes of an internal key, by BIP-341.
fn output_key(internal_key: [u8; 32]) -> [u8; 32] {
    let tag = Sha256::digest("TapTweak");
    let tweak = Sha256::digest([&tag[..], &tag[..], &internal_key].concat());
    let tweak = secp256k1::Scalar::from_be_bytes(tweak.into()).unwrap();
    let key = secp256k1::XOnlyPublicKey::from_byte_array(internal_key).unwrap();
    key.add_tweak(&tweak).unwrap().0.to_byte_array()
}

#[test]
fn the_wallet_of_these_tests_follows_the_vector_of_bip_341() {
    let internal = json!("0xd6889cb081036e0faefa3a35157ad71086b123b2b144b649798b494c300a961d");
    let output = json!("0x53a1f6e454df1aa2776a2814a721372d6258050de330b3c6d10ee8f4e0dda343");
    assert_eq!(output_key(bytes(&internal)), bytes(&output));
}

#[test]
#[ignore = "needs openssl"]
fn openssl_verifies_what_three_of_five_sign() {
    let mut group = Group::start();
    group.sites[0].ok(&["guardian", "keygen"]);
    group.nodes[1] = None;
    group.node(2).signal("STOP");
    let signature = group.fresh("signature");
    let message = group.sites[0].write("message", b"pay 5\0\xff\n");
    let ran = group.request(0, &["--file", &message, "--signature-out", &signature]);
    assert_eq!((ran.code, &ran.json["approved"]), (Some(0), &json!(3)), "{ran:?}");

    let pem = group.sites[3].command(&["guardian", "public-key", "--format=pem"]).output().unwrap();
    let pem = group.sites[0].write("key.pem", pem.stdout);
    let verifies = |message: &str| {
        let mut openssl = Command::new("openssl");
        openssl.args(["pkeyutl", "-verify", "-pubin", "-rawin", "-inkey", &pem]);
        openssl.args(["-sigfile", &signature, "-in", message]).output().unwrap().status.success()
    };
    assert!(verifies(&message) && !verifies(&pem));
}

#[test]
fn five_guardians_sign_past_two_liars_and_not_past_a_freeze() {
    let mut group = Group::start();
    let keygen = ["guardian", "keygen", "--scheme=bip340"];
    group.nodes[5] = None;
    let unfinished = group.sites[0].run(&[&keygen[..], &["--timeout=1s"]].concat());
    assert_eq!(unfinished.code, Some(3));
    assert!(unfinished.json["waiting_for"].as_array().unwrap().contains(&json!(group.keys[5])));
    assert!(group.sites[1].fails(&["guardian", "public-key"]).contains("guardian keygen"));
    group.serve(5);
    let key = group.sites[0].ok(&keygen)["public_key"].take();
    assert_eq!(group.sites[0].ok(&keygen)["created"], false);
    assert!(group.sites[0].fails(&["guardian", "keygen"]).contains("is never replaced"));
    assert!(!group.shares(0).exists());
    let forms = group.sites[0].ok(&["guardian", "public-key"]);
    assert_eq!(output_key(bytes(&forms["internal"])), bytes(&key));
    assert!(
        text(&forms["descriptor"]).starts_with(&format!("tr({})#", &text(&forms["internal"])[2..]))
    );
    let mode = fs::metadata(group.shares(1)).unwrap().mode();
    assert_eq!(mode & 0o777, 0o600);

    let declined = group.request(0, &["pay mallory"]);
    assert_eq!((declined.code, &declined.json["signature"]), (Some(3), &Value::Null));
    assert!(text(&declined.json["unsigned"]).contains("did not approve"), "{declined:?}");

    // With an honest guardian held back, the liars are bound to be asked.
    [1, 2].into_iter().for_each(|site| group.plant(site, &json!("01".repeat(32))));
    group.nodes[5] = None;
    let asked = ["guardian", "request", "pay 5", "--out", &group.fresh("receipts.json")];
    let request = group.sites[0].spawn(&asked);
    group.node(0).wait_for_log("sent a bad share");
    group.serve(5);
    let ran = request.wait();
    assert_bip340(&key, "pay 5", &ran);
    let named = ran.json["bad_shares"].as_array().unwrap();
    assert!(!named.is_empty() && named.iter().all(|it| group.keys[1..=2].contains(&text(it))));

    // With its lock file spoilt, guardian 3 can store no vote, and neither can its node.
    let lock = group.sites[3].datadir().join("guardian/EDIT");
    fs::remove_file(&lock).unwrap();
    fs::create_dir(&lock).unwrap();
    let stored =
        [3, 4, 5].map(|site| group.sites[site].ok(&["guardian", "freeze"])["stored"].take());
    assert_eq!(stored, [false, true, true]);
    group.until(0, "the freeze", |status| status["frozen"] == true);
    let frozen = group.request(0, &["pay 6"]);
    assert_eq!((frozen.code, &frozen.json["unsigned"]), (Some(3), &json!("the key is frozen")));
    fs::remove_dir(&lock).unwrap();
    wait_for("the stored votes", || {
        (group.sites[3].ok(&["guardian", "show"])["frozen"] == true).then_some(())
    });
}

#[test]
fn the_key_outlives_a_guardian_a_share_and_the_coordinator() {
    let mut group = Group::start();
    let key = group.sites[0].ok(&["guardian", "keygen", "--scheme=bip340"])["public_key"].take();
    let stolen = group.read_shares(5)[0]["secret"].take();
    group.nodes[5] = None;
    group.serve(6);
    group.vote(&[1, 2, 3], &["propose", "--remove", &group.keys[5], "--add", &group.keys[6]]);
    [1, 2, 3, 4, 6].into_iter().for_each(|site| group.has_generation(site, 2));

    // The removed guardian's share, in the hands of the one who took its place.
    group.plant(6, &stolen);
    group.nodes[1] = None;
    group.nodes[2] = None;
    let asked = ["guardian", "request", "pay 5", "--out", &group.fresh("receipts.json")];
    let request = group.sites[0].spawn(&asked);
    request.wait_for_log("sent a bad share");
    request.signal("INT");
    let ran = request.wait();
    assert_eq!((ran.code, &ran.json["bad_shares"]), (Some(3), &json!([group.keys[6]])));

    group.nodes[6] = None;
    fs::write(group.shares(6), "rot").unwrap();
    [1, 2, 6].into_iter().for_each(|site| group.serve(site));
    group.node(0).wait_for_log("a guardian has lost its share");
    let peer = ["--peer", &group.node(0).address];
    let claim = text(&group.sites[6].ok(&["guardian", "claim", peer[0], peer[1]])["claim"]);
    for site in [1, 2, 6] {
        group.sites[site].ok(&["guardian", "redeal", &claim, peer[0], peer[1]]);
    }
    group.has_generation(6, 3);

    group.nodes[0] = None;
    group.until(1, "the alert", |status| status["coordinator_alert"] == "silent");
    assert!(group.node(1).get("/metrics").1.contains("\nreknit_guardian_coordinator_silent 1"));
    group.nodes[3] = None;
    group.nodes[4] = None;
    let peers = [1, 2, 6].map(|site| ["--guardian-peer", &group.node(site).address]);
    group.nodes[7] = Some(group.sites[7].serve(&peers.concat()));
    for site in [1, 2, 6] {
        group.sites[site].ok(&["guardian", "replace-coordinator", &group.keys[7]]);
    }
    group.until(7, "the handover", |status| status["head"]["coordinator"] == group.keys[7]);
    assert_bip340(&key, "pay 6", &group.request(7, &["pay 6"]));
    group.until(1, "the alert's end", |status| status["coordinator_alert"].is_null());
}
