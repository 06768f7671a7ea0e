//! Values as people write them, and people's text as Holdfast repeats it.

pub mod duration;
mod escape;
pub(crate) mod lenient;
mod near;
pub mod time;

pub use self::duration::Duration;
pub use self::escape::{Quoted, one_line};
pub(crate) use self::near::nearest;
