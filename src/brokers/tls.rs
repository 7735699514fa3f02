//! Sets up TLS and explains its errors. A server is trusted only if a public root, RDS or the entry's `ca` vouches for it.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::der::Decode;

use super::reader::with_causes;
use crate::failure::{Answer, Failure};

/// RDS signs with roots of its own, which are not among the public ones.
const RDS_ROOTS: &[u8] = include_bytes!("rds-roots.pem");
const RDS_ROOTS_CAVEAT: &str = "headroom has RDS's roots as the npm package aws-ssl-profiles 1.1.2 had them, which lacks \
    il-central-1, ca-west-1, mx-central-1, ap-east-2, ap-southeast-5 to -7, any newer region, GovCloud and China";

/// The authorities that are trusted where the entry has no `ca`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Roots {
    Public,
    PublicAndRds,
}

/// Returns TLS settings that trust the certificates in `ca`, or `default_roots` if there is no `ca`.
pub fn config(ca: Option<&str>, default_roots: Roots) -> Answer<ClientConfig> {
    let ca_certificates = certificates_in(ca.unwrap_or_default().as_bytes());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(ca_certificates.iter().cloned());
    if ca.is_none() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
        if default_roots == Roots::PublicAndRds {
            roots.add_parsable_certificates(certificates_in(RDS_ROOTS));
        }
    }
    let provider = Arc::new(aws_lc_rs::default_provider());
    let chain_verifier =
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone())
            .build()
            .map_err(|_| {
                Failure::other(
                    "ca holds no PEM certificate; store one, with its BEGIN and END lines",
                )
            })?;
    let verifier = Verifier {
        chain_verifier,
        ca_certificates,
        default_roots,
    };
    Ok(ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| with_causes(&error))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth())
}

/// Returns the readable certificates in a PEM file.
fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// Makes the usual checks, unless the server shows the very certificate that the user gave as `ca`. OpenSSL's
/// self-signed certificates call themselves an authority and name no host, so no chain would accept them.
#[derive(Debug)]
struct Verifier {
    chain_verifier: Arc<WebPkiServerVerifier>,
    ca_certificates: Vec<CertificateDer<'static>>,
    default_roots: Roots,
}

impl Verifier {
    /// Says why a certificate was rejected, and what the user can do about it.
    fn remedy(&self, error: &Error) -> String {
        use CertificateError::{
            Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet,
            NotValidYetContext,
        };
        const GIVE_CA: &str = "store its authority's PEM certificate, or its own, in a parameter, and name that with ca";
        match error {
            Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
                "its certificate is for another host; write a name from its subjectAltName in url, or give the certificate itself as ca".into()
            }
            Error::InvalidCertificate(Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. }) => {
                "its certificate has expired, or is not valid yet; renew it".into()
            }
            _ if !self.ca_certificates.is_empty() => {
                "ca does not vouch for its certificate; store the root and any intermediate there, or the server's own certificate".into()
            }
            _ if self.default_roots == Roots::PublicAndRds => {
                format!("no known authority signed its certificate; {GIVE_CA}. For RDS, use your region's bundle, since {RDS_ROOTS_CAVEAT}")
            }
            _ => format!("no public authority signed its certificate; {GIVE_CA}"),
        }
    }
}

/// Accepts a certificate if `now` is within its period of validity.
fn check_dates(certificate: &CertificateDer, now: UnixTime) -> Result<ServerCertVerified, Error> {
    let certificate =
        x509_cert::Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    let validity = certificate.tbs_certificate.validity;
    let first = validity.not_before.to_unix_duration().as_secs();
    let last = validity.not_after.to_unix_duration().as_secs();
    if (first..=last).contains(&now.as_secs()) {
        Ok(ServerCertVerified::assertion())
    } else {
        Err(CertificateError::Expired.into())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_pinned = self
            .ca_certificates
            .iter()
            .any(|pinned| pinned == certificate);
        let result = if is_pinned {
            check_dates(certificate, now)
        } else {
            self.chain_verifier
                .verify_server_cert(certificate, intermediates, name, ocsp, now)
        };
        let is_version_1 = x509_cert::Certificate::from_der(certificate)
            .is_ok_and(|parsed| parsed.tbs_certificate.version == x509_cert::Version::V1);
        if is_version_1 {
            return Err(Error::General(
                "its certificate is of X.509 version 1; issue it again with a subjectAltName"
                    .into(),
            ));
        }
        result.map_err(|error| Error::General(self.remedy(&error)))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain_verifier
            .verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chain_verifier
            .verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chain_verifier.supported_verify_schemes()
    }
}

/// Returns a failure with a remedy if `error` or one of its causes is a TLS error.
pub fn explain(error: &(dyn std::error::Error + 'static)) -> Option<Failure> {
    // An I/O error leaves the error that it wraps out of its causes.
    let mut causes = std::iter::successors(Some(error), |error| {
        match error.downcast_ref::<std::io::Error>() {
            Some(wrapper) => wrapper
                .get_ref()
                .map(|inner| inner as &dyn std::error::Error),
            None => error.source(),
        }
    });
    let message = match causes.find_map(|cause| cause.downcast_ref::<Error>())? {
        Error::General(remedy) => remedy.clone(),
        Error::InvalidMessage(_) => {
            "it does not speak TLS on this port; correct the port or the scheme of url".into()
        }
        Error::AlertReceived(alert) => {
            format!(
                "it ends TLS with {alert:?}; headroom has no client certificate, so the server must not ask for one"
            )
        }
        other => format!("TLS fails: {other}"),
    };
    Some(Failure::other(message))
}

#[test]
fn the_roots_of_rds_are_readable_and_none_is_of_its_trial_environments() {
    let subject = |der: CertificateDer| {
        x509_cert::Certificate::from_der(&der)
            .unwrap()
            .tbs_certificate
            .subject
            .to_string()
    };
    let subjects: Vec<String> = certificates_in(RDS_ROOTS)
        .into_iter()
        .map(subject)
        .collect();
    assert!(
        subjects.len() == 81
            && subjects
                .iter()
                .all(|name| !name.contains("Beta") && !name.contains("Preview"))
    );
    assert!(config(Some("no PEM"), Roots::Public).is_err());
}
