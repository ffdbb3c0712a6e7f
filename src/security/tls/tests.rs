use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

use super::*;
use crate::config::{ClientTls, Settings, Supplied};

/// Self-signed certificates for `localhost`, each as NAME.crt and NAME.key.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new(names: &[&str]) -> Self {
        let made = Self(TempDir::new().unwrap());
        (names.iter()).for_each(|name| made.add(name, &format!("/CN={name}")));
        made
    }

    fn add(&self, name: &str, subject: &str) {
        self.openssl(&format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -utf8 -subj {subject} \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE \
             -keyout {name}.key -out {name}.crt"
        ));
    }

    fn openssl(&self, args: &str) {
        let mut command = Command::new("openssl");
        let done = command.args(args.split(' ')).current_dir(&self.0).output();
        assert!(done.as_ref().unwrap().status.success(), "{done:?}");
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// In `pairs`, `@` stands for the folder.
    pub fn acceptor(&self, pairs: &[(&str, &str)]) -> anyhow::Result<Arc<Acceptor>> {
        let folder = format!("{}/", self.0.path().display());
        let pairs = [&[("listeners", "SSL://:0")], pairs].concat();
        let pairs = pairs
            .iter()
            .map(|(key, it)| (key, it.replace('@', &folder)));
        let settings = Settings::from_pairs(pairs)?;
        Acceptor::new("SSL", settings.listeners[0].tls.as_ref().unwrap())
    }

    pub fn trusting(&self, name: &str) -> ClientTls {
        ClientTls {
            truststore: vec![Supplied::File(self.path(&format!("{name}.crt")))],
            keystore: Vec::new(),
            checks_host: true,
        }
    }
}

type End = Stream<DuplexStream>;

async fn shake(
    acceptor: &Acceptor,
    client: &ClientTls,
    host: &str,
) -> Option<(End, (End, Option<String>))> {
    let (near, far) = tokio::io::duplex(50_000);
    let connector = Connector::new(client).unwrap();
    let (client, server) = tokio::join!(connector.connect(host, near), acceptor.accept(far));
    client.ok().zip(server.ok())
}

const KEYSTORE: &str = "ssl.keystore.location";

#[tokio::test]
async fn bytes_pass_in_any_pieces_with_no_flush_in_each_version() {
    let made = Certificates::new(&["a"]);
    for version in ["TLSv1.2", "TLSv1.3"] {
        let pairs = [
            (KEYSTORE, "@a.key,@a.crt"),
            ("ssl.enabled.protocols", version),
        ];
        let acceptor = made.acceptor(&pairs).unwrap();
        let (mut client, (mut server, _)) =
            (shake(&acceptor, &made.trusting("a"), "localhost").await).unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut sent = vec![0; 2 << 20];
        random.fill(&mut sent);
        let (mut rest, mut sizes) = (&sent[..], random.fork());
        let write = async move {
            while !rest.is_empty() {
                let length = 1 + (sizes.usize(..600_000) >> sizes.u32(..16));
                let piece = rest.split_off(..length.min(rest.len())).unwrap();
                server.write_all(piece).await.unwrap();
            }
        };
        let read = async {
            let mut received = Vec::new();
            loop {
                let mut piece = vec![0; 1 + (random.usize(..200_000) >> random.u32(..12))];
                match client.read(&mut piece).await.unwrap() {
                    0 => break received,
                    length => received.extend_from_slice(&piece[..length]),
                }
            }
        };
        assert!(tokio::join!(write, read).1 == sent, "{version}");
    }
}

#[tokio::test]
async fn a_client_checks_the_signer_and_unless_told_otherwise_the_name() {
    let made = Certificates::new(&["a", "b"]);
    let acceptor = made.acceptor(&[(KEYSTORE, "@a.crt,@a.key")]).unwrap();
    for (trusted, host, checks_host, want) in [
        ("a", "localhost", true, true),
        ("a", "other", true, false),
        ("a", "other", false, true),
        ("b", "localhost", true, false),
        ("b", "other", false, false),
    ] {
        let client = ClientTls {
            checks_host,
            ..made.trusting(trusted)
        };
        let ends = shake(&acceptor, &client, host).await;
        assert_eq!(ends.is_some(), want, "{trusted} {host} {checks_host}");
    }
}

