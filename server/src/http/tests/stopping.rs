use super::*;

#[tokio::test]
async fn draining_answers_every_http1_caller_and_tells_it_to_leave() {
    let server = Server::start(Limits::default());
    let mut idle = server.send(&request("/echo", "")).await;
    assert!(!answer(&mut idle).await.contains("connection: close"));
    let in_flight = server.hold("").await;

    server.stop.draining.cancel();
    server.release.cancel();
    let late = server.send(&request("/echo", "")).await;
    idle.write_all(request("/echo", "").as_bytes()).await.unwrap();
    for mut stream in [in_flight, late, idle] {
        let answer = answer(&mut stream).await;
        assert_status(&answer, 200);
        assert!(answer.contains("connection: close"), "{answer}");
        assert_closed(&mut stream).await;
    }
}

#[tokio::test]
async fn draining_answers_every_http2_caller_and_sends_it_away() {
    let server = Server::start(Limits::default());
    let mut early = Http2::over(server.send("").await).await;
    let in_flight = early.post("/hold", "");
    soon(server.held.acquire()).await.unwrap().forget();

    server.stop.draining.cancel();
    let mut late = Http2::over(server.send("").await).await;
    assert_eq!(late.post("/echo", "").await.0, 200);
    soon(late.connection).await.unwrap().unwrap();

    server.release.cancel();
    assert_eq!(in_flight.await.0, 200);
    soon(early.connection).await.unwrap().unwrap();
}

#[tokio::test]
async fn closing_finishes_what_is_in_flight_and_waits_for_nothing_else() {
    let server = Server::start(Limits { shutdown_timeout: NEVER, ..Limits::default() });
    let _silent = server.send("").await;
    let mut idle = server.send(&request("/echo", "")).await;
    answer(&mut idle).await;
    let mut in_flight = server.hold("").await;

    server.stop.closing.cancel();
    assert_closed(&mut idle).await;
    assert!(!server.task.is_finished());
    server.release.cancel();
    assert_status(&answer(&mut in_flight).await, 200);
    soon(server.task).await.unwrap();
}

#[tokio::test]
async fn closing_gives_up_on_a_request_that_never_ends() {
    let server = Server::start(Limits { shutdown_timeout: SHORT, ..Limits::default() });
    let mut stuck = server.hold("").await;
    server.stop.closing.cancel();
    soon(server.task).await.unwrap();
    assert_closed(&mut stuck).await;
}
