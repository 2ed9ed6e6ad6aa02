//! One TLS setup for both ports. Nothing turns verification off.

use std::error::Error;
use std::io;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{AlertDescription, CertificateError, ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::config::Profile;

/// Trusts the profile's CA or else the system's roots. Those load slowly, so plain text gets none.
pub fn client_config(uses_tls: bool, profile: &Profile) -> Result<ClientConfig, String> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds anywhere")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    let mut roots = RootCertStore::empty();
    let builder = match (uses_tls, &*profile.ca_file) {
        (false, _) => return Ok(builder.with_root_certificates(roots).with_no_client_auth()),
        (true, "") => builder.with_platform_verifier().map_err(|error| error.to_string())?,
        (true, file) => {
            roots.add_parsable_certificates(read_all(file, "certificate")?);
            builder.with_root_certificates(roots)
        }
    };
    if profile.cert_file.is_empty() {
        return Ok(builder.with_no_client_auth());
    }
    let key_file = if profile.key_file.is_empty() { &profile.cert_file } else { &profile.key_file };
    let (chain, mut keys) = (
        read_all::<CertificateDer<'_>>(&profile.cert_file, "certificate")?,
        read_all::<PrivateKeyDer<'_>>(key_file, "unencrypted private key")?,
    );
    builder
        .with_client_auth_cert(chain, keys.remove(0))
        .map_err(|error| format!("the key in {key_file} doesn't fit the certificate ({error})"))
}

/// At least one.
fn read_all<T: PemObject>(file: &str, what: &str) -> Result<Vec<T>, String> {
    let bytes = std::fs::read(file).map_err(|error| format!("{file}: {error}"))?;
    let found: Result<Vec<_>, _> =
        T::pem_slice_iter(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).collect();
    found
        .ok()
        .filter(|found| !found.is_empty())
        .ok_or_else(|| format!("{file} has no {what} in PEM form"))
}

/// What to put right, if TLS is what failed.
pub fn explain(error: &(dyn Error + 'static)) -> Option<String> {
    use {AlertDescription as Alert, CertificateError as Certificate};
    let Some(cause) = error.downcast_ref::<rustls::Error>() else {
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        return explain(wrapped.map(|inner| inner as &(dyn Error + 'static)).or(error.source())?);
    };
    let day = |time: &rustls::pki_types::UnixTime| {
        jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or_default().strftime("%F")
    };
    Some(match cause {
        rustls::Error::InvalidCertificate(fault) => match fault {
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => format!("the name is wrong: {fault}"),
            Certificate::ExpiredContext { not_after, .. } => format!("the date is wrong: its certificate expired on {}", day(not_after)),
            Certificate::NotValidYetContext { not_before, .. } => format!("the date is wrong: its certificate is not valid before {}", day(not_before)),
            Certificate::UnknownIssuer | Certificate::BadSignature => "the issuer is wrong: no trusted CA signed its certificate; name the CA with --ca-file".into(),
            _ => cause.to_string(),
        },
        rustls::Error::AlertReceived(Alert::CertificateRequired) => "it wants a client certificate; name one with --cert-file".into(),
        rustls::Error::AlertReceived(Alert::UnknownCA | Alert::BadCertificate | Alert::CertificateExpired | Alert::HandshakeFailure) => format!("it did not accept the client certificate, or got none ({cause})"),
        rustls::Error::InvalidMessage(_) => "that port does not speak TLS".into(),
        _ => cause.to_string(),
    })
}
