//! The TLS settings for one endpoint.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use rustls_native_certs::{CertificateResult, ErrorKind};

use super::{Endpoint, Fault};

/// Helm and containerd read these even where `SSL_CERT_FILE` names a bundle.
const SYSTEM_FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

pub fn config(Endpoint { access, trusts_system, .. }: &Endpoint) -> Result<Arc<ClientConfig>, Fault> {
    let refused = |cause: &str| Fault::Refused(cause.into());
    let mut trusted: Vec<_> = CertificateDer::pem_slice_iter(access.ca.as_bytes()).flatten().collect();
    if trusted.is_empty() && !access.ca.is_empty() {
        return Err(refused("its CA holds no PEM certificate; correct spec.repoCA or ca_file"));
    }
    if *trusts_system && !access.insecure {
        trusted.extend(system_authorities()?);
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let provider = crate::cluster::crypto_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| refused(&error.to_string()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier {
            roots,
            trusted,
            algorithms,
            accepts_any: access.insecure,
        }));
    if access.client_key.is_empty() && access.client_certificate.is_empty() {
        return Ok(Arc::new(builder.with_no_client_auth()));
    }
    let chain: Vec<_> =
        CertificateDer::pem_slice_iter(access.client_certificate.as_bytes()).flatten().collect();
    let key = PrivateKeyDer::from_pem_slice(access.client_key.as_bytes()).ok().filter(|_| !chain.is_empty());
    let key = key.ok_or_else(|| refused("a client certificate and its key must both be given, as PEM"))?;
    let config = builder.with_client_auth_cert(chain, key);
    config.map(Arc::new).map_err(|error| refused(&format!("the client key cannot be used: {error}")))
}

fn system_authorities() -> Result<Vec<CertificateDer<'static>>, Fault> {
    let CertificateResult { certs: mut all, errors, .. } = rustls_native_certs::load_native_certs();
    let is_absence = |error: &&rustls_native_certs::Error| matches!(&error.kind, ErrorKind::Io { inner, .. } if inner.kind() == std::io::ErrorKind::NotFound);
    if let Some(error) = errors.iter().find(|error| !is_absence(error))
        && all.is_empty()
    {
        return Err(Fault::Refused(format!("cannot read the system's certificates: {error}")));
    }
    if std::env::var_os("SSL_CERT_FILE").is_some() && std::env::var_os("SSL_CERT_DIR").is_none() {
        for folder in SYSTEM_FOLDERS {
            all.extend(rustls_native_certs::load_certs_from_paths(None, Some(Path::new(folder))).certs);
        }
    }
    Ok(all)
}

/// Like rustls's own, but it also takes a server's certificate that is itself among the trusted ones, as Go does.
/// `openssl req -x509` marks such a one as an authority, which rustls would refuse for a server.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
    accepts_any: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.accepts_any {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let is_trusted_itself = self.trusted.iter().any(|trusted| trusted.as_ref() == end_entity.as_ref());
        let all = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, all) {
            // Its dates are checked before either of these.
            Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                if is_trusted_itself => {}
            checked => checked?,
        }
        verify_server_name(&parsed, server_name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.accepts_any {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.accepts_any {
            return Ok(HandshakeSignatureValid::assertion());
        }
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
