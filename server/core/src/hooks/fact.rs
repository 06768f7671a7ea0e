//! A fact that takes a read, so that a decision over plain data can ask for it only where it matters.

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Fact<T> {
    #[default]
    Unread,
    Known(T),
    /// The read has failed.
    Unknown,
}

impl<T> Fact<T> {
    pub(super) fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown)
    }
}

impl<T> From<Option<T>> for Fact<T> {
    fn from(read: Option<T>) -> Self {
        read.map_or(Self::Unknown, Self::Known)
    }
}
