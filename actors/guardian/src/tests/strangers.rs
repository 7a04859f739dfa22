//! What a node tells a peer that may not be of its roster.

use futures::{FutureExt, StreamExt};
use reknit_net::memory::Hub;
use reknit_net::{Multiaddr, PeerAddr};

use super::paused;
use crate::testing::cluster::{Cluster, founded, key, peer};
use crate::wire::{self, PROTOCOL, Reply, Request};
use crate::*;

#[test]
fn a_candidate_that_does_not_know_the_group_id_is_told_nothing() {
    paused(async |scope, _, dir| {
        let (hub, founding) = (Hub::default(), founded(3, super::serial()));
        let cluster = Cluster::new(&scope, &hub, dir, founding.clone(), &[]);
        let stranger = hub.join(peer(99));
        let mut incoming = stranger.accept(PROTOCOL);
        let setup = Setup {
            key: Some(key(0)),
            roster: Some(founding),
            candidates: vec![PeerAddr::new(peer(99), Multiaddr::empty())],
            ..Setup::default()
        };
        let datadir = &cluster.nodes[0].datadir;
        let _node = Guardians::start(&scope, datadir, hub.join(peer(0)), setup).await.unwrap();

        for _ in 0..3 {
            let (_, mut stream) = incoming.next().await.unwrap();
            assert_eq!(wire::read::<Request>(&mut stream).await.unwrap(), Request::Token);
            // The best that it can do is to play the node's own token back.
            let (token, _) = wire::ask(&*stranger, peer(0), &Request::Token).await.unwrap();
            assert!(matches!(token, Reply::Token(_)));
            wire::write(&mut stream, &token).await.unwrap();
        }
        assert!(incoming.next().now_or_never().is_none());
    });
}
