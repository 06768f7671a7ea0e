//! The two ways through the world: every order of steps, and seeded walks for larger clusters.

use std::collections::HashSet;
use std::fmt;
use std::sync::Mutex;

use stateright::{Checker, HasDiscoveries, Model};

use crate::case::{Bound, Case};
use crate::memo::{self, fingerprint};
use crate::properties::Property;
use crate::steps::Step;
use crate::world::World;

/// A world that has not come to rest after so many steps never will.
const MOST_QUIET_STEPS: usize = 1000;

/// The steps that break a property, and the world after them.
pub struct Counterexample {
    case: &'static str,
    steps: Vec<Step>,
    world: Box<World>,
}

impl fmt::Debug for Counterexample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.world.truth.broken {
            Some((property, pod)) => {
                writeln!(f, "{}: {property:?} does not hold for {pod:?}, after:", self.case)?
            }
            None => writeln!(
                f,
                "{}: {:?} does not hold, as this goes on for ever:",
                self.case,
                Property::ComesToRest
            )?,
        }
        self.steps.iter().take(150).try_for_each(|step| writeln!(f, "  {step:?}"))?;
        self.world.store.pods.iter().try_for_each(|pod| writeln!(f, "{pod:?}"))
    }
}

struct Search {
    case: Case,
    bound: Bound,
    /// The fingerprints of the worlds that are known to come to rest.
    restful: Mutex<HashSet<u64>>,
}

impl Search {
    fn new(case: &Case, bound: Bound) -> Self {
        memo::forget_all();
        Self { case: case.clone(), bound, restful: Mutex::default() }
    }

    /// Every run begins at rest.
    fn start(&self) -> World {
        let mut world = World::new(&self.case);
        while let Some((_, next)) = world.quiet_step(&self.case) {
            world = next;
        }
        world
    }

    /// Whether no property is broken in `world`, nor on its way to rest if it is left alone from now on.
    fn check(&self, world: &World) -> Result<(), Counterexample> {
        let mut restful = self.restful.lock().expect("no panic");
        let (mut world, mut steps, mut passed) = (world.clone(), Vec::new(), Vec::new());
        while world.truth.broken.is_none() && steps.len() < MOST_QUIET_STEPS {
            let key = fingerprint(&world);
            if restful.contains(&key) {
                restful.extend(passed);
                return Ok(());
            }
            passed.push(key);
            match world.quiet_step(&self.case) {
                Some((step, next)) => (world, _) = (next, steps.push(step)),
                None => {
                    world.truth.note_rest(&self.case, &world.store);
                    restful.extend(world.truth.broken.is_none().then_some(key));
                }
            }
        }
        Err(Counterexample { case: self.case.name, steps, world: Box::new(world) })
    }

    fn check_after(&self, steps: Vec<Step>, world: &World) -> Result<(), Counterexample> {
        self.check(world).map_err(|found| Counterexample { steps: [steps, found.steps].concat(), ..found })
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

    /// Stateright's `eventually` misses cycles, so coming to rest is checked from every state instead.
    fn properties(&self) -> Vec<stateright::Property<Self>> {
        vec![stateright::Property::always("all properties hold", |search: &Self, world| {
            search.check(world).is_ok()
        })]
    }
}

/// Tries every order of steps within `bound`, and returns how many states there are.
pub fn explore(case: &Case, bound: Bound) -> Result<usize, Counterexample> {
    let checker =
        Search::new(case, bound).checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
    if let Some(path) = checker.discoveries().into_values().next() {
        let world = path.last_state().clone();
        checker.model().check_after(path.into_actions(), &world)?;
    }
    Ok(checker.unique_state_count())
}

/// Takes random steps among five pods until none is left, once for each seed, and returns how many it took.
pub fn walk(case: &Case, bound: Bound, seeds: std::ops::Range<u64>) -> Result<usize, Counterexample> {
    let case = &Case { pods: 5, ..case.clone() };
    let (search, mut count) = (Search::new(case, bound), 0);
    for mut random in seeds.map(fastrand::Rng::with_seed) {
        let (mut world, mut taken) = (search.start(), Vec::new());
        while world.truth.broken.is_none() && taken.len() < MOST_QUIET_STEPS {
            let mut steps = world.steps(case, bound);
            random.shuffle(&mut steps);
            // Otherwise every event and fault would come at the start.
            let is_rare = |step: &Step| {
                matches!(
                    step,
                    Step::Happen { .. } | Step::Fail(_) | Step::Recover(_) | Step::Lead { late: Some(_), .. }
                )
            };
            if random.u8(..8) != 0 {
                steps.sort_by_key(is_rare);
            }
            let Some((next, step)) =
                steps.into_iter().find_map(|step| Some((world.after(case, &step)?, step)))
            else {
                break;
            };
            (world, _) = (next, taken.push(step));
        }
        count += taken.len();
        search.check_after(taken, &world)?;
    }
    Ok(count)
}
