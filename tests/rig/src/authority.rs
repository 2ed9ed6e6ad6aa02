//! Certificates and OAuth 2 tokens, made afresh for a test.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::json;

/// Its folder has `ca.pem`, and `signer.pem` for its tokens.
pub struct Authority {
    folder: tempfile::TempDir,
    issuer: Issuer<'static, KeyPair>,
    signer: KeyPair,
}

fn named(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new([name.into()]).unwrap();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

impl Authority {
    pub fn create(name: &str) -> Self {
        let (mut parameters, [key, signer]) = (
            named(name),
            [(); 2].map(|()| KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()),
        );
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ca.pem"), parameters.self_signed(&key).unwrap().pem())
            .unwrap();
        std::fs::write(folder.path().join("signer.pem"), signer.public_key_pem()).unwrap();
        Self { folder, issuer: Issuer::new(parameters, key), signer }
    }

    pub fn file(&self, name: &str) -> String {
        PathBuf::from(self.folder.path()).join(name).display().to_string()
    }

    /// Writes a certificate and its key to one file, and gives its path.
    pub fn issue(&self, name: &str, last_year: i32) -> String {
        let (mut parameters, key) = (named(name), KeyPair::generate().unwrap());
        parameters.not_after = date_time_ymd(last_year, 1, 1);
        let file = self.file(&format!("{name}.pem"));
        std::fs::write(
            &file,
            parameters.signed_by(&key, &self.issuer).unwrap().pem() + &key.serialize_pem(),
        )
        .unwrap();
        file
    }

    /// One that may do anything, for the resource server `rabbitmq`.
    pub fn token(&self, seconds: u64) -> String {
        let expiry = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + seconds;
        let scope = "rabbitmq.tag:administrator rabbitmq.read:*/* rabbitmq.write:*/* rabbitmq.configure:*/*";
        let parts = [
            json!({"alg": "ES256", "typ": "JWT", "kid": "own"}),
            json!({"sub": "bearer", "aud": "rabbitmq", "exp": expiry, "scope": scope}),
        ];
        let (signed, random) = (
            parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join("."),
            ring::rand::SystemRandom::new(),
        );
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P256_SHA256_FIXED_SIGNING,
            &self.signer.serialize_der(),
            &random,
        )
        .unwrap();
        format!(
            "{signed}.{}",
            URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap())
        )
    }
}
