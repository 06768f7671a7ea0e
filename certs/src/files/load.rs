//! Reading a file, and naming it in any error.

use std::path::Path;

use crate::Error;

pub(super) fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T, Error>) -> Result<T, Error> {
    std::fs::read(path).map_err(Error::Read).and_then(|bytes| parse(&bytes)).map_err(|error| error.at(path))
}

impl Error {
    pub(super) fn at(self, path: &Path) -> Self {
        Self::File { path: path.into(), cause: Box::new(self) }
    }
}
