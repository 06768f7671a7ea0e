//! Which key of a work queue is next. No operation looks through the other keys.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use holdfast_core::facts::Query;
use holdfast_core::k8s::object::Key;
use tokio::time::Instant;

use crate::retry::Backoff;

pub(crate) trait QueueKey: Clone + Ord + Send {
    /// All that is cluster-wide takes its turns as one namespace.
    fn namespace(&self) -> &str;
}

impl QueueKey for Key {
    fn namespace(&self) -> &str {
        &self.namespace
    }
}

impl QueueKey for Query {
    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }
}

/// What a wake-up tells the next pass. The default is to tell it nothing.
pub(crate) trait Merge: Clone + Default + Send {
    fn merge(&mut self, later: Self);
}

impl Merge for () {
    fn merge(&mut self, (): ()) {}
}

/// How many passes may run.
#[derive(Clone, Copy)]
pub(crate) struct AtOnce {
    pub(crate) in_all: usize,
    pub(crate) in_one_namespace: usize,
}

/// What a pass asks for when it ends.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    /// Nothing, until the key is woken.
    Rest,
    /// Another pass, which is told nothing.
    After(Duration),
    /// It has failed. The next is told the same again, after a pause that grows with each failure.
    Retry,
}

pub(super) struct Schedule<K, V> {
    at_once: AtOnce,
    /// Each of these keys is in just one of `timers`, a line in `namespaces`, and `running`.
    woken: BTreeMap<K, Woken<V>>,
    timers: BTreeSet<(Instant, K)>,
    /// Those with a key that is due or running.
    namespaces: BTreeMap<String, Namespace<K>>,
    /// The namespaces that have a key that is due, and room to run it.
    turns: VecDeque<String>,
    running: BTreeSet<K>,
    failing: BTreeMap<K, Backoff>,
}

struct Woken<V> {
    due: Instant,
    value: V,
}

struct Namespace<K> {
    /// The keys that are due, the earliest first.
    line: VecDeque<K>,
    running: usize,
}

impl<K> Namespace<K> {
    fn wants_a_turn(&self, at_once: AtOnce) -> bool {
        !self.line.is_empty() && self.running < at_once.in_one_namespace
    }
}

impl<K: QueueKey, V: Merge> Schedule<K, V> {
    pub(super) fn new(at_once: AtOnce) -> Self {
        Self {
            at_once,
            woken: BTreeMap::new(),
            timers: BTreeSet::new(),
            namespaces: BTreeMap::new(),
            turns: VecDeque::new(),
            running: BTreeSet::new(),
            failing: BTreeMap::new(),
        }
    }

    pub(super) fn add(&mut self, key: K, value: V, due: Instant) {
        let Some(woken) = self.woken.get_mut(&key) else {
            if !self.running.contains(&key) {
                self.timers.insert((due, key.clone()));
            }
            self.woken.insert(key, Woken { due, value });
            return;
        };
        woken.value.merge(value);
        if due < woken.due {
            if self.timers.remove(&(woken.due, key.clone())) {
                self.timers.insert((due, key));
            }
            woken.due = due;
        }
    }

