//! A recorder that is not installed globally, and in which every series has its help text.

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

/// From a sync on a fast disk to a long poll, in seconds.
const BUCKETS: &[f64] = &[
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0, 30.0,
];

const METADATA: Metadata<'static> = Metadata::new(module_path!(), Level::INFO, None);

pub(super) struct Registry(PrometheusRecorder);

impl Registry {
    pub fn new() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(BUCKETS);
        Self(builder.expect("there are buckets").build_recorder())
    }

    pub fn counter(&self, name: &'static str, help: &'static str, labels: Vec<Label>) -> Counter {
        self.0.describe_counter(name.into(), None, help.into());
        self.0
            .register_counter(&Key::from_parts(name, labels), &METADATA)
    }

    pub fn gauge(&self, name: &'static str, help: &'static str) -> Gauge {
        self.0.describe_gauge(name.into(), None, help.into());
        self.0.register_gauge(&Key::from_name(name), &METADATA)
    }

    pub fn histogram(
        &self,
        name: &'static str,
        help: &'static str,
        labels: Vec<Label>,
    ) -> Histogram {
        self.0.describe_histogram(name.into(), None, help.into());
        self.0
            .register_histogram(&Key::from_parts(name, labels), &METADATA)
    }

    pub fn run_upkeep(&self) {
        self.0.handle().run_upkeep();
    }

    pub fn render(&self) -> String {
        self.0.handle().render()
    }
}
