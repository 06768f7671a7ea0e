//! The hook as the pod's `preStop`. Each story is told beside a plain `preStop` with the same drain.

mod examples;
mod grace_periods;
mod load_balancers;
mod pods;
mod unseen_stops;
