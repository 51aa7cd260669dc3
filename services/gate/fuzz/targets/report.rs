#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| devral_gate::fuzz::report(bytes));
