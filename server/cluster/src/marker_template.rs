//! Where the chart's PodTemplate for markers is.

#[derive(Clone)]
pub struct MarkerTemplate {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl MarkerTemplate {
    pub fn of_installation(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: format!("{name}-marker") }
    }
}
