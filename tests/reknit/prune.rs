//! `state prune`, as an operator runs it.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::common::Site;

fn generate(site: &Site, accounts: u32, seed: u32) -> (String, u64) {
    let sizes = [format!("--accounts={accounts}"), format!("--seed={seed}")];
    let state = site.ok(&["dev", "generate", &sizes[0], &sizes[1]]);
    let count = |field: &str| state[field].as_u64().unwrap();
    (state["root"].as_str().unwrap().into(), count("nodes") + count("codes"))
}

fn disk_usage(site: &Site) -> u64 {
    let files = std::fs::read_dir(site.datadir().join("heal/db")).unwrap();
    files.map(|file| file.unwrap().metadata().unwrap().blocks()).sum()
}

fn heal_alone(site: &Site, root: &str) -> Option<i32> {
    site.run(&["heal", "--root", root, "--give-up-after=10ms"]).code
}

#[test]
fn only_the_current_and_the_kept_roots_are_left() {
    let site = Site::new();
    let (old, old_values) = generate(&site, 9000, 1);
    let (kept, kept_values) = generate(&site, 300, 2);
    let (current, current_values) = generate(&site, 200, 3);
    let before = disk_usage(&site);

    let pruned = site.ok(&["state", "prune", "--keep", &kept]);
    assert_eq!(pruned["removed"], old_values);
    assert_eq!(pruned["kept"], kept_values + current_values);
    assert_eq!(pruned["roots"], json!([current, kept]));
    assert!(disk_usage(&site) < before / 3);
    site.assert_whole(&kept);
    assert_eq!(site.ok(&["state", "verify"])["root"], current);
    assert_eq!(heal_alone(&site, &kept), Some(0));
    assert_eq!(heal_alone(&site, &old), Some(3), "a pruned root is still recorded as complete");

    // Its heal has made the kept root the current one.
    assert_eq!(site.ok(&["state", "prune"])["removed"], current_values);
    assert_eq!(site.ok(&["state", "prune"])["removed"], 0);
}

#[test]
fn a_root_with_a_hole_or_a_mistyped_one_stops_it() {
    let site = Site::new();
    assert!(site.fails(&["state", "prune"]).contains("no state to keep"));
    let (old, _) = generate(&site, 300, 1);
    let (current, _) = generate(&site, 300, 2);
    let typo = format!("0x{}", "12".repeat(32));
    assert!(site.fails(&["state", "prune", "--keep", &typo]).contains("does not hold"));

    site.ok(&["dev", "damage", "--drop=1", "--corrupt=0", "--seed=1"]);
    let refusal = site.fails(&["state", "prune"]);
    assert!(refusal.contains(&format!("--rescan --root {current}")), "{refusal}");
    site.assert_whole(&old);
    assert_eq!(std::fs::read_dir(site.datadir().join("heal")).unwrap().count(), 2);
}

#[test]
fn an_unfinished_heal_goes_on_where_it_was() {
    let (source, holey, site) = (Site::new(), Site::new(), Site::new());
    let (root, _) = generate(&source, 2000, 1);
    generate(&holey, 2000, 1);
    holey.ok(&["dev", "damage", "--drop=5", "--corrupt=0", "--seed=1"]);
    let (_, garbage) = generate(&site, 300, 2);
    generate(&site, 100, 3);
    let heal = |site: &Site, peer: &str| {
        site.run(&["heal", "--root", &root, "--peer", peer, "--give-up-after=1s"])
    };
    assert_eq!(heal(&site, &holey.serve(&[]).address).code, Some(3));
    let twin = Site::copy_of(&site.datadir());

    let pruned = site.ok(&["state", "prune"]);
    assert_eq!((&pruned["removed"], &pruned["unfinished"]), (&json!(garbage), &json!(root)));
    let peer = source.serve(&[]);
    let [pruned, unpruned]: [Value; 2] = [&site, &twin].map(|site| heal(site, &peer.address).json);
    assert_eq!((&pruned["complete"], &pruned["resumed"]), (&json!(true), &json!(true)));
    assert_eq!(pruned["nodes_healed"], unpruned["nodes_healed"]);
    site.assert_whole(&root);
}
