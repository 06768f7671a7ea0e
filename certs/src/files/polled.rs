//! Noticing that files have changed.
//!
//! The kubelet updates a mounted Secret by swapping a symlink above the files, which inotify on a file does not
//! see. Reading a few kilobytes again is simpler, and works on every file system.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::Error;

const INTERVAL: Duration = Duration::from_millis(500);

/// Calls `poll` for as long as the runtime lives, off its worker threads, since a read can block.
pub(super) fn repeat(mut poll: impl FnMut() + Send + 'static) {
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(INTERVAL).await;
            let polled = tokio::task::spawn_blocking(move || {
                poll();
                poll
            });
            let Ok(returned) = polled.await else { return };
            poll = returned;
        }
    });
}

/// Reads and parses a file, naming it in any error.
pub(super) fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Error>) -> Result<T, Error> {
    std::fs::read(path).map_err(Error::Read).and_then(|bytes| parse(&bytes)).map_err(|error| error.at(path))
}

impl Error {
    pub(super) fn at(self, path: &Path) -> Self {
        Self::File { path: path.into(), cause: Box::new(self) }
    }
}

/// What some files held when they were last looked at; `None` for one that could not be read.
pub(super) struct Polled(Vec<(PathBuf, Option<Vec<u8>>)>);

impl Polled {
    /// Call this before loading the files, so that a change in between is seen as one.
    pub(super) fn new<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self(paths.into_iter().map(|path| (path.clone(), std::fs::read(path).ok())).collect())
    }

    pub(super) fn changed(&mut self) -> bool {
        let before = std::mem::take(&mut self.0);
        *self = Self::new(before.iter().map(|(path, _)| path));
        self.0 != before
    }
}
