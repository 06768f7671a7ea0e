//! `holdfast probe`, which `helm test` runs.

use holdfast_tests::{Command, Endpoint, Sandbox, Tool};

#[test]
fn the_probe_of_helm_test_passes_only_on_200() {
    let sandbox = Sandbox::default();
    let server = Endpoint::at("127.0.0.1:0", vec![Endpoint::reply(200), Endpoint::reply(503)]);
    let probe = |address| {
        Command::new(&sandbox, Tool::Holdfast).words(&format!("probe http://{address}/readyz")).run()
    };

    probe(server.address).succeeds().saying("answered 200");
    probe(server.address).exits(2).saying("answered 503");
    probe(sandbox.reserve_port()).exits(2).saying("Connection refused");
    assert_eq!(server.requests(), ["GET /readyz"; 2]);
}
