//! Carries one call to the API server and its answer back, with whatever faults strike it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::faults::{Call, Fault, Faults};
use crate::api::{Api, Lines};

type Body = UnsyncBoxBody<Bytes, io::Error>;
type Chunk = io::Result<Vec<u8>>;

/// An error drops the connection, as an API server that is down would.
pub(super) async fn relay(
    upstream: Api,
    faults: Arc<Faults>,
    request: Request<Incoming>,
) -> anyhow::Result<Response<Body>> {
    let (mut head, sent) = request.into_parts();
    let sent = sent.collect().await?.to_bytes().to_vec();
    let exchange = Exchange { call: faults.record(&head), faults };

    exchange.wait_out(|fault| matches!(fault, Fault::Hold)).await;
    if let Some(code) =
        exchange.strike(|fault| if let Fault::Status(code) = fault { Some(*code) } else { None })
    {
        let answer = Response::builder().status(code).header("content-type", "application/json");
        let answer = if code == 429 { answer.header("retry-after", 2) } else { answer };
        return Ok(answer.body(body(stream::iter([Ok(status(code).to_string().into_bytes())])))?);
    }

    head.headers.remove("host");
    head.headers.remove("accept-encoding");
    let (mut head, answer) = upstream.send(Request::from_parts(head, sent)).await?.into_parts();
    head.headers.remove("content-length");
    if exchange.call.is_watch() && head.status.is_success() {
        return Ok(Response::from_parts(head, body(exchange.watch(Lines::new(answer)))));
    }

    let mut answer = exchange.tamper(answer.collect_bytes().await?.to_vec()).await;
    if !exchange.is_struck_by(|fault| matches!(fault, Fault::Cut)) {
        return Ok(Response::from_parts(head, body(stream::iter([Ok(answer)]))));
    }
    answer.truncate(answer.len() / 2);
    // hyper sends what it has only when the body makes it wait.
    let cut = stream::once(async {
        sleep(Duration::from_millis(10)).await;
        Err(io::ErrorKind::ConnectionReset.into())
    });
    Ok(Response::from_parts(head, body(stream::iter([Ok(answer)]).chain(cut))))
}

struct Exchange {
    call: Call,
    faults: Arc<Faults>,
}

impl Exchange {
    fn strike<T>(&self, pick: impl Fn(&Fault) -> Option<T>) -> Option<T> {
        self.faults.strike(&self.call, pick)
    }

    fn is_struck_by(&self, wanted: fn(&Fault) -> bool) -> bool {
        self.strike(|fault| wanted(fault).then_some(())).is_some()
    }

    async fn wait_out(&self, wanted: fn(&Fault) -> bool) {
        self.faults.until(|| (!self.is_struck_by(wanted)).then_some(())).await;
    }

    /// Delays, stalls or corrupts a whole answer or one event.
    async fn tamper(&self, text: Vec<u8>) -> Vec<u8> {
        self.faults.bytes.fetch_add(text.len(), Relaxed);
        if let Some(delay) =
            self.strike(|fault| if let Fault::Delay(delay) = fault { Some(*delay) } else { None })
        {
            sleep(delay).await;
        }
        self.wait_out(|fault| matches!(fault, Fault::Stall)).await;
        let corrupted = self.strike(|fault| match fault {
            Fault::Corrupt { name, fields } => corrupt(&text, name, fields),
            _ => None,
        });
        corrupted.unwrap_or(text)
    }

    fn watch(self, lines: Lines) -> impl Stream<Item = Chunk> {
        stream::unfold(Some((self, lines)), |open| async {
            let (exchange, mut lines) = open?;
            let ending = exchange.faults.until(|| exchange.strike(last_chunk));
            let event = async {
                let line = lines.next().await;
                // The end of a stalled watch is kept back like any event.
                let text = exchange.tamper(line.clone().unwrap_or_default()).await;
                line.map(|_| text)
            };
            let event = tokio::select! {
                biased;
                last = ending => return Some((last, None)),
                event = event => event?,
            };
            Some((Ok(event), Some((exchange, lines))))
        })
    }
}

fn last_chunk(fault: &Fault) -> Option<Chunk> {
    match fault {
        Fault::Expire => {
            Some(Ok(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into_bytes()))
        }
        Fault::Cut => Some(Err(io::ErrorKind::ConnectionReset.into())),
        _ => None,
    }
}

/// The list, event or object with `fields` merged into the named object, if that is in it.
fn corrupt(text: &[u8], name: &str, fields: &Value) -> Option<Vec<u8>> {
    let mut answer: Value = serde_json::from_slice(text).ok()?;
    let objects = if answer["items"].is_array() {
        answer["items"].as_array_mut()?.as_mut_slice()
    } else if answer["object"].is_object() {
        std::slice::from_mut(&mut answer["object"])
    } else {
        std::slice::from_mut(&mut answer)
    };
    json_patch::merge(objects.iter_mut().find(|object| object["metadata"]["name"] == name)?, fields);
    Some(format!("{answer}\n").into_bytes())
}

fn status(code: u16) -> Value {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected fault"})
}

fn body(chunks: impl Stream<Item = Chunk> + Send + 'static) -> Body {
    StreamBody::new(chunks.map(|chunk| chunk.map(|bytes| Frame::data(Bytes::from(bytes))))).boxed_unsync()
}
