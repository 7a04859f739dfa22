//! Config files, flags and key files as people really have them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::Site;

#[test]
fn no_secret_of_a_url_and_no_control_character_is_printed() {
    let site = Site::new();
    let url = "https://me:hunter2@rpc.example:8443/v3/hunter2?key=hunter2";
    let valid = format!(
        "follow = '{url}'\nidentity = \"\\u001b\\u009b\"\n[evidence_host]\nthornode = '{url}'"
    );
    let configs = [
        valid.clone(),
        format!("follow = '{}'", url.replace("https", "wss")),
        format!("follow = {url}"),
        format!("folow = '{url}'"),
        format!("peers = ['{url}']"),
        format!("[heal]\nreaders = '{url}'"),
        "\"\\u001b[2J\" = 1".into(),
        "\x1b[2J".into(),
        format!("root = '{}'", "x".repeat(1 << 20)),
    ];
    let files =
        configs.iter().enumerate().map(|(at, text)| site.write(&format!("{at}.toml"), text));
    let flags = [format!("--peer={url}"), format!("--follow=w{url}"), url.into()];
    for flag in files.map(|file| format!("--config={file}")).chain(flags) {
        for format in [&[][..], &["--json", "--log-format=json"]] {
            let output = site.command(&["config", "show", &flag]).args(format).output().unwrap();
            let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(!text.contains("hunter2") && !text.contains('\x1b'), "{text}");
            assert!(!format.is_empty() || !text.contains('\u{9b}'), "{text}");
            assert!((1..10_000).contains(&text.len()), "{}", text.len());
        }
    }

    let show = ["config", "show", "--config", &site.write("valid.toml", valid)];
    assert_eq!(site.ok(&show)["follow"], "https://REDACTED@rpc.example:8443/REDACTED");
    let printed = site.write("printed.toml", site.command(&show).output().unwrap().stdout);
    assert!(site.fails(&["config", "show", "--config", &printed]).contains("put it back"));
}

#[test]
fn every_number_and_boolean_may_be_quoted() {
    let site = Site::new();
    let plain =
        String::from_utf8(site.command(&["config", "default"]).output().unwrap().stdout).unwrap();
    let quote = |line: &str| match line.split_once(" = ") {
        Some((key, value)) if !value.starts_with(['"', '[']) => format!("{key} = \"{value}\"\n"),
        _ => format!("{line}\n"),
    };
    let quoted: String = plain.lines().map(quote).collect();
    assert!(quoted.contains("max_restarts = \"10\"") && quoted.contains("active = \"false\""));
    let shown = site.ok(&["config", "show", "--config", &site.write("quoted.toml", quoted)]);
    assert_eq!(shown, site.ok(&["config", "show"]));

    let wrong = site.write("wrong.toml", "[heal]\nchunk_size = '5'\nreaders = 'three'");
    let message = site.fails(&["config", "show", "--config", &wrong]);
    assert!(message.contains("line 3, at \"readers\""), "{message}");
}

#[test]
fn a_tilde_is_the_home_directory_in_the_file_and_in_flags() {
    let site = Site::new();
    site.write("a.toml", "datadir = '~/rk'\n[guardian]\nkey = '~/g'\nprogram = ['~/p', '~/q']");
    let mut command = Command::new(env!("CARGO_BIN_EXE_reknit"));
    command.args(["config", "show", "--json", "--config=~/a.toml", "--identity=~/k"]);
    let output = command.env("HOME", site.path("")).output().unwrap();
    let shown: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        json!([
            shown["datadir"],
            shown["identity"],
            shown["guardian"]["key"],
            shown["guardian"]["program"]
        ]),
        json!([site.path("rk"), site.path("k"), site.path("g"), [site.path("p"), "~/q"]])
    );
    let other = site.write("b.toml", "datadir = '~bob/rk'");
    assert!(site.fails(&["config", "show", "--config", &other]).contains("write the full path"));
}

#[test]
fn a_key_that_is_exposed_or_lost_is_warned_of() {
    let site = Site::new();
    site.generate(10);
    let log = |arguments: &[&str]| site.run(arguments).stderr;
    for (command, name) in
        [(["state", "verify"], "identity.key"), (["guardian", "key"], "guardian.key")]
    {
        assert!(!log(&command).contains("WARN"));
        fs::set_permissions(site.datadir().join(name), Permissions::from_mode(0o644)).unwrap();
        assert!(log(&command).contains("run chmod 600 '"));
    }
    fs::remove_file(site.datadir().join("identity.key")).unwrap();
    assert!(log(&["state", "verify"]).contains("was lost or replaced"));
    assert!(!log(&["state", "verify"]).contains("WARN"));
}
