//! Has libFuzzer drive [`MESSAGES`].

#![no_main]

use trifurca_fuzz::MESSAGES;

libfuzzer_sys::fuzz_target!(init: MESSAGES.sow(), |input: &[u8]| MESSAGES.check(input));
