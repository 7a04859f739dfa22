//! kill -9 at random moments. `REKNIT_KILLS=50` gives each kind of work fifty.

use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::common::{Site, found_roster, knob};

/// Kills `command` in fresh sites, at a moment within the time that it needs, and gives each
/// site to `check`. A command that had already ended is not counted.
fn kill_repeatedly(
    fresh: impl Fn() -> Site,
    command: impl Fn(&Site) -> Vec<String>,
    check: impl Fn(&Site),
) {
    let site = fresh();
    let (arguments, began) = (command(&site), Instant::now());
    site.ok(&arguments);
    let (mut rng, mut needs, mut kills) = (StdRng::seed_from_u64(9), began.elapsed(), 0);
    while kills < knob("REKNIT_KILLS", 2) {
        let site = fresh();
        let mut running = site.spawn(&command(&site));
        std::thread::sleep(needs.mul_f64(rng.random()));
        running.child.kill().unwrap();
        match running.child.wait().unwrap().code() {
            None => kills += 1,
            Some(_) => needs = needs.mul_f64(0.9),
        }
        check(&site);
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

#[test]
fn an_import_leaves_the_old_root_or_the_whole_new_one() {
    let account = |number: u32| {
        format!(r#""{number:040x}":{{"balance":{number},"storage":{{"01":"{number:08x}"}}}}"#)
    };
    let source = Site::new();
    let genesis =
        format!(r#"{{"alloc":{{{}}}}}"#, (0..30_000).map(account).collect::<Vec<_>>().join(","));
    let import = strings(&["state", "import", &source.write("genesis.json", genesis)]);
    let (old, new) = (source.generate(10), source.ok(&import)["root"].take());
    let fresh = || Some(Site::new()).inspect(|site| drop(site.generate(10))).unwrap();
    kill_repeatedly(
        fresh,
        |_| import.clone(),
        |site| {
            let current = site.ok(&["state", "verify"])["root"].take();
            assert!(current == old || current == new, "{current}");
            assert_eq!(site.ok(&import)["root"], new);
            site.assert_whole(new.as_str().unwrap());
        },
    );
}

#[test]
fn a_heal_finishes_after_its_restart() {
    let source = Site::new();
    let (root, peer) = (source.generate(20_000), source.serve(&[]));
    let heal = strings(&["heal", "--root", &root, "--peer", &peer.address]);
    kill_repeatedly(
        Site::new,
        |_| heal.clone(),
        |site| {
            assert_eq!(site.ok(&heal)["complete"], true);
            site.assert_whole(&root);
            // A kill leaves nothing that the check of the hashes takes for damage.
            assert_eq!(site.ok(&heal)["relied_on_record"], true);
        },
    );
}

#[test]
fn a_prune_leaves_the_store_as_it_was_or_pruned() {
    let source = Site::new();
    let (old, current) = (source.generate(3000), source.generate(8000));
    let removable = Site::copy_of(&source.datadir()).ok(&["state", "prune"])["removed"].take();
    kill_repeatedly(
        || Site::copy_of(&source.datadir()),
        |_| strings(&["state", "prune"]),
        |site| {
            site.assert_whole(&current);
            let is_old_whole = site.run(&["state", "verify", "--root", &old]).code == Some(0);
            let removed = site.ok(&["state", "prune"])["removed"].take();
            assert_eq!(removed, if is_old_whole { removable.clone() } else { 0.into() });
        },
    );
}

#[test]
fn a_collection_finishes_after_its_restart() {
    let source = Site::new();
    source.hold_evidence(2000);
    let export = |site: &Site| {
        site.ok(&["evidence", "export", &site.write("out.pb", "")]);
        std::fs::read(site.path("out.pb")).unwrap()
    };
    let (expected, peer) = (export(&source), source.serve(&[]));
    let recover = strings(&["evidence", "recover", "--peer", &peer.address]);
    kill_repeatedly(
        Site::new,
        |_| recover.clone(),
        |site| {
            assert_eq!(site.ok(&recover)["outcome"], "non_empty_snapshot_completed");
            assert!(export(site) == expected);
        },
    );
}

#[test]
fn a_vote_that_left_the_guardian_is_never_followed_by_a_rival() {
    let (coordinator, guardian) = (Site::new(), Site::new());
    found_roster(&coordinator, &[&guardian]);
    let [first, rival] = ["--pause=1s", "--pause=2s"].map(|change| {
        let file = guardian.path(change).to_str().unwrap().to_owned();
        guardian.ok(&["guardian", "propose", change, "--out", &file]);
        std::fs::read(file).unwrap()
    });
    let sign = |site: &Site, name, proposal: &[u8]| {
        strings(&["guardian", "sign", &site.write(name, proposal)])
    };
    kill_repeatedly(
        || Site::copy_of(&guardian.datadir()),
        |site| sign(site, "first", &first),
        |site| {
            let vote_is_out = std::fs::read(site.path("first")).unwrap() != first;
            let rival_signed = site.run(&sign(site, "rival", &rival)).code == Some(0);
            let first_signed = site.run(&sign(site, "first", &first)).code == Some(0);
            assert!(first_signed != rival_signed && !(vote_is_out && rival_signed));
        },
    );
}