#[test]
fn what_openssl_makes_by_default_is_believed_if_trusted_itself_in_date_and_for_the_host() {
    let made = Certificates::new(&[]);
    for (name, options) in [
        ("named", "/CN=common -addext subjectAltName=DNS:localhost"),
        ("bare", "/O=x/CN=localhost"),
        ("twin", "/O=x/CN=localhost"),
        ("address", "/CN=127.0.0.1"),
        ("odd", "/O=x,CN=localhost"),
        ("signed", "/CN=localhost -CA bare.crt -CAkey bare.key"),
    ] {
        made.openssl(&format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj {options} \
             -addext basicConstraints=CA:TRUE -keyout {name}.key -out {name}.crt"
        ));
    }
    for (shown, trusted, host, checks_host, days_on, want) in [
        ("named", "named", "localhost", true, 0, true),
        ("named", "named", "other", true, 0, false),
        ("named", "named", "common", true, 0, false),
        ("named", "named", "other", false, 0, true),
        ("named", "named", "localhost", true, 3, false),
        ("named", "named", "localhost", false, 3, false),
        ("named", "named", "localhost", true, -1, false),
        ("bare", "bare", "LocalHost", true, 0, true),
        ("bare", "bare", "other", true, 0, false),
        ("bare", "bare", "localhost", true, 3, false),
        ("twin", "bare", "localhost", true, 0, false),
        ("twin", "bare", "localhost", false, 0, false),
        ("signed", "bare", "localhost", true, 0, false),
        ("address", "address", "127.0.0.1", true, 0, false),
        ("odd", "odd", "localhost", true, 0, false),
    ] {
        let client = ClientTls {
            checks_host,
            ..made.trusting(trusted)
        };
        let verifier = verifier::Verifier::new(&client, provider().into()).unwrap();
        let certificate = CertificateDer::from_pem_file(made.path(&format!("{shown}.crt")));
        let now = crate::env::wall_clock().0 + days_on * 86_400_000;
        let now = UnixTime::since_unix_epoch(Duration::from_millis(now as u64));
        let name = host.try_into().unwrap();
        let verdict = verifier.verify_server_cert(&certificate.unwrap(), &[], &name, &[], now);
        let case = format!("{shown} {trusted} {host} {checks_host} {days_on}");
        assert_eq!(verdict.is_ok(), want, "{case}: {verdict:?}");
    }
}

#[tokio::test]
async fn new_files_take_effect_once_they_fit_together() {
    let made = Certificates::new(&["a", "b"]);
    let acceptor = made.acceptor(&[(KEYSTORE, "@a.crt,@a.key")]).unwrap();
    fs::copy(made.path("a.crt"), made.path("old.crt")).unwrap();
    let serves = async |name| (shake(&acceptor, &made.trusting(name), "localhost").await).is_some();
    assert!(!acceptor.reload().unwrap());

    fs::copy(made.path("b.key"), made.path("a.key")).unwrap();
    assert!(acceptor.reload().is_err());
    assert!(serves("old").await);

    fs::copy(made.path("b.crt"), made.path("a.crt")).unwrap();
    assert!(acceptor.reload().unwrap());
    assert_eq!([serves("old").await, serves("b").await], [false, true]);
}

#[test]
fn pem_is_read_from_one_file_or_from_settings_however_its_lines_end() {
    let made = Certificates::new(&["a"]);
    let [key, chain] = ["a.key", "a.crt"].map(|it| fs::read_to_string(made.path(it)).unwrap());
    for line_end in ["\n", "\r\n", " ", "", "\\n"] {
        let [key, chain] = [&key, &chain].map(|pem| pem.replace('\n', line_end));
        fs::write(made.path("both.pem"), format!("{key}{chain}")).unwrap();
        made.acceptor(&[(KEYSTORE, "@both.pem")]).unwrap();
        let inline = [
            ("listener.name.ssl.ssl.keystore.key", &*key),
            ("ssl.keystore.certificate.chain", &chain),
        ];
        made.acceptor(&inline).unwrap();
    }
    let marked = format!("\u{feff}{key}{chain}");
    let utf16 = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(made.path("both.pem"), utf16).unwrap();
    made.acceptor(&[(KEYSTORE, "@both.pem")]).unwrap();
}

