//! A recorder that is not installed globally, and in which every series has its help text.

use metrics::{Counter, Gauge, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder};

const METADATA: Metadata<'static> = Metadata::new(module_path!(), Level::INFO, None);

pub(super) struct Registry(PrometheusRecorder);

impl Registry {
    pub fn new() -> Self {
        Self(PrometheusBuilder::new().build_recorder())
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

    pub fn render(&self) -> String {
        self.0.handle().render()
    }
}
