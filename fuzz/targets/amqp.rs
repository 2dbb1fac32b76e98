//! Has libFuzzer drive [`AMQP`].

#![no_main]

use trifurca_fuzz::AMQP;

libfuzzer_sys::fuzz_target!(init: AMQP.sow(), |input: &[u8]| AMQP.check(input));
