//! For each kind of evidence: its field checks, its signing payload and its bucket.

use prost::Message;

use super::fields::Fields;
use super::kind::Kind;
use super::malformed::Malformed;
use super::network::ThorNetwork;
use super::proto::{Coin, ErrataTx, NetworkFee, ObservedTx, PriceFeed, QuorumTx, Solvency};
use super::text::{self, decimal, hash_joined, upper};

/// Coins, rates, refs and other fields in one subject. An empty coin is 2 bytes on the wire and
/// 112 in memory, so a frame of them would take a gigabyte.
const MAX_FIELDS: usize = 65_536;

/// What is attested, decoded, with amounts as Go would write them back.
pub enum Decoded {
    Tx(Box<QuorumTx>),
    Fee(NetworkFee),
    Solvency(Solvency),
    Errata(ErrataTx),
    Feed(PriceFeed),
}

impl Decoded {
    /// Reads a quorum message, less its attestations.
    pub fn new(kind: Kind, item: &[u8]) -> Result<Self, Malformed> {
        check_field_count(kind, item)?;
        Ok(match kind {
            Kind::ObservedTx => {
                let mut quorum = QuorumTx::decode(item)?;
                let ObservedTx { tx, aggregator_target_limit: limit, .. } = &mut quorum.obs_tx;
                normalise_coins(&mut tx.coins)?;
                normalise_coins(&mut tx.gas)?;
                limit.iter_mut().try_for_each(text::normalise_amount)?;
                Self::Tx(Box::new(quorum))
            }
            Kind::NetworkFee => Self::Fee(first_field(kind, item)?),
            Kind::Solvency => {
                let mut solvency: Solvency = first_field(kind, item)?;
                normalise_coins(&mut solvency.coins)?;
                if text::is_blank(&solvency.id) {
                    solvency.id = solvency_key(&solvency);
                }
                Self::Solvency(solvency)
            }
            Kind::Errata => Self::Errata(first_field(kind, item)?),
            Kind::PriceFeed => Self::Feed(first_field(kind, item)?),
        })
    }

    pub fn check_fields(&self) -> Result<(), Malformed> {
        let positive = |number: u64| (1..=i64::MAX as u64).contains(&number);
        let fault = match self {
            Self::Fee(fee) if text::is_blank(&fee.chain) => "a fee has no chain",
            Self::Fee(fee) if fee.height <= 0 => "a fee's height is not positive",
            Self::Fee(fee) if !positive(fee.transaction_size) => "a fee's size is out of range",
            Self::Fee(fee) if !positive(fee.transaction_rate) => "a fee's rate is out of range",
            Self::Feed(feed) if feed.rates.is_empty() => "a feed has no rates",
            Self::Feed(feed) if feed.time <= 0 => "a feed's time is not positive",
            Self::Feed(feed) if feed.version.len() != 8 => "a feed's version is not 8 bytes",
            _ => return Ok(()),
        };
        Err(Malformed::Unacceptable(fault))
    }

    pub fn chain(&self) -> &[u8] {
        match self {
            Self::Tx(quorum) => &quorum.obs_tx.tx.chain,
            Self::Fee(fee) => &fee.chain,
            Self::Solvency(solvency) => &solvency.chain,
            Self::Errata(errata) => &errata.chain,
            Self::Feed(_) => &[],
        }
    }

    /// Field 1 of the quorum message, as Go would encode it.
    pub fn body(&self) -> Vec<u8> {
        match self {
            Self::Tx(quorum) => quorum.obs_tx.encode_to_vec(),
            Self::Fee(fee) => fee.encode_to_vec(),
            Self::Solvency(solvency) => solvency.encode_to_vec(),
            Self::Errata(errata) => errata.encode_to_vec(),
            Self::Feed(feed) => feed.encode_to_vec(),
        }
    }

    /// The parts of the bucket's key, and the bytes that are signed.
    pub fn into_key_and_payload(self, network: ThorNetwork) -> (Vec<Vec<u8>>, Vec<u8>) {
        match self {
            Self::Tx(mut quorum) => {
                normalise_for_signing(&mut quorum.obs_tx);
                (tx_key(&quorum), tx_payload(&quorum, network))
            }
            Self::Solvency(ref solvency) => (vec![solvency_key(solvency)], self.body()),
            Self::Fee(_) | Self::Errata(_) => (vec![self.body()], self.body()),
            // A feed's bucket is its signer's.
            Self::Feed(_) => (Vec::new(), self.body()),
        }
    }
}

