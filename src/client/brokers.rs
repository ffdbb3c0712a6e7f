//! Where a command finds its cluster, and how it gets in.

use std::time::Duration;

use super::{Access, Cluster};
use crate::config::ClientArgs;

#[derive(Clone, Debug, clap::Args)]
pub struct Brokers {
    /// Where to reach the cluster
    #[arg(
        id = "brokers",
        short,
        long,
        env = "KLAMM_BROKERS",
        global = true,
        help_heading = "Global options",
        value_name = "HOST:PORT,...",
        value_delimiter = ',',
        value_parser = address,
        default_value = "127.0.0.1:9092"
    )]
    pub addresses: Vec<String>,

    #[command(flatten)]
    pub security: ClientArgs,
}

impl Brokers {
    /// As [`Cluster::connect`].
    pub async fn connect(&self, timeout: Duration) -> anyhow::Result<Cluster> {
        let access = Access::new(self.security.load()?)?;
        Ok(Cluster::connect(&self.addresses, access, timeout).await?)
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    match text.rsplit_once(':') {
        Some((host, port))
            if !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok() =>
        {
            Ok(text.to_owned())
        }
        _ => Err("give HOST:PORT, such as 127.0.0.1:9092"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_needs_a_host_and_a_port() {
        for text in ["localhost", ":9092", "a:70000", "PLAINTEXT://a:9092", ""] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
