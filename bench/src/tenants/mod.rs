//! What tenants can make Holdfast spend: with large objects, with many namespaces, and with many workloads.

pub(crate) mod commands;
pub(crate) mod large_objects;
pub(crate) mod namespaces;

#[derive(clap::Args)]
#[group(id = "tenants")]
pub(crate) struct Args {
    /// Make the clusters of large-objects, namespaces and commands this many times smaller, for a quick try
    #[arg(long, value_name = "TIMES", default_value = "1")]
    shrink: std::num::NonZeroUsize,
}

impl Args {
    fn count(&self, full: usize) -> usize {
        full.div_ceil(self.shrink.get())
    }
}
