//! Has libFuzzer drive [`BROKER`].

#![no_main]

use trifurca_fuzz::BROKER;

libfuzzer_sys::fuzz_target!(init: BROKER.sow(), |input: &[u8]| BROKER.check(input));
