//! The process's Prometheus registry.

use prometheus::core::Collector;

/// Adds a new metric to the default registry, and returns it.
///
/// # Panics
/// If its name is malformed or taken. Both are mistakes in the source, so keep metrics in statics.
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("metric names and labels are well formed");
    prometheus::register(Box::new(metric.clone())).expect("each metric is registered once");
    metric
}

/// Every registered metric, in Prometheus's text format.
pub fn render() -> prometheus::Result<String> {
    prometheus::TextEncoder::new().encode_to_string(&prometheus::gather())
}
