//! The tokens of PLAIN and SCRAM: no input logs in without the password, and any name survives the
//! trip from our client to our server.

use klamm::config::jaas;
use klamm::security::sasl::keys::Salted;
use klamm::security::sasl::plain;
use klamm::security::sasl::scram::{Attempt, Greeting};
use klamm::types::ScramHash;

use crate::{Input, Target};

pub const TARGET: Target = Target {
    run,
    seeds,
    heap_bytes: 8 << 20,
};

const FIRST: &[u8] = b"n,,n=user,r=c";

fn run(mut input: Input<'_>) {
    let (part, hash) = (input.below(5), ScramHash::ALL[input.below(2)]);
    match part {
        0 => {
            if let Ok((user, password)) = plain::parse(input.0) {
                assert!(!user.is_empty() && !password.is_empty());
                assert!(input.0.ends_with(&plain::encode(user, password)));
            }
        }
        1 => serve(hash, input.bytes(), input.0),
        2 => {
            // Stretching takes milliseconds, so the server's side has its own part.
            let (attempt, _) = Attempt::new(hash, "user", "c".into());
            if let Ok((expected, _)) = attempt.prove("password", input.bytes()) {
                assert!(expected.check(input.0).is_err());
            }
        }
        3 => {
            let user = String::from_utf8_lossy(input.0);
            let greeting = Attempt::new(hash, &user, "c".into()).1;
            let parsed = Greeting::parse(&greeting).map(|it| it.user);
            assert_eq!(parsed.unwrap_or_default(), user);
        }
        _ => {
            let text = String::from_utf8_lossy(input.0);
            drop((jaas::users(&text), jaas::users_in_file(&text, "inside")));
        }
    }
}

fn serve(hash: ScramHash, first: &[u8], last: &[u8]) {
    let Ok(greeting) = Greeting::parse(first) else {
        return;
    };
    assert!(!greeting.user.is_empty());
    let salted = Salted {
        hash,
        salt: b"salt".into(),
        iterations: 4096,
        bytes: b"known only here".into(),
    };
    let (challenge, _) = greeting.challenge(hash, salted.credential(), "s");
    assert!(challenge.verify(last).is_err());
}

fn seeds() -> Vec<Vec<u8>> {
    let last = format!("c=biws,r=cs,p={}=", "A".repeat(43));
    let challenge = b"r=cs,s=c2FsdA==,i=4096";
    let module = b"org.apache.kafka.common.security.plain.PlainLoginModule required user_a=\"b\";";
    vec![
        b"\0\0user\0user\0password".into(),
        [&[1, 0, FIRST.len() as u8], FIRST, last.as_bytes()].concat(),
        b"\x01\x01\x16y,a=a=2C,n=a=2C,r=c,x=c=eSws,r=ccs,p=AA==".into(),
        [&[2, 0, challenge.len() as u8], &challenge[..], b"v=AA=="].concat(),
        b"\x03\0a,b=c".into(),
        [b"\x04\0", &module[..]].concat(),
        [b"\x04\0/* */ KafkaServer { ", &module[..], b" }; //"].concat(),
    ]
}
