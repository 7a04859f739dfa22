#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| reknit_lsm::testing::fuzz_table(data));
