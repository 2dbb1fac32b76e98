//! Has libFuzzer drive [`MQTT`].

#![no_main]

use trifurca_fuzz::MQTT;

libfuzzer_sys::fuzz_target!(init: MQTT.sow(), |input: &[u8]| MQTT.check(input));
