//! What a case is named for. A case that never gets there would pass whatever the core did.

use crate::case::Event;
use crate::promises::{Exception, Happening, PodEvent};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Goal {
    pub(crate) sign: Sign,
    /// The events that have to come first.
    pub(crate) after: &'static [Event],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sign {
    /// To any pod.
    Pod(PodEvent),
    DrainEnds,
    /// A property holds only thanks to this exception.
    Excused(Exception),
}

impl Sign {
    pub(crate) fn of(happening: Happening) -> Option<Self> {
        match happening {
            Happening::To(_, event) => Some(Self::Pod(event)),
            Happening::DrainEnds { .. } => Some(Self::DrainEnds),
            _ => None,
        }
    }

    pub(crate) const fn after(self, events: &'static [Event]) -> Goal {
        Goal { sign: self, after: events }
    }
}
