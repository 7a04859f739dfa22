#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| reknit_check::geth::testing::fuzz(data));
