use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::TlsConnector;

use super::*;

fn tls() -> (Arc<rustls::ServerConfig>, TlsConnector) {
    let issued = rcgen::generate_simple_self_signed(["test".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    let server = rustls::ServerConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key.into());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(issued.cert.der().clone()).unwrap();
    let client = rustls::ClientConfig::builder_with_provider(holdfast_certs::crypto_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    (Arc::new(server.unwrap()), Arc::new(client).into())
}

#[tokio::test]
async fn serves_both_versions_over_tls_and_nothing_without_it() {
    let (config, connector) = tls();
    let server = Server::start_with(Limits::default(), Some(config));
    let connect =
        async || connector.connect("test".try_into().unwrap(), server.send("").await).await.unwrap();

    let mut http1 = connect().await;
    http1.write_all(request("/echo", "one").as_bytes()).await.unwrap();
    assert!(answer(&mut http1).await.ends_with("one\n"));
    assert_eq!(Http2::over(connect().await).await.post("/echo", "two").await, (200, "two\n".to_owned()));

    let mut reply = Vec::new();
    soon(server.send(&request("/echo", "plain")).await.read_to_end(&mut reply)).await.ok();
    assert!(!reply.starts_with(b"HTTP"));
    assert_eq!(server.rejected("handshake_failed"), 1);
}

#[tokio::test]
async fn a_stalled_handshake_is_closed() {
    let server = Server::start_with(Limits { handshake_timeout: SHORT, ..Limits::default() }, Some(tls().0));
    assert_closed(&mut server.send("").await).await;
    assert_eq!(server.rejected("handshake_timeout"), 1);
}

#[tokio::test]
async fn the_header_timeout_spares_idle_connections() {
    let server = Server::start(Limits { header_timeout: SHORT, idle_timeout: NEVER, ..Limits::default() });
    let mut unused = server.send("").await;
    let mut used = server.send(&request("/echo", "")).await;
    answer(&mut used).await;
    assert_closed(&mut server.send("POST /echo HT").await).await;

    for idle in [&mut unused, &mut used] {
        idle.write_all(request("/echo", "").as_bytes()).await.unwrap();
        assert_status(&answer(idle).await, 200);
    }
    used.write_all(b"POST /echo HT").await.unwrap();
    assert_closed(&mut used).await;
    assert_eq!(server.rejected("header_timeout"), 2);
}

#[tokio::test]
async fn the_idle_timeout_spares_requests_in_flight() {
    let server = Server::start(Limits { idle_timeout: 4 * SHORT, ..Limits::default() });
    let mut held = server.hold("").await;
    assert_closed(&mut server.send("").await).await;
    server.release.cancel();
    assert_status(&answer(&mut held).await, 200);
    assert_closed(&mut held).await;
}

#[tokio::test]
async fn oversized_headers_are_refused() {
    let server = Server::start(Limits { buffer_bytes: 8192, ..Limits::default() });
    let mut stream = server.send(&format!("{:x<8192}", "POST /echo HTTP/1.1\r\nlong: ")).await;
    let mut answer = String::new();
    soon(stream.read_to_string(&mut answer)).await.unwrap();
    assert_status(&answer, 431);
    assert_eq!(server.rejected("header_too_large"), 1);
}

#[tokio::test]
async fn idle_and_stalled_connections_lock_no_one_out() {
    for stall in ["", "POST /ec", &head("/echo", 10), &request("/echo", "")] {
        let server = Server::start(Limits { connections: 4, ..Limits::default() });
        let mut held = server.hold("").await;
        let mut crowd = Vec::new();
        for _ in 0..12 {
            crowd.push(server.send(stall).await);
        }
        assert_status(&server.echo("").await, 200);
        assert_eq!(server.rejected("connection_evicted"), 10, "{stall:?}");
        server.release.cancel();
        assert_status(&answer(&mut held).await, 200);
    }
}

#[tokio::test]
async fn a_listener_full_of_work_refuses_at_once_and_leaves_other_listeners_alone() {
    let server = Server::start(Limits { connections: 1, ..Limits::default() });
    let _held = server.hold("").await;
    assert_closed(&mut server.send("").await).await;
    assert_eq!(server.rejected("connection_limit"), 1);

    let listener = ListenAddr::loopback(0).bind().unwrap();
    let mut admin = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let router = axum::Router::new().fallback(async || "ok\n");
    tokio::spawn(server.transport.serve(listener, None, router, Stop::default()));
    admin.write_all(request("/", "").as_bytes()).await.unwrap();
    assert_status(&answer(&mut admin).await, 200);
}
