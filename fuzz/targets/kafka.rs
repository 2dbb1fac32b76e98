//! Has libFuzzer drive [`KAFKA`].

#![no_main]

use trifurca_fuzz::KAFKA;

libfuzzer_sys::fuzz_target!(init: KAFKA.sow(), |input: &[u8]| KAFKA.check(input));
