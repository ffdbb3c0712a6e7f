use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::watch;

use super::keys::{Salted, sign};
use super::scram::{Attempt, Challenge, Greeting};
use super::*;
use crate::config::Settings;
use crate::metadata::{Image, Record, UserChange};
use crate::types::ScramHash::{Sha256, Sha512};
use crate::types::{Mechanism, ScramHash};

// The example in RFC 7677.
const CLIENT_NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const SERVER_NONCE: &str = "%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

fn pencil() -> Salted {
    let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
    Salted::with(Sha256, "pencil", &salt, 4096)
}

fn challenged(first: &[u8]) -> (Challenge, Vec<u8>) {
    (Greeting::parse(first).unwrap()).challenge(Sha256, pencil().credential(), SERVER_NONCE)
}

#[test]
fn both_ends_compute_the_proofs_of_the_rfc() {
    let (attempt, first) = Attempt::new(Sha256, "user", CLIENT_NONCE.into());
    let (challenge, token) = challenged(&first);
    let (expected, proof) = attempt.prove("pencil", &token).unwrap();
    assert!(proof.ends_with(b",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
    let last = challenge.verify(&proof).unwrap();
    assert_eq!(last, b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
    assert!(expected.check(&last).is_ok() && expected.check(b"v=").is_err());
}

#[test]
fn a_right_signature_counts_only_over_this_exchange() {
    let (salted, bare) = (pencil(), format!("n=user,r={CLIENT_NONCE}"));
    let (challenge, token) = challenged(format!("n,,{bare}").as_bytes());
    let token = String::from_utf8(token).unwrap();
    let nonce = [CLIENT_NONCE, SERVER_NONCE].concat();
    for (signed, surplus, want) in [
        (format!("c=biws,r={nonce}"), &[][..], true),
        (format!("c=biws,r={nonce},x=extension"), &[], true),
        (format!("c=biws,r={CLIENT_NONCE}{nonce}"), &[], true),
        (format!("c=biws,r=x{nonce}"), &[], false),
        (format!("c=biws,r={CLIENT_NONCE}"), &[], false),
        (format!("c=eSws,r={nonce}"), &[], false),
        (format!("c=biws,r={nonce}"), &[0], false),
    ] {
        let transcript = format!("{bare},{token},{signed}");
        let signature = sign(
            Sha256,
            &salted.credential().stored_key,
            transcript.as_bytes(),
        );
        let proof = (salted.client_key().into_iter().zip(signature)).map(|(a, b)| a ^ b);
        let proof = BASE64_STANDARD.encode(Vec::from_iter(proof.chain(surplus.iter().copied())));
        let verified = challenge.verify(format!("{signed},p={proof}").as_bytes());
        assert_eq!(verified.is_ok(), want, "{signed} {surplus:?}");
    }
}

#[test]
fn first_tokens_name_one_user_or_are_refused() {
    for (token, want) in [
        ("n,,n=a=2Cb=3D2C,r=x", Some("a,b=2C")),
        ("y,a=bob,n=bob,r=x,tag=1", Some("bob")),
        ("n,a=admin,n=bob,r=x", None),
        ("p=tls-unique,,n=bob,r=x", None),
        ("n,,m=must,n=bob,r=x", None),
        ("n,,n=a=é,r=x", None),
        ("n,,n=,r=x", None),
        ("n,,n=bob,r=", None),
        ("", None),
    ] {
        let user = Greeting::parse(token.as_bytes()).ok().map(|it| it.user);
        assert_eq!(user.as_deref(), want, "{token}");
    }
    for (token, want) in [
        ("\0bob\0x", true),
        ("bob\0bob\0x", true),
        ("admin\0bob\0x", false),
        ("\0bob\0", false),
        ("\0\0x", false),
        ("\0bob\0x\0", false),
        ("bob\0x", false),
    ] {
        let parsed = plain::parse(token.as_bytes()).ok();
        assert_eq!(parsed, want.then_some(("bob", "x")), "{token:?}");
    }
}

async fn logs_in(accounts: &Accounts, listener: &str, mechanism: Mechanism, login: &str) -> bool {
    let (user, password) = login.split_once(':').unwrap();
    let (exchange, token) = match mechanism {
        Mechanism::Plain => (Exchange::Begun(mechanism), plain::encode(user, password)),
        Mechanism::Scram(hash) => {
            let (attempt, first) = Attempt::new(hash, user, "nonce".into());
            let step = accounts
                .step(listener, Exchange::Begun(mechanism), &first)
                .await;
            let Ok(Step::Continue(exchange, challenge)) = step else {
                panic!("{user} was not challenged")
            };
            (exchange, attempt.prove(password, &challenge).unwrap().1)
        }
    };
    let step = accounts.step(listener, exchange, &token).await;
    matches!(step, Ok(Step::Verified(verified, _)) if verified == user)
}

#[tokio::test]
async fn each_kind_of_user_logs_in_where_it_should() {
    let jaas = "org.apache.kafka.common.security.plain.PlainLoginModule required user_jay=j;";
    let settings = Settings::from_pairs([
        ("listeners", "IN://:0,OUT://:0"),
        (
            "listener.security.protocol.map",
            "IN:SASL_PLAINTEXT,OUT:SASL_PLAINTEXT",
        ),
        ("listener.name.in.plain.sasl.jaas.config", jaas),
        ("klamm.admin.password", "first"),
    ]);
    let images = watch::Sender::new(Arc::new(Image::default()));
    let accounts = Accounts::new(
        Passwords::read(&settings.unwrap()).unwrap(),
        images.subscribe(),
    );
    let store = |name: &str, hash: ScramHash, password| {
        let change = Record::ChangeUser(UserChange {
            name: name.into(),
            hash,
            credential: Some(Salted::new(hash, password).credential()),
        });
        images.send_modify(|image| Arc::make_mut(image).replay(&change));
    };
    let ways = async |listener, login| {
        let mut ways = Vec::new();
        for mechanism in [
            Mechanism::Plain,
            Mechanism::Scram(Sha256),
            Mechanism::Scram(Sha512),
        ] {
            ways.push(logs_in(&accounts, listener, mechanism, login).await);
        }
        ways
    };
    assert_eq!(ways("OUT", "admin:first").await, [true; 3]);
    assert_eq!(ways("OUT", "admin:wrong").await, [false; 3]);
    assert_eq!(ways("IN", "jay:j").await, [true, false, false]);
    assert_eq!(ways("IN", "jay:wrong").await, [false; 3]);
    assert_eq!(ways("OUT", "jay:j").await, [false; 3]);

    store("admin", Sha512, "second");
    assert_eq!(ways("OUT", "admin:first").await, [false; 3]);
    assert_eq!(ways("OUT", "admin:second").await, [true, false, true]);
}

#[tokio::test]
async fn files_with_passwords_may_have_a_byte_order_mark() {
    let folder = tempfile::tempdir().unwrap();
    let module = "org.apache.kafka.common.security.plain.PlainLoginModule required user_jay=j;";
    for is_utf16 in [false, true] {
        let save = |name: &str, text: &str| {
            let (path, text) = (folder.path().join(name), format!("\u{feff}{text}\r\n"));
            let bytes: Vec<u8> = match is_utf16 {
                true => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                false => text.into_bytes(),
            };
            std::fs::write(&path, bytes).unwrap();
            path.display().to_string()
        };
        let settings = Settings::from_pairs([
            ("listeners", "SASL_PLAINTEXT://:0".to_owned()),
            (
                "klamm.sasl.jaas.file",
                save("jaas", &format!("KafkaServer {{ {module} }};")),
            ),
            ("klamm.admin.password.file", save("password", "first")),
        ]);
        let images = watch::channel(Arc::new(Image::default())).1;
        let accounts = Accounts::new(Passwords::read(&settings.unwrap()).unwrap(), images);
        for login in ["jay:j", "admin:first"] {
            assert!(
                logs_in(&accounts, "SASL_PLAINTEXT", Mechanism::Plain, login).await,
                "{login}"
            );
        }
    }
}
