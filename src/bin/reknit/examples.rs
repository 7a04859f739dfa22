//! The worked example at the end of each command's help. tests/reknit/help.rs checks that they parse.

use clap::Command;

const FIRST_STEPS: &str = "\
If geth is down, keep it stopped, and start here:
  reknit explain geth.log       # what is broken
  reknit check ~/.ethereum      # reads, and changes nothing
  reknit repair ~/.ethereum     # shows a plan, asks, and can be undone";

const EXAMPLES: [(&str, &str); 12] = [
    (
        "explain",
        "Learn why geth stopped. The last line of the answer is the command to run.
  journalctl -u geth | reknit explain -",
    ),
    (
        "check",
        "Check a stopped geth whose old blocks are on another disk. Exit 3 means damage.
  reknit check ~/.ethereum --ancient /mnt/cold/ancient
Learn in seconds whether a start is safe, or check all of a running geth.
  reknit check ~/.ethereum --quick
  reknit check ~/.ethereum --live --read-limit 20MB",
    ),
    (
        "repair",
        "Mend a stopped geth, fetch what only peers have, or take the last repair back.
  reknit repair ~/.ethereum
  reknit repair ~/.ethereum --discover
  reknit repair ~/.ethereum --undo
Mend only what stops a start, and the files that geth's log complains of.
  reknit repair ~/.ethereum --quick --log geth.log",
    ),
    (
        "run",
        "Keep the newest state of a chain whole. ENODE is a synced geth's `admin.nodeInfo.enode`.
  reknit run --follow http://127.0.0.1:8545 --peer \"$ENODE\" --http 9630",
    ),
    (
        "status",
        "Watch the node that runs on the default data directory.
  reknit status --watch",
    ),
    (
        "heal",
        "Fetch the newest state from a geth. ENODE is its `admin.nodeInfo.enode`.
  reknit heal --follow http://127.0.0.1:8545 --peer \"$ENODE\"",
    ),
    (
        "state",
        "Store a genesis, walk it, and remove every other state.
  reknit state import genesis.json
  reknit state verify
  reknit state prune",
    ),
    (
        "evidence",
        "Fetch a peer's attestations, and save them. PEER is a multiaddr that ends in /p2p/<id>.
  reknit evidence recover --peer \"$PEER\" --timeout 2m
  reknit evidence export evidence.pb",
    ),
    (
        "guardian",
        "On the coordinator of a running roster: generate a key, and sign with it.
  reknit guardian keygen
  reknit guardian request 'pay 5 to carol'
Then on each guardian, to stop all signing:
  reknit guardian freeze",
    ),
    (
        "store",
        "With the node stopped, find damage to reknit's own files, and save what is readable.
  reknit store check
  reknit store rebuild",
    ),
    (
        "devnet",
        "Play every scene, and heal a real genesis in place of a generated state.
  reknit devnet --state genesis.json",
    ),
    (
        "config",
        "Start a config file from the defaults, and see the settings in force.
  reknit config default > reknit.toml
  reknit config show --config reknit.toml",
    ),
];

pub fn add_to(mut command: Command) -> Command {
    for (name, example) in EXAMPLES {
        let help = format!("Example:\n{example}");
        command = command.mut_subcommand(name, |subcommand| subcommand.after_help(help));
    }
    command.after_help(FIRST_STEPS)
}
