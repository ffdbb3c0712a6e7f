//! Keys and certificates, from PEM.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{InconsistentKeys, RootCertStore};

use crate::config::{Supplied, text_file};

const DASHES: &str = "-----";

/// What some sources held when they were read.
#[derive(PartialEq, Eq)]
pub struct Store {
    /// For errors.
    name: String,
    text: String,
}

impl Store {
    pub fn read(sources: &[Supplied]) -> Result<Self> {
        let (mut names, mut text) = (Vec::new(), String::new());
        for source in sources {
            text += &match source {
                Supplied::File(path) => {
                    names.push(path.display().to_string());
                    in_lines(&read_file(path)?)
                }
                Supplied::Text(inline) => {
                    names.push("the PEM in the settings".into());
                    in_lines(inline.reveal())
                }
            };
        }
        names.dedup();
        let name = names.join(" and ");
        Ok(Self { name, text })
    }

    /// The private key, with the chain that vouches for it.
    pub fn identity(&self) -> Result<Arc<SingleCertAndKey>> {
        let name = &self.name;
        ensure!(
            !self.text.contains("ENCRYPTED"),
            "the private key in {name} is encrypted: `openssl pkey -in FILE -out key.pem` writes \
             one that is not"
        );
        let key = PrivateKeyDer::from_pem_slice(self.text.as_bytes()).ok();
        let key = key.with_context(|| format!("there is no private key in {name}"))?;
        let key = super::provider().key_provider.load_private_key(key);
        let key = key.with_context(|| format!("cannot use the private key in {name}"))?;
        let certified = CertifiedKey::new(self.certificates()?, key);
        // Any other complaint is of a certificate that rustls cannot read, though clients may.
        ensure!(
            certified.keys_match() != Err(InconsistentKeys::KeyMismatch.into()),
            "the first certificate in {name} does not belong to the private key"
        );
        Ok(Arc::new(certified.into()))
    }

    pub fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        for certificate in self.certificates()? {
            (roots.add(certificate))
                .with_context(|| format!("cannot trust a certificate in {}", self.name))?;
        }
        Ok(roots)
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let name = &self.name;
        let found: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(self.text.as_bytes()).collect();
        // The parser's error can quote a line, and so part of a key.
        let found = (found.ok()).with_context(|| format!("{name} is not well-formed PEM"))?;
        ensure!(!found.is_empty(), "there is no certificate in {name}");
        Ok(found)
    }
}

fn read_file(path: &Path) -> Result<String> {
    let name = path.display();
    ensure!(
        !path.to_string_lossy().contains("-----BEGIN "),
        "PEM text was given as a file's name: expected a path, or the text in ssl.keystore.key, \
         ssl.keystore.certificate.chain or ssl.truststore.certificates"
    );
    let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
    match bytes[..] {
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => bail!(
            "{name} is a Java key store, and only PEM is read. Convert it with `keytool \
             -importkeystore -srckeystore {name} -destkeystore store.p12 -deststoretype PKCS12 && \
             openssl pkcs12 -in store.p12 -nodes -out store.pem`"
        ),
        // A certificate's first field is a sequence; that of a PKCS#12 store is a number.
        [0x30, 0x82, _, _, 0x30, ..] => bail!(
            "{name} looks like a certificate in DER, and only PEM is read. Convert it with \
             `openssl x509 -inform der -in {name} -out certificate.pem`"
        ),
        [0x30, 0x80..=0x84, ..] => bail!(
            "{name} looks like a PKCS#12 store, and only PEM is read. Convert it with `openssl \
             pkcs12 -in {name} -nodes -out store.pem`"
        ),
        _ => Ok(text_file::decode(&bytes)),
    }
}

/// A properties file joins the lines of a value, and a variable may spell their ends as `\n`.
fn in_lines(pem: &str) -> String {
    let pem = pem.replace("\\n", "\n");
    let lines = pem.split(DASHES).map(|piece| {
        match piece.starts_with("BEGIN ") || piece.starts_with("END ") {
            true => format!("{DASHES}{piece}{DASHES}\n"),
            false => piece.split_whitespace().flat_map(|it| [it, "\n"]).collect(),
        }
    });
    lines.collect()
}
