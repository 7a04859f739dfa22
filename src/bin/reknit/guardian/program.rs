//! A turn that runs the owner's program.

use std::io;
use std::process::Stdio;

use anyhow::ensure;
use futures::FutureExt;
use futures::future::BoxFuture;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use reknit::guardian::{MAX_PAYLOAD, Offer, Outcome, Turn};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

#[derive(Clone)]
pub struct Program {
    name: String,
    arguments: Vec<String>,
}

impl Program {
    pub fn new(words: &[String]) -> anyhow::Result<Option<Self>> {
        let Some((name, arguments)) = words.split_first() else { return Ok(None) };
        let search = std::env::var_os("PATH").unwrap_or_default();
        let found = match name.contains('/') {
            true => std::path::Path::new(name).is_file(),
            false => std::env::split_paths(&search).any(|folder| folder.join(name).is_file()),
        };
        ensure!(
            found,
            "there is no program {name:?}: no shell runs it, so list each argument apart"
        );
        Ok(Some(Self { name: name.clone(), arguments: arguments.into() }))
    }

    async fn run(&self, offer: Offer) -> io::Result<Outcome> {
        let mut command = Command::new(&self.name);
        command
            .args(&self.arguments)
            .env("REKNIT_PASS", offer.pass.to_string())
            .env("REKNIT_FROZEN", u8::from(offer.frozen).to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0);
        let mut group = Group(command.spawn()?);
        let mut stdin = group.0.stdin.take().expect("it is piped");
        let stdout = group.0.stdout.take().expect("it is piped");
        let feed = async move {
            // A program is free not to read its request.
            let _ = stdin.write_all(&offer.request).await;
        };
        let mut output = Vec::new();
        let mut stdout = stdout.take(MAX_PAYLOAD as u64 + 1);
        let ((), read) = tokio::join!(feed, stdout.read_to_end(&mut output));
        read?;
        if output.len() > MAX_PAYLOAD {
            return Ok(Outcome::declined(format!("the output is over {MAX_PAYLOAD} bytes")));
        }
        Ok(match group.0.wait().await? {
            status if status.success() => Outcome::approved(output),
            status if output.is_empty() => Outcome::declined(status.to_string()),
            _ => Outcome::declined(output),
        })
    }
}

impl Turn for Program {
    fn take(&self, offer: Offer) -> BoxFuture<'static, Outcome> {
        let program = self.clone();
        let run = async move {
            program.run(offer).await.unwrap_or_else(|error| {
                tracing::error!(program = ?program.name, "cannot run the turn's program: {error}");
                Outcome::declined("the program could not be run")
            })
        };
        run.boxed()
    }
}

/// Ends the program, and all that it started, when its turn is dropped.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id() {
            let _ = killpg(Pid::from_raw(leader as i32), Signal::SIGKILL);
        }
    }
}
