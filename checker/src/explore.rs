//! The two ways through the world: every order of steps, and seeded walks for larger clusters.

use std::fmt;
use std::ops::Range;
use std::sync::Mutex;

use foldhash::{HashMap, HashSet};
use stateright::{Checker, HasDiscoveries, Model};

use crate::case::{Bound, Case};
use crate::memo::{self, fingerprint};
use crate::world::{Step, World};

/// A world that has not come to rest after so many steps never will.
const MOST_QUIET_STEPS: usize = 1000;
const MOST_STEPS_SHOWN: usize = 150;
const PODS_ON_A_WALK: u8 = 5;

const PROMISES_HOLD: &str = "every property holds";
const REACHES_GOAL: &str = "the case reaches its goal";

/// The steps that break a property, and the world after them.
#[derive(Debug)]
pub struct Counterexample {
    case: &'static str,
    steps: Vec<Step>,
    world: Box<World>,
}

impl fmt::Display for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.world.violation {
            Some(violation) => writeln!(
                f,
                "{}: {} does not hold for {:?}, after:",
                self.case, violation.property, violation.pod
            )?,
            None => writeln!(f, "{}: ComesToRest does not hold, as this goes on for ever:", self.case)?,
        }
        self.steps.iter().take(MOST_STEPS_SHOWN).try_for_each(|step| writeln!(f, "  {step}"))?;
        self.world.store.pods.iter().try_for_each(|pod| writeln!(f, "{pod}"))
    }
}

/// What a search has seen, if it found no failure.
pub struct Explored {
    pub states: usize,
    pub has_reached_goal: bool,
}

/// How a world ends if it is left alone.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    AtRest,
    Failure,
}

struct Search {
    case: Case,
    bound: Bound,
    /// By the world's fingerprint.
    endings: Mutex<HashMap<u64, Ending>>,
    discovered: Mutex<HashSet<&'static str>>,
}

impl Search {
    fn new(case: &Case, bound: Bound) -> Self {
        memo::forget_all();
        Self { case: case.clone(), bound, endings: Mutex::default(), discovered: Mutex::default() }
    }

    /// Stateright keeps the last state that it finds for a property, and the first has the shortest way to it.
    fn is_first(&self, property: &'static str) -> bool {
        self.discovered.lock().expect("no panic").insert(property)
    }

    /// Every run begins at rest.
    fn start(&self) -> World {
        let mut world = World::new(&self.case);
        while let Some((_, next)) = world.quiet_step(&self.case).filter(|(step, _)| *step != Step::Rest) {
            world = next;
        }
        world
    }

    /// Takes one quiet step, unless the run is over.
    fn advance(&self, world: &mut World) -> Option<Step> {
        let (step, next) = world.quiet_step(&self.case)?;
        *world = next;
        Some(step)
    }

    fn ending(&self, world: &World) -> Ending {
        let mut endings = self.endings.lock().expect("no panic");
        if let Some(ending) = endings.get(&fingerprint(world)) {
            return *ending;
        }
        let (mut world, mut passed) = (world.clone(), Vec::new());
        let ending = loop {
            let key = fingerprint(&world);
            if let Some(ending) = endings.get(&key) {
                break *ending;
            }
            passed.push(key);
            if passed.len() > MOST_QUIET_STEPS {
                break Ending::Failure;
            } else if self.advance(&mut world).is_none() {
                break world.violation.map_or(Ending::AtRest, |_| Ending::Failure);
            }
        };
        endings.extend(passed.into_iter().map(|key| (key, ending)));
        ending
    }

    /// `steps` have led to `world`, which does not end at rest.
    fn counterexample(&self, mut steps: Vec<Step>, mut world: World) -> Counterexample {
        steps.extend(std::iter::from_fn(|| self.advance(&mut world)).take(MOST_QUIET_STEPS));
        Counterexample { case: self.case.name, steps, world: Box::new(world) }
    }
}

impl Model for Search {
    type State = World;
    type Action = Step;

    fn init_states(&self) -> Vec<World> {
        vec![self.start()]
    }

    fn actions(&self, world: &World, steps: &mut Vec<Step>) {
        steps.extend(world.steps(&self.case, self.bound));
    }

    fn next_state(&self, world: &World, step: Step) -> Option<World> {
        world.after(&self.case, &step)
    }

    /// Stateright's `eventually` misses cycles, so each state is followed to its ending instead.
    fn properties(&self) -> Vec<stateright::Property<Self>> {
        vec![
            stateright::Property::always(PROMISES_HOLD, |search: &Self, world| {
                search.ending(world) != Ending::Failure || !search.is_first(PROMISES_HOLD)
            }),
            stateright::Property::sometimes(REACHES_GOAL, |search: &Self, world: &World| {
                world.is_at_goal && search.is_first(REACHES_GOAL)
            }),
        ]
    }
}

/// Tries every order of steps within `bound`.
pub fn explore(case: &Case, bound: Bound) -> Result<Explored, Counterexample> {
    let checker =
        Search::new(case, bound).checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    let mut discoveries = checker.discoveries();
    if let Some(path) = discoveries.remove(PROMISES_HOLD) {
        let world = path.last_state().clone();
        return Err(checker.model().counterexample(path.into_actions(), world));
    }
    Ok(Explored {
        has_reached_goal: discoveries.contains_key(REACHES_GOAL),
        states: checker.unique_state_count(),
    })
}

/// Takes random steps among five pods until none is left, once for each seed, and returns how many it took.
pub fn walk(case: &Case, bound: Bound, seeds: Range<u64>) -> Result<usize, Counterexample> {
    let case = &Case { pods: PODS_ON_A_WALK, ..case.clone() };
    let (search, mut count) = (Search::new(case, bound), 0);
    for mut random in seeds.map(fastrand::Rng::with_seed) {
        let (mut world, mut taken) = (search.start(), Vec::new());
        while taken.len() < MOST_QUIET_STEPS {
            let mut steps = world.steps(case, bound);
            random.shuffle(&mut steps);
            // Otherwise every event and fault would come at the start.
            if random.u8(..8) != 0 {
                steps.sort_by_key(Step::is_rare);
            }
            // A walk ends only once it has had all its events and faults.
            steps.sort_by_key(|step| *step == Step::Rest);
            let Some((next, step)) =
                steps.into_iter().find_map(|step| Some((world.after(case, &step)?, step)))
            else {
                break;
            };
            world = next;
            taken.push(step);
        }
        count += taken.len();
        if search.ending(&world) == Ending::Failure {
            return Err(search.counterexample(taken, world));
        }
    }
    Ok(count)
}
