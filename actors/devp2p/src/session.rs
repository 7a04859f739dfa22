//! What to do with each message of a connection. No socket and no clock.

use alloy_primitives::{B512, keccak256};
use alloy_rlp::{Decodable, Header, Rlp};

use crate::error::Error;
use crate::limits;
use crate::message::{
    self, DISCONNECT, EMPTY_LIST, GET_BODIES, GET_HEADERS, GET_RECEIPTS, Greeting, HELLO, PING,
    PONG, STATUS, Snap, field, list,
};
use crate::reason::Reason;
use crate::status::Status;

const GET_POOLED_TRANSACTIONS: u8 = 0x09;
/// BSC's second half of the eth/68 handshake.
const UPGRADE_STATUS: u8 = 0x0b;
/// `[[true]]`, which declines transactions.
const NO_TRANSACTIONS: &[u8] = &[0xc2, 0xc1, 0x01];
/// snap's requests have the even codes. Those below this are for ranges, whose replies hold two lists.
const SNAP_RANGES_END: u8 = 0x04;
/// The id of the session's own request, for the genesis header.
const OWN_REQUEST: u64 = 0;

/// What a message calls for.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Nothing,
    /// Send this frame body.
    Send(Vec<u8>),
    /// The peer answered the request of this id, with this body.
    Reply(u64, Vec<u8>),
}

/// What a peer said of itself in the handshake.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Peer {
    pub greeting: Greeting,
    pub status: Status,
}

/// A connection after the key exchange.
pub struct Session {
    offered: Snap,
    greeting: Option<Greeting>,
    peer: Option<Peer>,
    awaits_upgrade: bool,
    /// The id of the peer's request for the genesis header, while we ask it for the same.
    header_request: Option<u64>,
}

impl Session {
    pub fn new(offered: Snap) -> Self {
        Self { offered, greeting: None, peer: None, awaits_upgrade: false, header_request: None }
    }

    /// The first frame body to send.
    pub fn hello(&self, id: B512) -> Vec<u8> {
        let capabilities = [("eth", 68), ("eth", 69), ("snap", self.offered as u64)];
        message::pack(HELLO, &message::hello(id, &capabilities), false)
    }

    /// The peer, once requests may be sent.
    pub fn established(&self) -> Option<&Peer> {
        self.peer.as_ref().filter(|_| !self.awaits_upgrade)
    }

    /// Takes the body of a frame. An error ends the connection.
    pub fn receive(&mut self, mut body: &[u8]) -> Result<Step, Error> {
        let id = u64::decode(&mut body)?;
        if id == DISCONNECT {
            return Err(Error::Disconnected(Reason::decode(body)));
        }
        let Some(greeting) = &self.greeting else {
            if id != HELLO {
                return Err(Error::Breach("its first message is not Hello"));
            }
            self.greeting = Some(Greeting::decode(body, self.offered)?);
            return Ok(Step::Nothing);
        };
        let message = Incoming { id, body, compressed: greeting.compressed };
        match id {
            PING => Ok(message.answer(PONG, EMPTY_LIST)),
            ..STATUS => Ok(Step::Nothing),
            STATUS if self.peer.is_none() => {
                let status = Status::decode(greeting.eth, &message.payload(limits::GREETING)?)?;
                let echo = message.answer(STATUS, &status.echo());
                self.awaits_upgrade = greeting.upgrades_status;
                self.peer = Some(Peer { greeting: greeting.clone(), status });
                Ok(echo)
            }
            _ if self.peer.is_none() => Err(Error::Breach("it sent no Status")),
            _ => match id.checked_sub(greeting.eth.snap_offset()).map(u8::try_from) {
                None => self.receive_eth((id - STATUS) as u8, &message),
                Some(Ok(code)) => receive_snap(code, &message),
                Some(Err(_)) => Ok(Step::Nothing),
            },
        }
    }

