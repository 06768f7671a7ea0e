//! What callers may use.

use std::time::Duration;

const KIB: u32 = 1 << 10;
const MIB: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    /// A review holds two objects of up to 3 MiB.
    pub(crate) body_bytes: usize,
    /// Memory held by all bodies together, from their arrival until their answer. A body takes at most
    /// twice what has arrived of it.
    pub(crate) bytes_in_flight: usize,
    /// What a connection reads at once, and so the most that headers may take. At least 8 KiB.
    pub(crate) buffer_bytes: u32,
    /// Open connections, for each listener. An API server has 600 requests in flight by default.
    ///
    /// Past it, one that is idle or has not sent its whole request is closed: of those that have had an answer
    /// and those that have not, the longest waiting in the larger group. So a flood leaves the API server's own.
    pub(crate) connections: usize,
    pub(crate) handshake_timeout: Duration,
    /// From the first byte of a request to the end of its headers.
    pub(crate) header_timeout: Duration,
    pub(crate) body_timeout: Duration,
    /// Takes the place of `body_timeout` while another body waits for memory.
    pub(crate) crowded_body_timeout: Duration,
    /// Longer than the 90 s of Go's client, so that the client is the one to close.
    pub(crate) idle_timeout: Duration,
    /// How long requests in flight may take once the server is closing.
    pub(crate) shutdown_timeout: Duration,
    pub(crate) http2_streams: u32,
    pub(crate) http2_stream_window: u32,
    pub(crate) http2_connection_window: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 8 * MIB,
            bytes_in_flight: 64 * MIB,
            buffer_bytes: 64 * KIB,
            connections: 768,
            handshake_timeout: Duration::from_secs(10),
            header_timeout: Duration::from_secs(10),
            body_timeout: Duration::from_secs(10),
            crowded_body_timeout: Duration::from_millis(250),
            idle_timeout: Duration::from_secs(120),
            shutdown_timeout: Duration::from_secs(10),
            http2_streams: 100,
            http2_stream_window: 128 * KIB,
            http2_connection_window: 256 * KIB,
        }
    }
}
