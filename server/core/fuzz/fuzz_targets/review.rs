//! Any body is turned away in one line, or gets an answer that is JSON and has its uid.
#![no_main]

use holdfast_core::admission::{Review, Route};
use holdfast_fuzz::{assert_one_line, settle};

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let review = match Review::parse(body) {
        Ok(review) => review,
        Err(error) => return assert_one_line(&error),
    };
    for route in [Route::Validate, Route::Mutate] {
        let decision = settle(|cx| review.decide(route, cx));
        decision.findings.iter().for_each(|finding| assert_one_line(finding));
        let answer: serde_json::Value = serde_json::from_slice(&review.answer(&decision)).expect("JSON");
        assert_eq!(answer["response"]["uid"], review.uid);
    }
});
