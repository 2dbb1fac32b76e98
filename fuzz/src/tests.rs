//! Each target on its seeds, and on mutations of them that follow from a number.
//!
//! `TRIFURCA_SEEDS=FIRST..END` runs other mutations than the usual few.

use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;

use crate::choices::Choices;
use crate::target::{Property, Target};
use crate::{AMQP, BROKER, HANDSHAKES, JOURNAL, KAFKA, LANES, MESSAGES, MQTT, TEXT, memory};

fn numbers(usual: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("TRIFURCA_SEEDS") else { return usual };
    let range =
        text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.filter(|range| !range.is_empty()).expect("TRIFURCA_SEEDS is FIRST..END")
}

fn mutation(rng: &mut Rng, seeds: &[Vec<u8>], words: &[&str]) -> Vec<u8> {
    let mut input = rng.choice(seeds).unwrap().clone();
    for _ in 0..rng.usize(1..=4) {
        let (at, other) = (rng.usize(..=input.len()), rng.choice(seeds).unwrap());
        let piece = &other[rng.usize(..=other.len())..];
        match (rng.u8(..5), rng.choice(words)) {
            (0, Some(word)) => _ = input.splice(at..at, word.bytes()),
            (1, _) => _ = input.splice(at.., piece.iter().copied()),
            _ => Choices::new(&rng.u64(..).to_le_bytes()).garble(&mut input),
        }
    }
    input
}

/// Tries each property of `target` on its seeds, and on so many mutations.
fn search(target: &Target, mutations: u64) {
    for (index, Property { check, seeds, words }) in target.0.iter().enumerate() {
        let seeds = seeds();
        let try_it = |input: &[u8], name: String| {
            let held = catch_unwind(|| check(input)).is_ok();
            assert!(held, "{name} breaks property {index}: b\"{}\"", input.escape_ascii());
        };
        for (number, seed) in seeds.iter().enumerate() {
            try_it(seed, format!("starting input {number}"));
        }
        for number in numbers(0..mutations) {
            try_it(&mutation(&mut Rng::with_seed(number), &seeds, words), format!("seed {number}"));
        }
    }
}

#[test]
fn mqtt_takes_any_packets() {
    search(&MQTT, 1500);
}

#[test]
fn amqp_takes_any_frames() {
    search(&AMQP, 1000);
}

#[test]
fn kafka_takes_any_requests_and_responses() {
    search(&KAFKA, 1000);
}

#[test]
fn any_batch_and_any_metadata_is_refused_or_survives() {
    search(&MESSAGES, 1000);
}

#[test]
fn any_handshake_is_answered_and_none_logs_in() {
    search(&HANDSHAKES, 2000);
}

#[test]
fn any_text_is_refused_or_comes_back() {
    search(&TEXT, 400);
}

#[test]
fn the_broker_serves_a_bystander_whatever_the_others_send() {
    search(&BROKER, 60);
}

#[test]
fn a_damaged_journal_gives_a_run_of_its_records_or_a_report() {
    search(&JOURNAL, 400);
}

#[test]
fn a_lane_of_any_records_is_served_or_reported() {
    search(&LANES, 100);
}

#[test]
#[should_panic = "and may take"]
fn a_decoder_that_trusts_a_length_is_caught() {
    let input = [0, 0x10, 0, 0];
    let decode = || Vec::<u8>::with_capacity(u32::from_be_bytes(input) as usize);
    memory::within(memory::allowance(&input), decode);
}
