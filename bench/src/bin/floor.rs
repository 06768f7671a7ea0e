//! The least that a webhook can do: scan the review once for its uid, and admit it.

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use holdfast_bench::https;
use http::{HeaderValue, StatusCode, header};
use serde::Deserialize;
use tokio::net::TcpListener;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
struct Request<'a> {
    uid: &'a str,
}

async fn admit(body: Bytes) -> Response {
    let Ok(Review { request: Request { uid } }) = serde_json::from_slice(&body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let head = r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":""#;
    let mut response = Response::new([head, uid, r#"","allowed":true}}"#].concat().into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn main() -> anyhow::Result<()> {
    let [_, address, cert, key] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("usage: holdfast-floor ADDRESS CERT KEY");
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let (listener, tls) = (TcpListener::bind(address).await?, https::acceptor(cert, key)?);
        println!("listening");
        let router = Router::new().route("/{route}", post(admit)).route("/{route}/{secret}", post(admit));
        https::serve(listener, tls, router).await
    })
}
