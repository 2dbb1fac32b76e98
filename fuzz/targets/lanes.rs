//! Has libFuzzer drive [`LANES`].

#![no_main]

use trifurca_fuzz::LANES;

libfuzzer_sys::fuzz_target!(init: LANES.sow(), |input: &[u8]| LANES.check(input));
