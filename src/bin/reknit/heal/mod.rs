//! The commands of the heal part, and `heal` itself.

pub mod dev;
pub mod follow;
pub mod observe;
pub mod setup;
pub mod state;
mod watch;

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::HumanCount;
use reknit::follow::Follower;
use reknit::heal::{Heal, Outcome, ParityStore};

use self::watch::Ended;
use crate::app::{App, Output};
use crate::settings::peer::libp2p_peers;
use crate::sources::{self, SourceFlags, add_enode_peers, keep_following};

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    sources: SourceFlags,
    /// Walk all of the state, even if it is recorded as complete
    #[arg(long)]
    rescan: bool,
    /// End as "root unavailable" once no peer has yielded anything for this long [default: 60s, or 10m on a public network]
    #[arg(long, value_name = "DURATION", value_parser = reknit::supervise::duration::parse)]
    give_up_after: Option<Duration>,
}

pub async fn run(app: &mut App, flags: Flags) -> Result<Output> {
    flags.sources.apply(&mut app.settings)?;
    if app.settings.root.is_none() && app.settings.follow.is_none() {
        clap::Error::raw(
            clap::error::ErrorKind::MissingRequiredArgument,
            "heal needs --root <HASH> or --follow <URL>\n",
        )
        .exit();
    }
    let discovers = !app.settings.discovery.bootnodes.is_empty();
    let patience = sources::patience(&app.settings, &app.settings.peers, discovers);
    let patience = flags.give_up_after.unwrap_or(patience);
    if flags.rescan {
        ParityStore::PART.check(&app.datadir()?)?;
    }

    let node = app
        .node(false)?
        .peers(libp2p_peers(&app.settings.peers))
        .heal(setup::configured(app, false))
        .start()
        .await?;
    let ended = watch::until_ended(app, node, async |node| {
        let follow = app.settings.follow.as_ref();
        let follower = follow.map(|url| Follower::start(node.scope(), url)).transpose()?;
        add_enode_peers(node, &app.settings, follower.clone())?;
        let mut root = app.settings.root;
        if let Some(mut follower) = follower {
            root = Some(follower.root_within(patience).await?);
            keep_following(node, follower, move |root| Heal::root(root).give_up_after(patience))?;
        }
        let (root, healer) = root.zip(node.healer()).context("the heal part is not running")?;
        let request = if flags.rescan { Heal::rescan(root) } else { Heal::root(root) };
        healer.do_send(request.give_up_after(patience));
        Ok(())
    })
    .await?;
    Ok(Output::new(&ended, describe(&ended))?.done_if(ended.complete))
}

fn describe(ended: &Ended) -> String {
    let Ended { report, peers, .. } = ended;
    let root = report.root;
    let counts = report.counts;
    let mut text = match report.outcome {
        Outcome::Complete => format!("State {root} is complete.\n"),
        Outcome::RootUnavailable => {
            format!("Root unavailable: no peer supplies what {root} still lacks.\n")
        }
        _ => format!("The heal of {root} was interrupted.\n"),
    };
    let [read, nodes, codes] =
        [counts.nodes_read, counts.nodes_healed, counts.codes_healed].map(HumanCount);
    let resumed = if report.resumed { "Resumed; read" } else { "Read" };
    writeln!(text, "{resumed} {read} nodes, and healed {nodes} nodes and {codes} codes.").ok();
    if report.relied_on_record {
        text += "This relied on a root recorded as complete, after a check of every stored value against its hash. --rescan walks the state again.\n";
    }
    if !ended.complete {
        text += &ended.list_holes();
        for peer in peers {
            writeln!(
                text,
                "Peer {}: {}",
                peer.name,
                peer.trouble.as_deref().unwrap_or("in good order").escape_debug()
            )
            .ok();
        }
        text += if peers.is_empty() { "No --peer or --bootnode was given. " } else { "" };
        text += "Progress is kept: run it again, with other peers or a newer root if need be.";
    }
    text
}
