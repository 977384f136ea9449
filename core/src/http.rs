//! The one way to make an HTTP client.

use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

/// The start of an HTTP client that ignores proxy settings, which are meant for hosts outside the cluster.
pub fn http_client() -> reqwest::ClientBuilder {
    // This fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring builds with a C compiler alone")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT)
}
