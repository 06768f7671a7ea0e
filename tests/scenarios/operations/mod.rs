//! Running Holdfast: its config, its metrics, its ports and its answers on the wire.

mod ports;
mod probe;
mod protocol;
mod running;
