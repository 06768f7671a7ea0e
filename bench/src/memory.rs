//! The most memory that a crowd of very large reviews takes.

use anyhow::ensure;
use holdfast_bench::{objects, requests};
use holdfast_tests::{Object, Standalone};
use serde_json::{Value, json};

use crate::process::Process;
use crate::report::{Limit, Table, Targets};

const AT_ONCE: usize = 32;
const WORKER_THREADS: usize = 16;
const ROUNDS: usize = 10;

pub(crate) fn run() -> anyhow::Result<()> {
    let job = |count| objects::submitted_job(&(0..count).map(|n| format!("n{n}")).collect::<Vec<_>>());
    let overrides = |items| {
        let text = format!("x: [{}]", "{a: 1}, ".repeat(items));
        Object(objects::daemon_set()).annotated("holdfast.dev/pre-delete-overrides", &text).0
    };
    let mut misshapen = job(0);
    misshapen["spec"]["imagePrePullTemplate"]["nodeNames"] = vec![json!({"a": 0}); 4900].into();

    let mut table =
        Table::new(["Review", "Peak over HTTP/1.1, MiB", "Over HTTP/2, MiB", "Turned away, of 640"]);
    let mut targets = Targets::default();
    let mut highest = 0.0_f64;
    for (name, object) in [
        ("A job with 190,000 names", job(190_000)),
        ("A job with 24,900 names, just within the limit", job(24_900)),
        ("A job with 4,900 maps for names", misshapen),
        ("An overrides annotation of 252 KB", overrides(31_500)),
        ("An overrides annotation just within the limit", overrides(1660)),
    ] {
        let (refused_1, peak_1) = crowd(&object, "--http1.1")?;
        let (refused_2, peak_2) = crowd(&object, "--http2")?;
        let turned_away = 2 * ROUNDS * AT_ONCE - refused_1 - refused_2;
        table.row([name.into(), format!("{peak_1:.1}"), format!("{peak_2:.1}"), turned_away.to_string()]);
        highest = highest.max(peak_1).max(peak_2);
    }
    targets.check("The highest peak", highest, " MiB", Limit::Under(150.0));
    println!("## Memory for {AT_ONCE} reviews at once, on {WORKER_THREADS} threads\n\n{table}\n{targets}");
    Ok(())
}

/// How many reviews of `object` a new server refused, and its peak in MiB.
fn crowd(object: &Value, protocol: &str) -> anyhow::Result<(usize, f64)> {
    let holdfast = Standalone::with_threads(&[Object(objects::node(0))], WORKER_THREADS);
    let (body, mut refused) = (requests::review("CREATE", object), 0);
    for _ in 0..ROUNDS {
        let replies = holdfast.curl_at_once(protocol, &body, AT_ONCE);
        for reply in replies.iter().filter(|reply| !matches!(reply.code, 503 | 408 | 0)) {
            ensure!(reply.object()["response"]["status"]["code"] == 422, "expected a refusal, got {reply}");
            refused += 1;
        }
    }
    ensure!(refused > 0, "no review was answered");
    Ok((refused, Process(holdfast.pid()).peak_mib()?))
}
