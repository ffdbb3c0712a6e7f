//! TLS for Kafka clients and the HTTP port, on rustls.

mod acceptor;
mod connector;
mod store;
mod stream;
mod subject;
#[cfg(test)]
pub(crate) mod tests;
mod verifier;

use rustls::crypto::CryptoProvider;

pub use acceptor::Acceptor;
pub use connector::Connector;
pub use stream::Stream;

/// Prefers AES-128, which costs the least for each byte.
fn provider() -> CryptoProvider {
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    (provider.cipher_suites).sort_by_key(|suite| !iana_name(*suite).contains("AES_128"));
    provider
}

fn iana_name(suite: rustls::SupportedCipherSuite) -> String {
    let name = suite.suite().as_str().unwrap_or_default();
    name.replace("TLS13_", "TLS_")
}
