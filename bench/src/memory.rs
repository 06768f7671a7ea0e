//! The most memory that a crowd of very large reviews takes.

use std::thread;

use anyhow::ensure;
use holdfast_bench::{objects, requests};
use holdfast_tests::{Object, Standalone};
use serde_json::{Value, json};

use crate::process::Process;
use crate::report::{Limit, Table, Targets};

const AT_ONCE: usize = 32;
const WORKER_THREADS: usize = 16;
const ROUNDS: usize = 3;

pub(crate) fn run() -> anyhow::Result<()> {
    let job = |count| objects::submitted_job(&(0..count).map(|n| format!("n{n}")).collect::<Vec<_>>());
    let overrides = |items| {
        let text = format!("x: [{}]", "{a: 1}, ".repeat(items));
        Object(objects::daemon_set()).annotated("holdfast.dev/pre-delete-overrides", &text).0
    };
    let mut misshapen = job(0);
    misshapen["spec"]["imagePrePullTemplate"]["nodeNames"] = vec![json!({"a": 0}); 4900].into();

    let mut table =
        Table::new(["Review", "Refused", "Turned away, as bodies fill their memory", "Peak, MiB"]);
    let mut targets = Targets::default();
    for (name, object) in [
        ("A job with 190,000 names", job(190_000)),
        ("A job with 24,900 names, just within the limit", job(24_900)),
        ("A job with 4,900 maps for names", misshapen),
        ("An overrides annotation of 252 KB", overrides(31_500)),
        ("An overrides annotation just within the limit", overrides(1660)),
    ] {
        let (refused, peak) = crowd(&object)?;
        let turned_away = ROUNDS * AT_ONCE - refused;
        table.row([name.into(), refused.to_string(), turned_away.to_string(), format!("{peak:.1}")]);
        targets.check(name, peak, " MiB", Limit::Under(150.0));
    }
    println!("## Memory for {AT_ONCE} reviews at once, on {WORKER_THREADS} threads\n\n{table}\n{targets}");
    Ok(())
}

/// How many reviews of `object` a new server refused, and its peak in MiB.
fn crowd(object: &Value) -> anyhow::Result<(usize, f64)> {
    let holdfast = Standalone::with_threads(&[Object(objects::node(0))], WORKER_THREADS);
    let (body, mut refused) = (requests::review("CREATE", object), 0);
    for _ in 0..ROUNDS {
        let replies: Vec<_> = thread::scope(|scope| {
            let post = || scope.spawn(|| holdfast.post("/validate?timeout=30s", body.clone()));
            let posts: Vec<_> = (0..AT_ONCE).map(|_| post()).collect();
            posts.into_iter().map(|post| post.join().expect("a reply")).collect()
        });
        for reply in replies.iter().filter(|reply| !matches!(reply.code, 503 | 408 | 0)) {
            ensure!(reply.object()["response"]["status"]["code"] == 422, "expected a refusal, got {reply}");
            refused += 1;
        }
    }
    ensure!(refused > 0, "no review was answered");
    Ok((refused, Process(holdfast.pid()).peak_mib()?))
}
