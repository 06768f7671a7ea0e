//! Any file is refused in one line, or is a config that reads back the same.
#![no_main]

use holdfast_core::config::Config;
use holdfast_fuzz::assert_one_line;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    match Config::parse(file) {
        Ok(config) => assert_eq!(Config::parse(&serde_json::to_vec(&config).expect("JSON")), Ok(config)),
        Err(error) => assert_one_line(&error),
    }
});