#[test]
fn a_store_that_cannot_be_used_is_refused_with_what_to_do() {
    let made = Certificates::new(&["a", "b"]);
    made.openssl("pkcs12 -export -in a.crt -inkey a.key -passout pass:secret -out a.p12");
    made.openssl("pkey -in a.key -aes256 -passout pass:secret -out locked.key");
    made.openssl("x509 -in a.crt -outform der -out a.cer");
    fs::write(made.path("a.jks"), [0xfe, 0xed, 0xfe, 0xed, 0, 0]).unwrap();
    for (files, want) in [
        ("@a.p12", "`openssl pkcs12 -in "),
        ("@a.key,@a.cer", "`openssl x509 -inform der "),
        ("@a.jks", "`keytool -importkeystore "),
        ("@locked.key,@a.crt", "`openssl pkey "),
        ("@a.key,@b.crt", "does not belong"),
        ("@a.key", "no certificate"),
        ("@a.crt", "no private key"),
        ("@absent", "cannot read"),
        ("-----BEGIN PRIVATE KEY-----\nhunter2", "expected a path"),
    ] {
        let error = made.acceptor(&[(KEYSTORE, files)]).err().unwrap();
        assert!(!format!("{error:#}").contains("hunter2"));
        assert!(format!("{error:#}").contains(want), "{files}: {error:#}");
    }
    made.openssl("pkcs12 -in a.p12 -passin pass:secret -nodes -out store.pem");
    let suite = |name| [(KEYSTORE, "@store.pem"), ("ssl.cipher.suites", name)];
    assert!(made.acceptor(&suite("TLS_AES_256_GCM_SHA384")).is_ok());
    assert!(made.acceptor(&suite("TLS_RSA_WITH_RC4_128_MD5")).is_err());
}

#[tokio::test]
async fn a_trusted_certificate_names_its_user_as_java_would() {
    let made = Certificates::new(&["a", "eve"]);
    made.add("bob", r"/C=DE/O=Müller,Söhne/CN=bob+UID=7/emailAddress=b@c");
    let bob = r"1.2.840.113549.1.9.1=#1603624063,CN=bob+UID=7,O=Müller\,Söhne,C=DE";
    for (client_auth, rules, shown, want) in [
        ("required", "DEFAULT", "bob", Some(Some(bob))),
        (
            "required",
            r"RULE:.*CN=(\w+).*/$1/U",
            "bob",
            Some(Some("BOB")),
        ),
        ("required", "RULE:CN=x/y/", "bob", None),
        ("required", "DEFAULT", "eve", None),
        ("required", "DEFAULT", "", None),
        ("requested", "DEFAULT", "eve", None),
        ("requested", "DEFAULT", "", Some(None)),
        ("none", "DEFAULT", "bob", Some(None)),
    ] {
        let acceptor = made.acceptor(&[
            (KEYSTORE, "@a.crt,@a.key"),
            ("ssl.truststore.location", "@bob.crt"),
            ("ssl.client.auth", client_auth),
            ("ssl.principal.mapping.rules", rules),
        ]);
        let files = ["key", "crt"].map(|end| Supplied::File(made.path(&format!("{shown}.{end}"))));
        let client = ClientTls {
            keystore: files.into_iter().filter(|_| !shown.is_empty()).collect(),
            ..made.trusting("a")
        };
        let ends = shake(&acceptor.unwrap(), &client, "localhost").await;
        let user = ends.as_ref().map(|(_, (_, user))| user.as_deref());
        assert_eq!(user, want, "{client_auth} {rules} {shown}");
    }
}
