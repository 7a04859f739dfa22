//! What to do with each message of a connection. No socket and no clock.

use alloy_primitives::B512;
use alloy_rlp::{Decodable, Rlp};
use reknit_heal::snap;

use crate::error::Error;
use crate::limits;
use crate::message::{
    self, DISCONNECT, EMPTY_LIST, Greeting, HELLO, PING, PONG, Reason, STATUS, field, list,
};

/// eth's requests for headers, bodies, pooled transactions and receipts. A syncing client drops a
/// peer that leaves them unanswered.
const ETH_REQUESTS: [u64; 4] = [0x03, 0x05, 0x09, 0x0f];
/// snap's requests for account and storage ranges, whose replies hold two lists.
const RANGE_REQUESTS: [u64; 2] = [0x00, 0x02];
const GET_BYTE_CODES: u64 = snap::GET_BYTE_CODES as u64;
const GET_TRIE_NODES: u64 = snap::GET_TRIE_NODES as u64;

/// What a message calls for.
#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    Nothing,
    /// Send this frame body.
    Send(Vec<u8>),
    /// The peer sent this `TrieNodes` or `ByteCodes` body.
    Reply(Vec<u8>),
}

/// A connection after the key exchange.
#[derive(Default)]
pub struct Session {
    greeting: Option<Greeting>,
    has_status: bool,
}

impl Session {
    /// The first frame body to send.
    pub fn hello(id: B512) -> Vec<u8> {
        message::pack(HELLO, &message::hello(id, &Greeting::CAPABILITIES), false)
    }

    /// The peer's Hello, once snap requests may be sent.
    pub fn established(&self) -> Option<&Greeting> {
        self.greeting.as_ref().filter(|_| self.has_status)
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
            self.greeting = Some(Greeting::decode(body)?);
            return Ok(Step::Nothing);
        };
        // Inflated on demand, so that what we ignore costs nothing.
        let payload = |limit| match greeting.compressed {
            true => message::inflate(body, limit),
            false => Error::check_size("a message", body.len(), limit).map(|()| body.to_vec()),
        };
        let send = |id, payload: &[u8]| Step::Send(greeting.pack(id, payload));
        let answer_empty = |lists| -> Result<Step, Error> {
            let request: u64 = field(&mut Rlp::new(&payload(limits::MESSAGE)?)?)?;
            let empty = Vec::<u64>::new();
            Ok(send(id + 1, &list(&[&request as _, &empty as _, &empty as _][..=lists])))
        };
        match id {
            PING => Ok(send(PONG, EMPTY_LIST)),
            ..STATUS => Ok(Step::Nothing),
            STATUS if !self.has_status => {
                let ours = greeting.eth.echo_status(&payload(limits::GREETING)?)?;
                self.has_status = true;
                Ok(send(STATUS, &ours))
            }
            _ if !self.has_status => Err(Error::Breach("it sent no Status")),
            _ => match id.checked_sub(greeting.eth.snap_offset()) {
                None if ETH_REQUESTS.contains(&(id - STATUS)) => answer_empty(1),
                Some(id) if RANGE_REQUESTS.contains(&id) => answer_empty(2),
                Some(GET_BYTE_CODES | GET_TRIE_NODES) => answer_empty(1),
                Some(id) if id == GET_BYTE_CODES + 1 || id == GET_TRIE_NODES + 1 => {
                    Ok(Step::Reply(payload(limits::MESSAGE)?))
                }
                _ => Ok(Step::Nothing),
            },
        }
    }
}
