//! The HTTP stack under kube's client. It is kube's own but for the size of a connection's buffer, which kube has no
//! setting for. hyper's default lets each connection that waits to read a large object take over a megabyte.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Request, Uri};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Builder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use percent_encoding::percent_decode_str;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// An answer's headers have to fit in it.
const LARGEST_BUFFER: usize = 32 << 10;

pub(super) fn client(config: &Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    // All have one type, so that the program has one copy of hyper's client.
    let stream = match config.proxy_url.clone() {
        Some(proxy) if matches!(proxy.scheme_str(), Some("http" | "https")) => {
            let mut tunnel = Tunnel::new(proxy.clone(), config.rustls_https_connector_with_connector(tcp)?);
            if let Some(credentials) = basic_auth(&proxy) {
                tunnel = tunnel.with_auth(credentials);
            }
            BoxCloneSyncService::new(tunnel.map_err(BoxError::from))
        }
        Some(proxy) if matches!(proxy.scheme_str(), Some("socks5" | "socks5h")) => BoxCloneSyncService::new(
            SocksV5::new(proxy, tcp).map_response(Into::into).map_err(BoxError::from),
        ),
        Some(proxy) => return Err(kube::Error::ProxyProtocolUnsupported { proxy_url: Box::new(proxy) }),
        None => BoxCloneSyncService::new(tcp.map_response(Into::into).map_err(BoxError::from)),
    };
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(stream)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_read_timeout(config.read_timeout);
    connector.set_write_timeout(config.write_timeout);
    connector.set_reset_reader_on_write(config.reset_reader_on_write);
    let http = Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(LARGEST_BUFFER)
        .build::<_, Body>(connector);
    // It has none of kube's retries, which would repeat a 429 or a 503 up to 15 times, long past a review's timeout.
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_request(logged)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}

fn logged(request: Request<Body>) -> Request<Body> {
    tracing::debug!(method = %request.method(), url = %request.uri(), "sending a request to the API server");
    request
}

fn basic_auth(proxy: &Uri) -> Option<HeaderValue> {
    let (credentials, _) = proxy.authority()?.as_str().split_once('@')?;
    let encoded = STANDARD.encode(Vec::from_iter(percent_decode_str(credentials)));
    HeaderValue::from_str(&format!("Basic {encoded}")).ok()
}
