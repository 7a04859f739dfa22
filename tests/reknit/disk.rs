//! A disk that is really full or read-only: a tmpfs in a mount namespace of the test's own.

use std::process::Command;

use crate::common::{Site, found_roster};

/// `$1` is the disk, `$2` its options while it is broken, and the rest is the command.
const SCRIPT: &str = r#"
    disk=$1 broken=$2; shift 2
    cp -r "$disk" "$disk.seed" && mount -t tmpfs -o size=2g tmpfs "$disk" || exit 99
    cp -r "$disk.seed/." "$disk" && mount -o "remount,$broken" "$disk" || exit 99
    "$@"; echo "exit $?"
    mount -o remount,rw,size=2g "$disk" && "$@"
"#;

/// The first run must fail and say why. The second, on the mended disk, must finish.
fn fails_then_finishes(site: &Site, broken: &str, arguments: &[&str], cause: &str) {
    std::fs::create_dir_all(site.datadir()).unwrap();
    std::fs::remove_dir_all(site.path("data.seed")).ok();
    let command = site.command(arguments);
    let output = Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh"])
        .args([site.datadir().as_os_str(), broken.as_ref(), command.get_program()])
        .args(command.get_args())
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let is_named = stderr.lines().any(|line| line.starts_with("error: ") && line.contains(cause));
    assert!(
        output.status.success() && stdout.contains("exit 1\n") && is_named,
        "{arguments:?} on {broken}:\n{stdout}{stderr}"
    );
}

#[test]
#[ignore = "needs the right to make a mount namespace"]
fn a_full_or_read_only_disk_is_named_and_the_run_finishes_once_it_is_mended() {
    let source = Site::new();
    let root = source.generate(40_000);
    source.hold_evidence(10);
    let (peer, evidence) = (source.serve(&[]), source.path("evidence.pb"));
    let heal = ["heal", "--root", &root, "--peer", &peer.address];
    let generate = ["dev", "generate", "--accounts=40000"];
    let import = ["evidence", "import", evidence.to_str().unwrap()];
    for size in ["size=1m", "size=30m", "size=120m"] {
        fails_then_finishes(&Site::new(), size, &heal, "is full");
        fails_then_finishes(&Site::new(), size, &generate, "is full");
    }
    fails_then_finishes(&Site::new(), "size=1m", &import, "is full");

    let (coordinator, used) = (Site::new(), Site::new());
    used.generate(10);
    found_roster(&coordinator, &[&used]);
    for command in [
        &heal[..],
        &generate,
        &import,
        &["state", "verify"],
        &["guardian", "freeze", "--out", used.path("vote").to_str().unwrap()],
    ] {
        fails_then_finishes(&used, "ro", command, "Read-only file system");
    }
}
