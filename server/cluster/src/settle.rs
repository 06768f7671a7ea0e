//! The loop that runs a rule, fetches the facts that it lacked, and runs it again.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use holdfast_core::facts::{Answer, Answers, Need};

const READS_AT_ONCE: usize = 8;

/// Runs `rule` until it needs nothing more, with `fetch` adding to `answers` in between.
pub async fn settle<T, F: Future<Output = Answer>>(
    answers: &mut Answers,
    rule: impl Fn(&Answers) -> (T, BTreeSet<Need>),
    fetch: impl Fn(Need) -> F,
) -> T {
    loop {
        let (result, needs) = rule(answers);
        if needs.is_empty() {
            return result;
        }
        // Boxed, so that the many reviews that need no read do not carry its state around.
        answers.extend(Box::pin(fetch_all(needs, &fetch)).await);
    }
}

pub(crate) async fn fetch_all<F: Future<Output = Answer>>(
    needs: BTreeSet<Need>,
    fetch: impl Fn(Need) -> F,
) -> Answers {
    let fetches = stream::iter(needs).map(|need| {
        let answer = fetch(need.clone());
        async move { (need, answer.await) }
    });
    fetches.buffer_unordered(READS_AT_ONCE).collect().await
}
