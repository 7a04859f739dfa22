//! One vote to freeze the key, as it is sent and as it is stored.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keys::{Hash, PublicKey, Signature, Statement};
use crate::private_key::Key;

/// One guardian's vote to freeze the key, or the withdrawal of it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Freeze {
    pub epoch: u64,
    pub guardian: PublicKey,
    /// How often the guardian has changed its mind in this epoch, so that odd ones are withdrawals.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub serial: u64,
    pub signature: Signature,
}

fn is_zero(serial: &u64) -> bool {
    *serial == 0
}

impl Freeze {
    pub fn new(key: &Key, group: Hash, epoch: u64, serial: u64) -> Self {
        let signature = key.sign(&Self::statement(group, epoch, serial));
        Self { epoch, guardian: key.public(), serial, signature }
    }

    pub fn statement(group: Hash, epoch: u64, serial: u64) -> Statement {
        let statement = Statement::new("freeze", Some(group)).number(epoch);
        if serial == 0 { statement } else { statement.number(serial) }
    }

    pub fn stands(&self) -> bool {
        self.serial.is_multiple_of(2)
    }
}

/// A guardian's last word in one epoch, as it is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum LastWord {
    First(Signature),
    Later { serial: u64, signature: Signature },
}

/// By epoch. Old epochs are kept, since pinning a rival may return to one.
pub(super) type Freezes = BTreeMap<u64, BTreeMap<PublicKey, LastWord>>;

impl LastWord {
    pub fn of(vote: &Freeze) -> Self {
        match vote.serial {
            0 => Self::First(vote.signature),
            serial => Self::Later { serial, signature: vote.signature },
        }
    }

    pub fn into_vote(self, epoch: u64, guardian: PublicKey) -> Freeze {
        match self {
            Self::First(signature) => Freeze { epoch, guardian, serial: 0, signature },
            Self::Later { serial, signature } => Freeze { epoch, guardian, serial, signature },
        }
    }
}
