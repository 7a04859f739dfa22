#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| reknit_devp2p::testing::fuzz(data));
