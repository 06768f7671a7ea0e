//! Holdfast's serving certificates.
