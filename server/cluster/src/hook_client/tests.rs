use std::sync::Arc;

use futures::FutureExt;
use holdfast_core::config;
use holdfast_core::k8s::labels::Labels;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\n\r\n";
const SHORT: Duration = Duration::from_millis(100);

struct Pod(TcpListener);

impl Pod {
    async fn start() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    fn hook(&self, path: &str) -> HttpRequest {
        HttpRequest {
            address: self.address(),
            scheme: Scheme::Http,
            method: config::Method::Post,
            path: path.into(),
            headers: Labels::default(),
        }
    }

    async fn accept(&self) -> TcpStream {
        self.0.accept().await.unwrap().0
    }

    /// The outcome, and the request as the pod saw it. The pod never closes first.
    async fn asked(&self, path: &str, reply: &str) -> (Result<(), HookError>, String) {
        let hook = self.hook(path);
        let (outcome, (head, _open)) =
            both(ask(&hook), async { answer(self.accept().await, reply).await }).await;
        (outcome, head)
    }
}

async fn both<A, B>(a: impl Future<Output = A>, b: impl Future<Output = B>) -> (A, B) {
    timeout(Duration::from_secs(30), futures::future::join(a, b)).await.expect("it never happened")
}

async fn answer<S: AsyncRead + AsyncWrite + Unpin>(mut stream: S, reply: &str) -> (String, S) {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    stream.write_all(reply.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    (head, stream)
}

#[tokio::test]
async fn a_path_stays_a_path() {
    let (pod, other) = (Pod::start().await, Pod::start().await);
    for (path, target) in [
        ("", "/"),
        ("drain", "/drain"),
        ("?now", "/?now"),
        ("/drain?wait=5s&to=a/b?c", "/drain?wait=5s&to=a/b?c"),
        ("//OTHER/x", "//OTHER/x"),
        ("@OTHER", "/@OTHER"),
        ("http://OTHER/x", "/http://OTHER/x"),
        ("\\\\OTHER", "/%5C%5COTHER"),
        ("/a b#c", "/a%20b%23c"),
        ("/ HTTP/1.1\r\nhost: OTHER\r\n\r\n", "/%20HTTP/1.1%0D%0Ahost:%20OTHER%0D%0A%0D%0A"),
        ("/é?\0\x7f", "/%C3%A9?%00%7F"),
        ("/a%2Fb/100%/%zz%4", "/a%2Fb/100%25/%25zz%254"),
    ] {
        let fill = |text: &str| text.replace("OTHER", &other.address().to_string());
        let (outcome, head) = pod.asked(&fill(path), OK).await;
        assert_eq!(outcome, Ok(()), "{path:?}");
        let start = format!("POST {} HTTP/1.1\r\nhost: {}\r\n", fill(target), pod.address());
        assert!(head.starts_with(&start) && head.contains("content-length: 0\r\n"), "{head}");
    }
    assert!(other.accept().now_or_never().is_none());
}

#[test]
fn every_ascii_character_can_be_sent() {
    for character in (0..128).map(char::from) {
        let target =
            http::uri::PathAndQuery::try_from(request_target(&format!("{character}?{character}"))).unwrap();
        assert!(target.as_str().bytes().all(|byte| byte.is_ascii_graphic()), "{target}");
    }
}

#[tokio::test]
async fn only_200_and_204_end_the_hook() {
    let (pod, other) = (Pod::start().await, Pod::start().await);
    let redirect = format!("HTTP/1.1 307 Go\r\nlocation: http://{}/\r\n\r\n", other.address());
    let padded = |bytes: usize| format!("HTTP/1.1 200 OK\r\npad: {}\r\n\r\n", "x".repeat(bytes));
    for (reply, expected) in [
        ("HTTP/1.0 204 No Content\r\n\r\n", Ok(())),
        ("HTTP/1.1 200 OK\r\ncontent-length: 999999999\r\n\r\nnever finished", Ok(())),
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\n", Ok(())),
        (&padded(16_000), Ok(())),
        (&padded(16_384), Err("answer's headers are too large")),
        ("HTTP/1.1 202 Accepted\r\n\r\n", Err("HTTP 202")),
        ("HTTP/1.1 503 secret\r\n\r\nsecret", Err("HTTP 503")),
        (&redirect, Err("HTTP 307")),
        ("\x1b[2Jsecret\r\n\r\n", Err("answer is not HTTP/1")),
    ] {
        let outcome = pod.asked("/", reply).await.0.map_err(|error| error.to_string());
        assert_eq!(outcome, expected.map_err(str::to_owned), "{reply:.40?}");
    }
    assert!(other.accept().now_or_never().is_none());
}

#[tokio::test]
async fn tells_a_closed_port_from_a_closed_connection() {
    let pod = Pod::start().await;
    let hang_up = async { drop(answer(pod.accept().await, "").await) };
    assert_eq!(both(ask(&pod.hook("/")), hang_up).await.0, Err(HookError::NoAnswer));

    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let hook = HttpRequest { address: not_listening.local_addr().unwrap(), ..pod.hook("/") };
    assert_eq!(ask(&hook).await.unwrap_err().to_string(), "connection refused");
}

#[tokio::test]
async fn the_timeout_covers_the_handshake_but_not_the_answer() {
    let pod = Pod::start().await;
    let slow = async {
        let stream = pod.accept().await;
        sleep(3 * SHORT).await;
        answer(stream, OK).await
    };
    assert_eq!(both(ask_within(&pod.hook("/"), SHORT), slow).await.0, Ok(()));

    let hook = HttpRequest { scheme: Scheme::Https, ..pod.hook("/") };
    assert_eq!(ask_within(&hook, SHORT).await.unwrap_err().to_string(), "timed out");
}

#[tokio::test]
async fn https_to_a_plain_port_is_a_failed_handshake() {
    let pod = Pod::start().await;
    let hook = HttpRequest { scheme: Scheme::Https, ..pod.hook("/") };
    let plain = async {
        let mut stream = pod.accept().await;
        stream.write_all(OK.as_bytes()).await.unwrap();
        stream
    };
    assert_eq!(both(ask(&hook), plain).await.0, Err(HookError::Handshake));
}

#[tokio::test]
async fn giving_up_closes_the_connection() {
    let pod = Pod::start().await;
    let hook = pod.hook("/");
    let mut stream = tokio::select! {
        outcome = ask(&hook) => panic!("{outcome:?}"),
        (_, stream) = async { answer(pod.accept().await, "").await } => stream,
    };
    assert_eq!(timeout(Duration::from_secs(30), stream.read(&mut [0])).await.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn https_takes_a_self_signed_certificate_for_another_name() {
    let issued = rcgen::generate_simple_self_signed(["elsewhere".to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
    #[allow(deprecated, reason = "ring is the one provider")]
    let config = rustls::ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![issued.cert.der().clone()], key.into());
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));

    let pod = Pod::start().await;
    let hook = HttpRequest { scheme: Scheme::Https, ..pod.hook("/") };
    let serve = async { answer(acceptor.accept(pod.accept().await).await.unwrap(), OK).await };
    assert_eq!(both(ask(&hook), serve).await.0, Ok(()));
}
