use super::*;

fn tight() -> Limits {
    Limits { body_bytes: 100, bytes_in_flight: 100, body_timeout: NEVER, ..Limits::default() }
}

#[tokio::test]
async fn the_largest_body_arrives_whole_and_one_more_byte_is_refused() {
    let server = Server::start(Limits::default());
    let largest = "01234567".repeat(1 << 20);
    assert!(server.echo(&largest).await.ends_with(&format!("\r\n\r\n{largest}\n")));
    let mut http2 = Http2::over(server.send("").await).await;
    assert!(http2.post("/echo", &largest).await == (200, format!("{largest}\n")));

    let refusal = "the request body is larger than the limit of 8388608 bytes\n";
    assert_eq!(http2.post("/echo", &format!("{largest}8")).await, (413, refusal.to_owned()));
    assert_eq!(http2.post("/echo", "").await, (200, "\n".to_owned()));
    assert_eq!(server.rejected("body_too_large"), 1);
}

#[tokio::test]
async fn a_caller_that_sends_all_before_it_reads_still_sees_the_refusal() {
    let answer = Server::start(tight()).echo(&"x".repeat(8 << 20)).await;
    assert_status(&answer, 413);
}

#[tokio::test]
async fn chunked_bodies_have_the_same_limit() {
    let server = Server::start(tight());
    let head = "POST /echo HTTP/1.1\r\nhost: test\r\ntransfer-encoding: chunked\r\n\r\n";
    let fifty = format!("32\r\n{}\r\n", "x".repeat(50));
    for (rest, status) in [("0\r\n\r\n", 200), ("1\r\nx\r\n", 413), ("nonsense\r\n", 400)] {
        assert_status(&answer(&mut server.send(&format!("{head}{fifty}{fifty}{rest}")).await).await, status);
    }
}

#[tokio::test]
async fn a_slow_body_times_out() {
    let server = Server::start(Limits { body_timeout: SHORT, ..tight() });
    let mut slow = server.send(&(head("/echo", 10) + "x")).await;
    assert_status(&answer(&mut slow).await, 408);
    assert_closed(&mut slow).await;
    assert_eq!(server.rejected("body_timeout"), 1);
}

#[tokio::test]
async fn a_body_holds_its_memory_until_it_is_answered() {
    let server = Server::start(tight());
    let mut held = server.hold(&"x".repeat(100)).await;
    assert_status(&server.echo("x").await, 503);
    assert_eq!(server.rejected("body_memory"), 1);

    server.release.cancel();
    assert_status(&answer(&mut held).await, 200);
    assert_status(&server.echo(&"x".repeat(100)).await, 200);
}

#[tokio::test]
async fn announcing_a_length_takes_no_memory() {
    let server = Server::start(tight());
    let mut announced = server.send(&head("/echo", 100)).await;
    assert_status(&server.echo(&"x".repeat(100)).await, 200);
    announced.write_all(&[b'x'; 100]).await.unwrap();
    assert_status(&answer(&mut announced).await, 200);
}

#[tokio::test]
async fn a_stalled_body_gives_way_to_a_prompt_one() {
    let server = Server::start(tight());
    let nearly_all = futures::stream::iter([Ok::<_, std::io::Error>("x".repeat(99))]);
    let stalled = Body::from_stream(futures::StreamExt::chain(nearly_all, futures::stream::pending()));
    let (stalled, prompt) =
        soon(futures::future::join(server.transport.read_body(stalled), server.echo("prompt"))).await;
    assert_eq!(stalled.err(), Some(Rejection::TooSlow));
    assert_status(&prompt, 200);
}
