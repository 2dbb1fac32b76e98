//! Has libFuzzer drive [`JOURNAL`].

#![no_main]

use trifurca_fuzz::JOURNAL;

libfuzzer_sys::fuzz_target!(init: JOURNAL.sow(), |input: &[u8]| JOURNAL.check(input));
