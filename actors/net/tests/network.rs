//! Real swarms on loopback.

use std::os::unix::fs::PermissionsExt;

use futures::future::join_all;
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use reknit_net::{Identity, NetConfig, Network, PeerAddr, StreamProtocol, Transport};
use reknit_store::DataDir;
use reknit_supervise::Scope;

const ECHO: StreamProtocol = StreamProtocol::new("/echo/1");

async fn echo_server(scope: &Scope, identity: &Identity, config: &NetConfig) -> Network {
    let network = Network::start(scope, identity, config).await.unwrap();
    let incoming = network.transport().accept(ECHO);
    scope.spawn(incoming.for_each_concurrent(None, |(_, mut stream)| async move {
        let mut byte = [0];
        if stream.read_exact(&mut byte).await.is_ok() {
            stream.write_all(&byte).await.unwrap();
            stream.close().await.ok();
        }
    }));
    network
}

async fn echo(transport: &dyn Transport, peer: &PeerAddr, byte: u8) -> std::io::Result<u8> {
    transport.add_peer(peer.clone());
    let mut stream = transport.open(peer.id(), ECHO).await?;
    stream.write_all(&[byte]).await?;
    stream.flush().await?;
    let mut reply = [0];
    stream.read_exact(&mut reply).await?;
    Ok(reply[0])
}

async fn client(scope: &Scope) -> Network {
    Network::start(scope, &Identity::generate(), &NetConfig::default()).await.unwrap()
}

#[actix_rt::test]
async fn a_burst_of_streams_loses_none() {
    let scope = Scope::default();
    let server = echo_server(&scope, &Identity::generate(), &NetConfig::default()).await;
    let transport = client(&scope).await.transport();
    let replies =
        join_all((0..40).map(|byte| echo(&*transport, &server.listening()[0], byte))).await;
    assert_eq!(replies.into_iter().map(Result::unwrap).collect::<Vec<_>>(), Vec::from_iter(0..40));

    let unserved =
        transport.open(server.listening()[0].id(), StreamProtocol::new("/other/1")).await;
    assert_eq!(unserved.unwrap_err().to_string(), "the peer does not serve /other/1");
}

#[actix_rt::test]
async fn a_restarted_peer_is_redialled_and_a_taken_port_is_refused() {
    let (scope, identity) = (Scope::default(), Identity::generate());
    let first_life = scope.child();
    let peer =
        echo_server(&first_life, &identity, &NetConfig::default()).await.listening()[0].clone();
    let transport = client(&scope).await.transport();
    assert_eq!(echo(&*transport, &peer, 1).await.unwrap(), 1);

    let mut same_port = NetConfig::default();
    same_port.listen = vec![peer.address().clone()];
    let taken = Network::start(&scope, &identity, &same_port).await.unwrap_err().to_string();
    assert!(taken.contains("in use"), "{taken}");

    first_life.shutdown().await;
    loop {
        let failed = echo(&*transport, &peer, 2).await.err();
        if let Some(error) = failed.filter(|error| error.kind() == std::io::ErrorKind::NotConnected)
        {
            assert!(error.to_string().contains("refused"), "{error}");
            break;
        }
    }
    echo_server(&scope, &identity, &same_port).await;
    assert_eq!(echo(&*transport, &peer, 3).await.unwrap(), 3);
}

#[actix_rt::test]
async fn a_newcomer_past_the_limit_displaces_an_idle_stranger() {
    let scope = Scope::default();
    let mut config = NetConfig::default();
    config.max_inbound_connections = 1;
    let peer = echo_server(&scope, &Identity::generate(), &config).await.listening()[0].clone();
    let squatter = client(&scope).await.transport();
    squatter.add_peer(peer.clone());
    let mut held = squatter.open(peer.id(), ECHO).await.unwrap();
    assert!(echo(&*client(&scope).await.transport(), &peer, 1).await.is_ok());
    assert!(held.read_exact(&mut [0]).await.is_err());
}

#[test]
fn the_identity_is_private_and_stable() {
    let dir = tempfile::tempdir().unwrap();
    let datadir = DataDir::open(dir.path()).unwrap();
    let identity = Identity::load_or_create(&datadir).unwrap();
    let path = dir.path().join("identity.key");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    std::fs::write(&path, format!("\u{feff}0X{}\r\n", hex::encode_upper(identity.secret())))
        .unwrap();
    assert_eq!(Identity::load_or_create(&datadir).unwrap().peer_id(), identity.peer_id());
}

#[actix_rt::test]
async fn silent_strangers_cannot_hold_every_handshake() {
    let scope = Scope::default();
    let mut config = NetConfig::default();
    config.max_pending_connections = 4;
    config.connect_timeout = std::time::Duration::from_secs(3600);
    let peer = echo_server(&scope, &Identity::generate(), &config).await.listening()[0].clone();
    let port: u16 = peer.address().to_string().rsplit('/').next().unwrap().parse().unwrap();
    let mut silent = Vec::new();
    for _ in 0..8 {
        silent.push(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    }
    assert_eq!(echo(&*client(&scope).await.transport(), &peer, 1).await.unwrap(), 1);
    for displaced in &mut silent[..5] {
        assert_eq!(tokio::io::AsyncReadExt::read(displaced, &mut [0]).await.unwrap(), 0);
    }
}
