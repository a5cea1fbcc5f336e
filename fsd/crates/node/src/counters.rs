//! Counts and times publishes, from every source.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use crate::app::Publication;
use crate::error::NodeError;

const RESULTS: [&str; 4] = ["changed", "unchanged", "refused", "failed"];

/// Cheap to clone.
#[derive(Clone)]
pub struct PublishCounters {
    counts: Family<[(&'static str, &'static str); 1], Counter>,
    latency: Histogram,
}

impl Default for PublishCounters {
    fn default() -> Self {
        // From a quarter of a millisecond to 8 seconds.
        let latency = Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        let counters = Self {
            counts: Family::default(),
            latency,
        };
        // A series that starts at 0 lets an alert see its first increase.
        for result in RESULTS {
            counters.counts.get_or_create(&[("result", result)]).inc_by(0);
        }
        counters
    }
}

impl PublishCounters {
    pub(crate) fn record(&self, outcome: Result<&Publication, &NodeError>, took: Duration) {
        let result = match outcome {
            Ok(Publication { changed: true, .. }) => {
                self.latency.observe(took.as_secs_f64());
                "changed"
            }
            Ok(_) => "unchanged",
            Err(error) if error.is_transient() => "failed",
            Err(_) => "refused",
        };
        self.counts.get_or_create(&[("result", result)]).inc();
    }

    pub fn register(&self, registry: &mut Registry) {
        registry.register(
            "publishes",
            "Service documents received, by result",
            self.counts.clone(),
        );
        let help = "From a whole document to its being visible and durable";
        registry.register_with_unit("publish_duration", help, Unit::Seconds, self.latency.clone());
    }
}
