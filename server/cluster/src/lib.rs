//! Holdfast's Kubernetes I/O.
