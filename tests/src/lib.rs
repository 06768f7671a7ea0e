//! A real control plane on loopback, and the scenarios that run on it.