    /// A syncing client drops a peer that leaves its requests unanswered.
    fn receive_eth(&mut self, code: u8, message: &Incoming<'_>) -> Result<Step, Error> {
        let is_reply = |request: &u8| code == request + 1;
        match code {
            UPGRADE_STATUS => {
                self.awaits_upgrade = false;
                Ok(message.answer(message.id, NO_TRANSACTIONS))
            }
            GET_HEADERS => self.answer_headers(message),
            GET_BODIES | GET_POOLED_TRANSACTIONS | GET_RECEIPTS => message.answer_empty(1),
            _ if [GET_HEADERS, GET_BODIES, GET_RECEIPTS].iter().any(is_reply) => {
                match message.reply()? {
                    Step::Reply(OWN_REQUEST, body) => self.pass_genesis_on(message, &body),
                    reply => Ok(reply),
                }
            }
            _ => Ok(Step::Nothing),
        }
    }

    /// Besu drops a peer that cannot show the header that its Status names. We name the genesis,
    /// and get its header from the one who asks.
    fn answer_headers(&mut self, message: &Incoming<'_>) -> Result<Step, Error> {
        let payload = message.payload(limits::MESSAGE)?;
        let mut fields = Header::decode_bytes(&mut payload.as_slice(), true)?;
        let request = u64::decode(&mut fields)?;
        let query = Header::decode_bytes(&mut fields, true);
        let origin = query.and_then(|mut query| Header::decode_bytes(&mut query, false));
        let genesis = self.peer.as_ref().map(|peer| peer.status.genesis).unwrap_or_default();
        let is_for_genesis = origin.is_ok_and(|origin| origin.is_empty() || *origin == genesis);
        if !is_for_genesis || self.header_request.is_some() {
            return message.answer_empty(1);
        }
        self.header_request = Some(request);
        Ok(message.answer(message.id, &message::get_headers(OWN_REQUEST, &genesis, 1, false)))
    }

    fn pass_genesis_on(&mut self, message: &Incoming<'_>, reply: &[u8]) -> Result<Step, Error> {
        let (Some(request), Some(peer)) = (self.header_request.take(), &self.peer) else {
            return Ok(Step::Nothing);
        };
        let mut headers = message::items_of_reply(reply, 1)?;
        headers.retain(|header| keccak256(header) == peer.status.genesis);
        let id = STATUS + u64::from(GET_HEADERS) + 1;
        Ok(message.answer(id, &message::reply_of_items(request, &headers)))
    }
}

fn receive_snap(code: u8, message: &Incoming<'_>) -> Result<Step, Error> {
    match code {
        0x0a.. => Ok(Step::Nothing),
        _ if code % 2 == 1 => message.reply(),
        ..SNAP_RANGES_END => message.answer_empty(2),
        _ => message.answer_empty(1),
    }
}

/// It is inflated on demand, so that what we ignore costs nothing.
struct Incoming<'a> {
    id: u64,
    body: &'a [u8],
    compressed: bool,
}

impl Incoming<'_> {
    fn payload(&self, limit: usize) -> Result<Vec<u8>, Error> {
        if self.compressed {
            return message::inflate(self.body, limit);
        }
        Error::check_size("a message", self.body.len(), limit)?;
        Ok(self.body.to_vec())
    }

    fn answer(&self, id: u64, payload: &[u8]) -> Step {
        Step::Send(message::pack(id, payload, self.compressed))
    }

    fn answer_empty(&self, lists: usize) -> Result<Step, Error> {
        let request: u64 = field(&mut Rlp::new(&self.payload(limits::MESSAGE)?)?)?;
        let empty = Vec::<u64>::new();
        Ok(self.answer(self.id + 1, &list(&[&request as _, &empty as _, &empty as _][..=lists])))
    }

    fn reply(&self) -> Result<Step, Error> {
        let payload = self.payload(limits::MESSAGE)?;
        let request = Rlp::new(&payload).and_then(|mut fields| field(&mut fields));
        Ok(Step::Reply(request.map_err(Error::BadReply)?, payload))
    }
}
