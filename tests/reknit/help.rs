//! The examples in `--help` are commands that the binary accepts.

use std::process::Command;

use reknit::net::Identity;

const BINARY: &str = env!("CARGO_BIN_EXE_reknit");
/// The public key of the secret 1.
const ENODE: &str = "enode://79be667ef9dcbbac55a06295ce870b07029bfcdb2dce28d959f2815b16f81798\
                     483ada7726a3c4655da4fbfc0e1108a8fd17b448a68554199c47d08ffb10d4b8@127.0.0.1:1";
/// A config file that is absent ends a command after its flags are parsed, and before it acts.
const STAND_INS: &str = r#"
    journalctl() { :; }
    reknit() { case "$*" in *--config*) "$BINARY" "$@" ;; *) "$BINARY" "$@" --config absent ;; esac; }
"#;

#[test]
fn every_main_command_has_an_example_whose_lines_parse() {
    let commands =
        "explain check repair run status heal state evidence guardian store devnet config";
    for command in commands.split(' ').map(Some).chain([None]) {
        let help = Command::new(BINARY).args(command).arg("--help").output().unwrap();
        let help = String::from_utf8(help.stdout).unwrap();
        let (_, example) = help.split_once(command.map_or("start here:", |_| "Example:")).unwrap();
        let lines: Vec<&str> = example.lines().filter(|line| line.starts_with("  ")).collect();
        assert!(!lines.is_empty(), "{help}");
        for line in lines {
            let home = tempfile::tempdir().unwrap();
            let peer = format!("/ip4/127.0.0.1/tcp/1/p2p/{}", Identity::generate().peer_id());
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{STAND_INS}{line}")]).current_dir(&home);
            shell.envs([("BINARY", BINARY), ("ENODE", ENODE), ("PEER", &peer)]);
            let ran = shell.env("HOME", home.path()).output().unwrap();
            let message = String::from_utf8(ran.stderr).unwrap();
            let is_parsed = ran.status.code() == Some(1) && message.contains("No such file");
            assert!(is_parsed, "{line}: {message}");
        }
    }
}
