//! A validator set's hash, and how CometBFT derives each set from the one before.

use std::cmp::Reverse;

use prost::Message;
use reknit_iavl::{Hash, sha256};

use crate::merkle;
use crate::proto::{PublicKey, Validator, ValidatorPower, ValidatorSet};

const ADDRESS_BYTES: usize = 20;

impl Validator {
    /// None for a key of another kind.
    pub fn ed25519_key(&self) -> Option<[u8; 32]> {
        PublicKey::decode(&*self.pub_key).ok()?.ed25519.try_into().ok()
    }

    /// None unless the key is one of ed25519, whose address reknit can derive.
    pub fn new(pub_key: Vec<u8>, voting_power: i64) -> Option<Self> {
        let mut validator = Self { pub_key, voting_power, ..Self::default() };
        validator.address = sha256(&validator.ed25519_key()?)[..ADDRESS_BYTES].to_vec();
        Some(validator)
    }

    /// The set's hash does not cover addresses.
    fn has_its_address(&self) -> bool {
        match self.ed25519_key() {
            Some(key) => self.address == sha256(&key)[..ADDRESS_BYTES],
            None => self.address.len() == ADDRESS_BYTES,
        }
    }
}

impl ValidatorSet {
    pub fn hash(&self) -> Hash {
        merkle::root(self.validators.iter().map(|validator| {
            let (pub_key, power) = (validator.pub_key.clone(), validator.voting_power);
            ValidatorPower { pub_key, power }.encode_to_vec()
        }))
    }

    /// Whether CometBFT would load it, and could have written it. No hash covers the priorities, but
    /// they are centred on zero at every height.
    pub fn is_well_formed(&self) -> bool {
        let is_member = |proposer: &Validator| {
            let is_same = |member: &Validator| {
                (&member.address, &member.pub_key) == (&proposer.address, &proposer.pub_key)
            };
            proposer.voting_power >= 0 && self.validators.iter().any(is_same)
        };
        let priorities = self.validators.iter().map(|member| i128::from(member.proposer_priority));
        self.proposer.as_ref().is_some_and(is_member)
            && priorities.sum::<i128>().unsigned_abs() < self.validators.len() as u128
            && self
                .validators
                .iter()
                .all(|member| member.voting_power > 0 && member.has_its_address())
    }

    pub fn total_power(&self) -> i128 {
        self.validators.iter().map(|validator| i128::from(validator.voting_power)).sum()
    }

    /// Moves on to the next height's proposer.
    pub fn advance(&mut self) {
        self.normalise_priorities();
        let total = self.total_power() as i64;
        for validator in &mut self.validators {
            validator.proposer_priority =
                validator.proposer_priority.saturating_add(validator.voting_power);
        }
        let next = self.validators.iter_mut().max_by(|a, b| {
            a.proposer_priority.cmp(&b.proposer_priority).then(b.address.cmp(&a.address))
        });
        if let Some(proposer) = next {
            proposer.proposer_priority = proposer.proposer_priority.saturating_sub(total);
            self.proposer = Some(proposer.clone());
        }
    }

    /// The next height's set, after the app's `updates`. None if a key is of an unknown kind.
    pub fn updated(&self, updates: &[ValidatorPower]) -> Option<Self> {
        let mut next = Self { total_voting_power: 0, ..self.clone() };
        let old_count = next.validators.len();
        for update in updates.iter().filter(|update| update.power != 0) {
            match next.validators.iter_mut().find(|member| member.pub_key == update.pub_key) {
                Some(member) => member.voting_power = update.power,
                None => next.validators.push(Validator::new(update.pub_key.clone(), update.power)?),
            }
        }
        // Newcomers start behind, by the total before any removal.
        let total = next.total_power();
        for newcomer in &mut next.validators[old_count..] {
            newcomer.proposer_priority = -(total + (total >> 3)) as i64;
        }
        for removal in updates.iter().filter(|update| update.power == 0) {
            next.validators.retain(|member| member.pub_key != removal.pub_key);
        }
        if !updates.is_empty() {
            next.normalise_priorities();
            next.validators
                .sort_by_key(|member| (Reverse(member.voting_power), member.address.clone()));
        }
        next.advance();
        Some(next)
    }

    /// The updates that turn this set's members into those of `other`.
    pub fn updates_to(&self, other: &Self) -> Vec<ValidatorPower> {
        let update =
            |member: &Validator, power| ValidatorPower { pub_key: member.pub_key.clone(), power };
        let stays =
            |member: &Validator| other.validators.iter().any(|kept| kept.pub_key == member.pub_key);
        let removals = self.validators.iter().filter(|member| !stays(member));
        let members = other.validators.iter().map(|member| update(member, member.voting_power));
        members.chain(removals.map(|member| update(member, 0))).collect()
    }

    /// Scales the priorities into twice the total power, and centres them on zero.
    fn normalise_priorities(&mut self) {
        let priorities = self.validators.iter().map(|member| i128::from(member.proposer_priority));
        let (Some(least), Some(greatest)) = (priorities.clone().min(), priorities.clone().max())
        else {
            return;
        };
        let window = (2 * self.total_power()).max(1);
        let divisor = ((greatest - least + window - 1) / window).max(1);
        let sum: i128 = priorities.map(|priority| priority / divisor).sum();
        let average = sum.div_euclid(self.validators.len() as i128);
        for member in &mut self.validators {
            member.proposer_priority =
                (i128::from(member.proposer_priority) / divisor - average) as i64;
        }
    }
}
