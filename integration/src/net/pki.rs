//! A throw-away certificate authority. Its elliptic keys cost nothing to make, unlike RSA ones.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub struct Pki {
    /// The authority's certificate, as PEM.
    pub ca: String,
    issuer: Issuer<'static, KeyPair>,
}

/// Where pods reach the API server.
const KUBERNETES_SERVICE: &str = "10.43.0.1";

/// A certificate and its key, as PEM.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Pki {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        params.distinguished_name.push(DnType::CommonName, "manifestd test authority");
        let key = KeyPair::generate().expect("a key");
        let ca = params.self_signed(&key).expect("a certificate").pem();
        Self { ca, issuer: Issuer::new(params, key) }
    }

    pub fn ca_base64(&self) -> String {
        BASE64_STANDARD.encode(&self.ca)
    }

    /// An identity for a server on loopback, or for the Kubernetes user `name` in `group`.
    pub fn issue(&self, name: &str, group: &str) -> Identity {
        let mut params =
            CertificateParams::new(["127.0.0.1".into(), "localhost".into(), KUBERNETES_SERVICE.into()])
                .expect("valid names");
        params.distinguished_name.push(DnType::CommonName, name);
        params.distinguished_name.push(DnType::OrganizationName, group);
        let key = KeyPair::generate().expect("a key");
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate").pem();
        Identity { certificate, key: key.serialize_pem() }
    }

    /// TLS for a [`Server`](crate::Server). With `mutual`, clients need a certificate from this authority.
    pub fn server_tls(&self, mutual: bool) -> Arc<ServerConfig> {
        let der = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).expect("PEM");
        let provider = provider();
        let clients = if mutual {
            let mut roots = RootCertStore::empty();
            roots.add(der(&self.ca)).expect("an authority");
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .expect("a verifier")
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let identity = self.issue("server", "servers");
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).expect("PEM");
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("TLS versions").with_client_cert_verifier(clients);
        Arc::new(builder.with_single_cert(vec![der(&identity.certificate)], key).expect("a matching key"))
    }
}

/// A client that trusts only `ca`, uses no proxy, and returns error statuses as responses.
pub(crate) fn client(ca: &str) -> ureq::Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&[Certificate::from_pem(ca.as_bytes()).expect("PEM")]))
        .unversioned_rustls_crypto_provider(provider());
    let config =
        ureq::Agent::config_builder().tls_config(tls.build()).proxy(None).http_status_as_error(false);
    let config = config.max_redirects(0).max_idle_connections(64).max_idle_connections_per_host(64);
    config.timeout_recv_response(Some(crate::PATIENCE)).build().into()
}

pub(crate) fn random_secret() -> String {
    let mut bytes = [0; 16];
    provider().secure_random.fill(&mut bytes).expect("the kernel has randomness");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, which loopback can do without")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
