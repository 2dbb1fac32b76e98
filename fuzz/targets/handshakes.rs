//! Has libFuzzer drive [`HANDSHAKES`].

#![no_main]

use trifurca_fuzz::HANDSHAKES;

libfuzzer_sys::fuzz_target!(init: HANDSHAKES.sow(), |input: &[u8]| HANDSHAKES.check(input));
