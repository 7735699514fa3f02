//! Which servers are trusted.

use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::with_causes;
use crate::failure::{Answer, Failure};

/// RDS signs with roots of its own, which are not among the public ones.
const RDS_ROOTS: &[u8] = include_bytes!("rds-roots.pem");

/// It trusts the private authority if one is given, and otherwise the public roots and those of RDS.
pub fn config(ca: Option<&[u8]>) -> Answer<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.unwrap_or(RDS_ROOTS)).flatten());
    if roots.is_empty() {
        return Err(Failure::other("ca holds no PEM certificate"));
    }
    roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().filter(|_| ca.is_none()).cloned());
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(|error| with_causes(&error))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

#[test]
fn without_a_private_authority_the_roots_of_rds_are_readable() {
    let mut roots = RootCertStore::empty();
    let (added, ignored) = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(RDS_ROOTS).flatten());
    assert!(added > 80 && ignored == 0 && config(None).is_ok() && config(Some(b"no PEM")).is_err());
}
