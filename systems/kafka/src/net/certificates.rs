//! Says what to do when TLS fails over a certificate.

use std::io;

use rustls::CertificateError;

/// What to do about an error that comes of a certificate, and so will not pass.
pub fn explain(error: &io::Error) -> Option<&'static str> {
    use rustls::AlertDescription::*;
    Some(match error.get_ref()?.downcast_ref()? {
        wrong if is_wrong_name(wrong) => {
            "connect by a name that the broker's certificate has among its subject alternative names"
        }
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "set ssl.truststore.location to a store with the authority that signed the broker's certificate"
        }
        rustls::Error::InvalidCertificate(_) => {
            "give the broker a current X.509 v3 certificate that is signed by an authority"
        }
        rustls::Error::AlertReceived(
            BadCertificate | CertificateRequired | CertificateUnknown | CertificateExpired | UnknownCA,
        ) => "set ssl.keystore.location to a key with a certificate that the broker trusts",
        _ => return None,
    })
}

pub fn is_wrong_name(error: &rustls::Error) -> bool {
    use CertificateError::{NotValidForName, NotValidForNameContext};
    matches!(error, rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))
}