fn check_field_count(kind: Kind, item: &[u8]) -> Result<(), Malformed> {
    let mut count = 0;
    for body in Fields(item).numbered(1) {
        let body = body?;
        count += Fields(body).count();
        if kind == Kind::ObservedTx {
            count += Fields(body).numbered(1).flatten().flat_map(Fields).count();
        }
    }
    if count > MAX_FIELDS {
        return Err(Malformed::Unacceptable("it has more than 65,536 fields"));
    }
    Ok(())
}

/// As in any protobuf decoder, a message field that occurs twice is merged.
fn first_field<M: Message + Default>(kind: Kind, item: &[u8]) -> Result<M, Malformed> {
    let mut message = None;
    for body in Fields(item).numbered(1) {
        message.get_or_insert_with(M::default).merge(body?)?;
    }
    message.ok_or(Malformed::NoSubject(kind))
}

fn normalise_coins(coins: &mut [Coin]) -> Result<(), Malformed> {
    coins.iter_mut().try_for_each(|coin| text::normalise_amount(&mut coin.amount))
}

fn normalise_for_signing(observed: &mut ObservedTx) {
    observed.keysign_ms = 0;
    observed.xmr_tx_key = text::trimmed_lower(&observed.xmr_tx_key);
    for output in &mut observed.spent_output_refs {
        for part in [&mut output.tx_hash, &mut output.key_image, &mut output.spend_tx_hash] {
            *part = text::trimmed_lower(part);
        }
    }
    observed.spent_output_refs.sort_by_cached_key(text::output_ref);
}

fn tx_payload(quorum: &QuorumTx, network: ThorNetwork) -> Vec<u8> {
    let observed = &quorum.obs_tx;
    let length = observed.encoded_len();
    let mut payload = Vec::with_capacity(length + 1);
    if observed.tx.chain.eq_ignore_ascii_case(b"XMR") {
        let domain = "thorchain-xmr-observed-tx-v2";
        payload.extend(
            format!("domain={domain}\nnetwork={network}\npayload_length={length}\n").bytes(),
        );
    }
    observed.encode(&mut payload).expect("a Vec grows");
    payload.push(quorum.inbound.into());
    payload
}

fn tx_key(quorum: &QuorumTx) -> Vec<Vec<u8>> {
    let observed = &quorum.obs_tx;
    let ObservedTx { tx, xmr_tx_key, spent_output_refs, xmr_mined_height, .. } = observed;
    let chain = upper(&tx.chain);
    let coins = text::coins(&tx.coins);
    let height = decimal(observed.block_height);
    let mut unique = hash_joined(&[&chain, &tx.from_address, &coins, &tx.to_address, &height]);
    if chain == b"XMR"
        && (!xmr_tx_key.is_empty() || !spent_output_refs.is_empty() || *xmr_mined_height != 0)
    {
        let refs: Vec<u8> = spent_output_refs
            .iter()
            .flat_map(|output| text::output_ref(output).into_iter().chain(*b"|"))
            .collect();
        unique = hash_joined(&[&unique, xmr_tx_key, &refs, &decimal(xmr_mined_height)]);
    }
    if let Some(sol) = observed.sol_nonce.as_ref().filter(|_| chain == b"SOL") {
        let slot = decimal(sol.slot);
        unique = hash_joined(&[&unique, b"sol_nonce", &sol.nonce_account, &sol.nonce, &slot]);
    }
    let is_final = observed.finalise_height == observed.block_height;
    let flags = [quorum.allow_future_observation, is_final, quorum.inbound].map(u8::from);
    vec![tx.chain.clone(), tx.id.clone(), unique, flags.into()]
}

fn solvency_key(solvency: &Solvency) -> Vec<u8> {
    let Solvency { chain, pub_key, coins, height, .. } = solvency;
    hash_joined(&[&upper(chain), pub_key, &text::coins(coins), &decimal(height)])
}
