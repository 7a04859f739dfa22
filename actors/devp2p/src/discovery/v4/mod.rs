//! A discv4 client. It asks, but keeps no table, and answers only the node that it is visiting.

pub mod packet;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use alloy_primitives::{B256, B512};
use reknit_supervise::Scope;
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use self::packet::{Packet, Signed};
use super::node::Node;
use crate::key::NodeKey;

/// Three times what geth allows.
const REPLY_TIME: Duration = Duration::from_millis(1500);
/// The wait for a packet that follows another at once, or not at all.
const FOLLOW_TIME: Duration = Duration::from_millis(300);
/// A whole answer, which takes two packets.
const NEIGHBOURS: usize = 16;
/// Datagrams of one node that wait to be read. A visit brings five.
const INBOX: usize = 8;

pub struct Client {
    socket: UdpSocket,
    key: NodeKey,
    visits: RefCell<HashMap<SocketAddr, mpsc::Sender<Vec<u8>>>>,
}

impl Client {
    pub async fn bind(scope: &Scope, ip: IpAddr, key: NodeKey) -> io::Result<Rc<Self>> {
        let socket = UdpSocket::bind((ip, 0)).await?;
        let client = Rc::new(Self { socket, key, visits: RefCell::default() });
        scope.spawn(client.clone().listen());
        Ok(client)
    }

    /// Sorts datagrams by their source, so that a stranger's cost no signature check.
    async fn listen(self: Rc<Self>) {
        let mut buffer = [0; packet::MAX_BYTES];
        loop {
            if let Ok((length, from)) = self.socket.recv_from(&mut buffer).await
                && let Some(inbox) = self.visits.borrow().get(&from)
            {
                let _ = inbox.try_send(buffer[..length].to_vec());
            }
            tokio::task::yield_now().await;
        }
    }

    /// Learns the node's record, and gives some of its neighbours. None if it does not answer.
    pub async fn visit(&self, node: &mut Node) -> Option<Vec<Node>> {
        let (sender, inbox) = mpsc::channel(INBOX);
        {
            let mut visits = self.visits.borrow_mut();
            visits.retain(|_, inbox| !inbox.is_closed());
            if visits.contains_key(&node.udp_address()) {
                return None;
            }
            visits.insert(node.udp_address(), sender);
        }
        let mut visit = Visit { client: self, node, inbox, is_pinged: false };
        visit.bond().await?;
        Some(visit.ask().await)
    }
}

struct Visit<'a> {
    client: &'a Client,
    node: &'a mut Node,
    inbox: mpsc::Receiver<Vec<u8>>,
    is_pinged: bool,
}

impl Visit<'_> {
    /// A node answers only those who have answered its own ping, which it sends unless it knows us.
    async fn bond(&mut self) -> Option<()> {
        let ping = self.send(Packet::Ping).await;
        let deadline = Instant::now() + REPLY_TIME;
        while self.receive(deadline).await? != Packet::Pong(ping) {}
        let deadline = Instant::now() + FOLLOW_TIME;
        while !self.is_pinged && self.receive(deadline).await.is_some() {}
        Some(())
    }

    async fn ask(&mut self) -> Vec<Node> {
        let request = self.send(Packet::EnrRequest).await;
        self.send(Packet::FindNode(B512::new(rand::random()))).await;
        let mut neighbours = Vec::new();
        let mut has_record = false;
        let mut deadline = Instant::now() + REPLY_TIME;
        while (neighbours.len() < NEIGHBOURS || !has_record)
            && let Some(packet) = self.receive(deadline).await
        {
            match packet {
                Packet::Neighbours(nodes) => {
                    neighbours.extend(nodes);
                    neighbours.truncate(NEIGHBOURS);
                    deadline = deadline.min(Instant::now() + FOLLOW_TIME);
                }
                Packet::EnrResponse(hash, record) if hash == request => {
                    self.node.learn(*record);
                    has_record = true;
                }
                _ => {}
            }
        }
        neighbours
    }

    async fn send(&self, packet: Packet) -> B256 {
        let to = self.node.udp_address();
        let (hash, datagram) = packet.encode(&self.client.key, to);
        // A failure looks the same as a datagram that is lost on the way.
        let _ = self.client.socket.send_to(&datagram, to).await;
        hash
    }

    /// The node's next packet. Its first ping is answered.
    async fn receive(&mut self, deadline: Instant) -> Option<Packet> {
        while Instant::now() < deadline {
            let datagram = timeout_at(deadline, self.inbox.recv()).await.ok()??;
            let signed = Signed::decode(&datagram).filter(|signed| signed.sender == self.node.key);
            let Some(Signed { hash, packet, .. }) = signed else { continue };
            if packet == Packet::Ping && !self.is_pinged {
                self.is_pinged = true;
                self.send(Packet::Pong(hash)).await;
            }
            return Some(packet);
        }
        None
    }
}
