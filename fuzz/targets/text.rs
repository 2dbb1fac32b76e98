//! Has libFuzzer drive [`TEXT`].

#![no_main]

use trifurca_fuzz::TEXT;

libfuzzer_sys::fuzz_target!(init: TEXT.sow(), |input: &[u8]| TEXT.check(input));
