//! Frames and messages, damaged.

use alloy_primitives::B256;
use bytes::BytesMut;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokio_util::codec::{Decoder, Encoder};

use crate::frame::{Cipher, Receiver, Sender};
use crate::message::{self, list};
use crate::reason::Reason;
use crate::{NodeKey, testing};

fn cipher() -> Cipher {
    Cipher::new(B256::repeat_byte(1), B256::repeat_byte(2), B256::repeat_byte(3), b"packet")
}

#[test]
fn frames_survive_any_split_and_no_flipped_bit() {
    let bodies = [vec![], vec![1], vec![2; 16], vec![3; 17]];
    let (mut sender, mut stream) = (Sender::new(cipher()), BytesMut::new());
    bodies.iter().for_each(|body| sender.encode(body.clone(), &mut stream).unwrap());
    let read_bytewise = |stream: &[u8]| {
        let (mut receiver, mut input, mut read) =
            (Receiver::new(cipher()), BytesMut::new(), vec![]);
        for byte in stream {
            input.extend([byte]);
            read.extend(receiver.decode(&mut input).ok()?.map(Vec::from));
        }
        Some(read)
    };
    assert_eq!(read_bytewise(&stream).unwrap(), bodies);
    for at in 0..stream.len() {
        let mut damaged = stream.clone();
        damaged[at] ^= 1;
        assert_eq!(read_bytewise(&damaged), None, "byte {at}");
    }
}

#[test]
fn an_oversized_frame_is_refused_at_its_header() {
    let error = testing::feed(&[3, 0, 0xff, 0xff, 0xff]).unwrap_err().to_string();
    assert!(error.contains("a frame of 16777215 bytes"), "{error}");
}

#[test]
fn reads_every_form_of_a_disconnect_reason() {
    for (forms, words) in [
        (vec![&[0xc1, 4][..], &[4], &[2, 4, 0xc1, 4], &[1, 0, 4]], "it has too many peers"),
        (vec![&[0xc1, 0x80], &[0xc1, 0], &[0x80], &[0]], "it chose to drop us"),
        (vec![&[0xc0], &[]], "it gave no reason"),
    ] {
        for form in forms {
            assert_eq!(Reason::decode(form).to_string(), words, "{form:x?}");
        }
    }
}

#[test]
fn mutated_inputs_get_past_the_macs_and_never_panic() {
    let key = NodeKey::from_secret([2; 32]).unwrap();
    let one_message =
        |mode, id, payload: Vec<u8>| [vec![mode, id, payload.len() as u8], payload].concat();
    let status = message::inflate(&testing::status(message::Eth::V68)[1..], 256).unwrap();
    let seeds = [
        ([vec![2], list(&[&key.id(), &B256::ZERO])].concat(), 1),
        (one_message(4, 0, message::hello(key.id(), &[("eth", 69), ("snap", 1)])), 1),
        (one_message(5 + 8, 0x10, status), 2),
        (one_message(6, 0x29, list(&[&1u8, &vec![[7u8; 40]; 2]])), 3),
        (one_message(6, 0x13, list(&[&1u8])), 3),
    ];
    for (seed, (input, accepted)) in seeds.into_iter().enumerate() {
        assert_eq!(testing::feed(&input).unwrap(), accepted, "seed {seed}");
        let mut random = ChaCha8Rng::seed_from_u64(seed as u64);
        for _ in 0..1000 {
            let mut mutant = input.clone();
            for _ in 0..random.random_range(1..4) {
                mutant[random.random_range(0..input.len())] = random.random();
            }
            let outcome = std::panic::catch_unwind(|| testing::fuzz(&mutant));
            assert!(outcome.is_ok(), "seed {seed}: {mutant:02x?}");
        }
    }
}
