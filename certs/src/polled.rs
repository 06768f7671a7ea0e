//! Noticing that files have changed.
//!
//! The kubelet updates a mounted Secret or ConfigMap by swapping a symlink above the files, which inotify on a
//! file does not see. Reading a few kilobytes again is simpler, and works on every file system.

use std::{path::PathBuf, time::Duration};

const INTERVAL: Duration = Duration::from_millis(500);

/// What some files held when they were last read, or why they could not be read.
pub struct Polled(Vec<(PathBuf, Result<Vec<u8>, String>)>);

impl Polled {
    /// Call this before loading the files, so that a change in between is seen as one.
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let read = |path: &PathBuf| (path.clone(), std::fs::read(path).map_err(|error| error.to_string()));
        Self(paths.into_iter().map(read).collect())
    }

    /// Reads the files again.
    pub fn changed(&mut self) -> bool {
        let before = std::mem::take(&mut self.0);
        *self = Self::new(before.iter().map(|(path, _)| path));
        self.0 != before
    }

    /// What the file at this position held.
    pub fn contents(&self, position: usize) -> &Result<Vec<u8>, String> {
        &self.0[position].1
    }

    /// Calls `poll` for as long as the runtime lives, off its worker threads, since a read can block.
    pub fn repeat(mut poll: impl FnMut() + Send + 'static) {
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
}
