//! Where rustls takes less than kubectl: makes X.509 v1 client certificates work, and explains P-521 keys.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

/// The identifier of the curve secp521r1, in DER.
const P521: [u8; 7] = [0x06, 0x05, 0x2b, 0x81, 0x04, 0x00, 0x23];
const USABLE_KEYS: &str = "a P-256, P-384 or Ed25519 key, or an RSA key of 2048 to 4096 bits";

/// Does nothing if the embedding program has chosen a provider, which then serves.
pub(super) fn install_provider() {
    CryptoProvider { key_provider: &UncomparedKeys, ..provider() }.install_default().ok();
}

/// The provider in force, for connections to others than the API server.
pub fn crypto_provider() -> Arc<CryptoProvider> {
    install_provider();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| provider().into())
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake and is small")]
fn provider() -> CryptoProvider {
    ring::default_provider()
}

/// Whether a client certificate and its key, both PEM, can be used.
pub(super) fn check_identity(certificate: &[u8], key: &[u8]) -> Result<(), String> {
    let certificate = CertificateDer::from_pem_slice(certificate)
        .map_err(|_| "the kubeconfig's client-certificate holds no PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key)
        .map_err(|_| "the kubeconfig's client-key holds no PEM key, or one that needs a passphrase")?;
    let key = provider().key_provider.load_private_key(key).map_err(|_| {
        let kind = if holds(&certificate, &P521) { "a P-521 key, which is" } else { "of a kind or size that is" };
        format!(
            "the kubeconfig's client-key is {kind} not supported; give the agent a token, or a certificate with {USABLE_KEYS}"
        )
    })?;
    match key.public_key() {
        Some(public) if !holds(&certificate, &public) => {
            Err("the kubeconfig's client-key does not belong to its client-certificate; replace both".into())
        }
        _ => Ok(()),
    }
}

/// What may be behind a failed handshake with a server of these `authorities`, which are PEM.
pub(super) fn explain(error: &str, authorities: &[u8]) -> Option<String> {
    let has_p521 = || CertificateDer::pem_slice_iter(authorities).flatten().any(|der| holds(&der, &P521));
    if error.contains("invalid peer certificate") && error.contains("Signature") && has_p521() {
        Some(format!(
            "the kubeconfig's certificate-authority has a P-521 key, which is not supported; serve the API with a certificate from an authority with {USABLE_KEYS}"
        ))
    } else if error.contains("HandshakeFailure") {
        Some(format!(
            "if the server's certificate has a P-521 key, which is not supported, give it {USABLE_KEYS}"
        ))
    } else {
        None
    }
}

fn holds(der: &[u8], part: &[u8]) -> bool {
    der.windows(part.len()).any(|window| window == part)
}

/// rustls parses a client certificate only to compare it with the key, and its parser refuses X.509 v1, which
/// `openssl x509 -req` makes. These keys do not show their public half, so `check_identity` compares instead.
#[derive(Debug)]
struct UncomparedKeys;

#[derive(Debug)]
struct Uncompared(Arc<dyn SigningKey>);

impl KeyProvider for UncomparedKeys {
    fn load_private_key(&self, key: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(Uncompared(provider().key_provider.load_private_key(key)?)))
    }
}

impl SigningKey for Uncompared {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