    /// When the next key that is not due yet will be.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn start_next(&mut self, now: Instant) -> Option<(K, V)> {
        while self.next_due().is_some_and(|due| due <= now) {
            let (_, key) = self.timers.pop_first()?;
            self.change_namespace(key.clone().namespace(), |namespace| namespace.line.push_back(key));
        }
        if self.running.len() >= self.at_once.in_all {
            return None;
        }
        let name = self.turns.pop_front()?;
        let namespace = self.namespaces.get_mut(&name)?;
        let key = namespace.line.pop_front()?;
        namespace.running += 1;
        if namespace.wants_a_turn(self.at_once) {
            self.turns.push_back(name);
        }
        let Woken { value, .. } = self.woken.remove(&key)?;
        self.running.insert(key.clone());
        Some((key, value))
    }

    /// `value` is what the pass was told.
    pub(super) fn finish(&mut self, key: K, value: V, next: Next, now: Instant) {
        let mut backoff = self.failing.remove(&key).unwrap_or_default();
        match next {
            Next::Rest => {}
            Next::After(delay) => self.add(key.clone(), V::default(), now + delay),
            Next::Retry => {
                self.add(key.clone(), value, now + backoff.fail());
                self.failing.insert(key.clone(), backoff);
            }
        }
        self.running.remove(&key);
        self.change_namespace(key.namespace(), |namespace| namespace.running -= 1);
        if let Some(woken) = self.woken.get(&key) {
            self.timers.insert((woken.due, key));
        }
    }

    /// For a change that cannot end the namespace's wish for a turn.
    fn change_namespace(&mut self, name: &str, change: impl FnOnce(&mut Namespace<K>)) {
        let unused = || Namespace { line: VecDeque::new(), running: 0 };
        let namespace = self.namespaces.entry(name.into()).or_insert_with(unused);
        let was_waiting = namespace.wants_a_turn(self.at_once);
        change(namespace);
        if !was_waiting && namespace.wants_a_turn(self.at_once) {
            self.turns.push_back(name.into());
        } else if namespace.line.is_empty() && namespace.running == 0 {
            self.namespaces.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    impl Merge for BTreeSet<u32> {
        fn merge(&mut self, later: Self) {
            self.extend(later);
        }
    }

    fn schedule(in_all: usize, in_one_namespace: usize) -> Schedule<Key, BTreeSet<u32>> {
        Schedule::new(AtOnce { in_all, in_one_namespace })
    }

    #[test]
    fn wake_ups_make_one_pass_at_the_earliest_time_and_those_during_it_make_another() {
        let (mut schedule, key, now) = (schedule(8, 8), Key::pod("a", "p"), Instant::now());
        for (value, seconds) in [(1, 5), (2, 2), (3, 9)] {
            schedule.add(key.clone(), [value].into(), now + SECOND * seconds);
        }
        assert_eq!(schedule.start_next(now + SECOND), None);
        let now = schedule.next_due().filter(|due| *due == now + SECOND * 2).unwrap();
        assert_eq!(schedule.start_next(now), Some((key.clone(), [1, 2, 3].into())));

        schedule.add(key.clone(), [4].into(), now);

        assert_eq!((schedule.start_next(now), schedule.next_due()), (None, None));
        schedule.finish(key.clone(), [1, 2, 3].into(), Next::After(SECOND), now);
        assert_eq!(schedule.start_next(now), Some((key, [4].into())));
    }

    #[test]
    fn a_pass_that_fails_is_told_the_same_again_after_a_growing_pause() {
        let (mut schedule, key, mut now) = (schedule(1, 1), Key::pod("a", "p"), Instant::now());
        schedule.add(key.clone(), [1].into(), now);
        let ends = [Next::Retry, Next::Retry, Next::Retry, Next::Retry, Next::After(SECOND), Next::Retry];
        let passes = ends.map(|next| {
            let (key, value) = schedule.start_next(now).unwrap();
            schedule.finish(key, value.clone(), next, now);
            let pause = schedule.next_due().unwrap() - now;
            now += pause;
            (value.len(), pause)
        });
        assert_eq!(passes.map(|(told, _)| told), [1, 1, 1, 1, 1, 0]);
        let pauses = passes.map(|(_, pause)| pause);
        assert!(pauses[0] < SECOND && pauses[3] > SECOND * 2 && pauses[5] < SECOND, "{pauses:?}");
    }

    #[test]
    fn a_namespace_waits_for_one_pass_of_another_and_not_for_its_backlog() {
        let (mut schedule, now) = (schedule(1, 1), Instant::now());
        (0..100).for_each(|number| schedule.add(Key::pod("noisy", &number.to_string()), [].into(), now));
        (0..2)
            .for_each(|number| schedule.add(Key::pod("quiet", &number.to_string()), [].into(), now + SECOND));

        let order = [(); 5].map(|()| {
            let (key, value) = schedule.start_next(now + SECOND).unwrap();
            schedule.finish(key.clone(), value, Next::After(Duration::ZERO), now + SECOND);
            key.namespace
        });

        assert_eq!(order, ["noisy", "quiet", "noisy", "quiet", "noisy"]);
    }

    #[test]
    fn under_random_events_the_limits_hold_no_wake_up_is_lost_and_nothing_is_left() {
        for seed in 0..50 {
            let (mut random, mut schedule) = (fastrand::Rng::with_seed(seed), schedule(3, 2));
            let (mut now, mut running) = (Instant::now(), Vec::<(Key, BTreeSet<u32>)>::new());
            let mut unseen = BTreeSet::new();
            for step in 0..1000 {
                let is_busy = step < 500;
                now += SECOND;
                if is_busy && random.bool() {
                    let key = Key::pod(["a", "b", "c"][random.usize(..3)], &random.u8(..3).to_string());
                    schedule.add(key, [step].into(), now + SECOND * random.u32(..5));
                    unseen.insert(step);
                } else if !running.is_empty() {
                    let (key, value) = running.swap_remove(random.usize(..running.len()));
                    let next = [Next::Rest, Next::After(SECOND), Next::Retry][random.usize(..3)];
                    let next = if is_busy { next } else { Next::Rest };
                    unseen.retain(|step| matches!(next, Next::Retry) || !value.contains(step));
                    schedule.finish(key, value, next, now);
                }
                while let Some((key, value)) = schedule.start_next(now) {
                    let neighbours = running.iter().filter(|(other, _)| other.namespace == key.namespace);
                    assert!(running.len() < 3 && neighbours.count() < 2, "seed {seed}");
                    assert!(running.iter().all(|(other, _)| *other != key), "seed {seed}");
                    running.push((key, value));
                }
            }
            assert_eq!(unseen, BTreeSet::new(), "seed {seed}");
            assert!(
                schedule.woken.is_empty() && schedule.namespaces.is_empty() && schedule.failing.is_empty()
            );
        }
    }
}
