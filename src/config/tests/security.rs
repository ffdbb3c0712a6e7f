use std::time::Duration;

use super::*;
use crate::types::{Mechanism, ScramHash};

const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

#[test]
fn acls_are_enforced_once_any_listener_authenticates() {
    let tls = "ssl.keystore.location=k ssl.truststore.location=t";
    for (text, want) in [
        ("listeners=PLAINTEXT://:1 ssl.client.auth=required", false),
        ("listeners=SSL://:1", false),
        ("listeners=SSL://:1 ssl.client.auth=requested", true),
        (
            "listeners=SSL://:1 listener.name.ssl.ssl.client.auth=REQUIRED",
            true,
        ),
        ("listeners=PLAINTEXT://:1,SASL_SSL://:2", true),
        (
            "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            true,
        ),
    ] {
        let settings = settings(&format!("{tls} {text}"));
        assert_eq!(settings.security.authorizes, want, "{text}");
    }
}

#[test]
fn a_file_for_kafka_gives_each_listener_its_own_logins_and_shows_no_password() {
    let file = format!(
        "listeners=IN://:1,SASL_SSL://:2\nlistener.security.protocol.map=IN:SASL_PLAINTEXT\n\
         sasl.enabled.mechanisms=SCRAM-SHA-512\nlistener.name.in.sasl.enabled.mechanisms=PLAIN\n\
         listener.name.in.plain.sasl.jaas.config={PLAIN} \\\n  user_alice=\"hunter2\";\n\
         connections.max.reauth.ms=5\nssl.client.auth=required\nssl.keystore.key=hunter2\n\
         super.users=User:ANONYMOUS; User:CN=a,O=b\nlistener.name.gone.ssl.client.auth=required"
    );
    let variables = "KAFKA_LISTENER_NAME_SASL_SSL_SCRAM___SHA___512_CONNECTIONS_MAX_REAUTH_MS=9 \
                     KLAMM_ADMIN_PASSWORD=hunter2 KLAMM_HTTP_TOKEN=hunter2 KLAMM_PASSWORD=hunter2 \
                     KAFKA_CLIENT_USERS=a,b KAFKA_CLIENT_PASSWORDS=hunter2,hunter2 \
                     KAFKA_OPTS=-Djava.security.auth.login.config=/etc/jaas.conf";
    let settings = load(file, variables, "").unwrap();
    let [inside, outside] = [0, 1].map(|at| settings.listeners[at].sasl.as_ref().unwrap());
    let lasting = |millis| Some(Duration::from_millis(millis));
    assert_eq!(inside.mechanisms, [(Mechanism::Plain, lasting(5))]);
    assert_eq!(
        inside.plain_users,
        [("alice".into(), Hidden::new("hunter2"))]
    );
    assert_eq!(
        outside.mechanisms,
        [(Mechanism::Scram(ScramHash::Sha512), lasting(9))]
    );
    assert_eq!(
        settings.listeners[1].tls.as_ref().unwrap().client_auth,
        ClientAuth::None
    );

    let security = &settings.security;
    assert_eq!(
        security.super_users,
        ["User:ANONYMOUS", "User:CN=a,O=b", "User:admin"]
    );
    assert!(
        security
            .users
            .iter()
            .map(|it| &it.0)
            .eq(["a", "b", "admin"])
    );
    assert_eq!(security.jaas_file, Some("/etc/jaas.conf".into()));
    assert_eq!(ignored(&settings), ["listener.name.gone.ssl.client.auth"]);
    let shown = format!("{settings:?} {:?}", settings.defaults().describe_broker());
    assert!(!shown.contains("hunter2"));
}

#[test]
fn what_would_not_be_enforced_stops_the_node() {
    let sasl = "listeners=SASL_PLAINTEXT://:1";
    for (first, second, reason) in [
        (
            "",
            "klamm.admin.password=hunter2",
            "no listener asks for a login",
        ),
        (
            sasl,
            "sasl.enabled.mechanisms=PLAIN,GSSAPI",
            "\"GSSAPI\" is not supported",
        ),
        (
            sasl,
            "sasl.jaas.config=com.example.Ldap required a=hunter2;",
            "Java class",
        ),
        (sasl, "sasl.jaas.config=hunter2", "expected a login module"),
        (
            sasl,
            "listener.name.x.plain.sasl.server.callback.handler.class=A",
            "Java class",
        ),
        ("", "principal.builder.class=A", "Java class"),
        (
            "",
            "authorizer.class.name=com.example.Opa",
            "StandardAuthorizer",
        ),
        ("", "super.users=alice", "User:NAME"),
        ("", "super.users=User:a, User:b", "; between"),
        (
            "",
            "listener.name.slip.ssl.client.auth=required",
            "no listener",
        ),
        (
            "klamm.sasl.passwords=hunter2",
            "klamm.sasl.users=a,b",
            "as many",
        ),
        (
            "klamm.http.token=hunter2",
            "klamm.http.token.file=f",
            "set too",
        ),
        ("", "klamm.http.tls=true", "ssl.keystore.location"),
        (
            "listeners=SSL://:1\nssl.keystore.location=k",
            "ssl.client.auth=required",
            "ssl.truststore.location",
        ),
        (
            "listeners=SSL://:1\nssl.keystore.location=k",
            "ssl.client.auth=true",
            "none, requested or required",
        ),
    ] {
        let error = load(format!("{first}\n{second}"), "", "").unwrap_err();
        assert!(
            error.starts_with(second.split('=').next().unwrap()),
            "{error}"
        );
        assert!(
            error.contains(reason) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn a_password_file_may_or_may_not_end_its_line() {
    for text in ["a b ", "a b \n", "a b \r\n", "\u{feff}a b \n\n"] {
        assert_eq!(Hidden::from_line(text).unwrap().reveal(), "a b ");
    }
    for text in ["", "\n", "a\nb"] {
        assert!(Hidden::from_line(text).is_err(), "{text:?}");
    }
}

#[test]
fn a_secret_that_has_strayed_onto_a_line_of_its_own_is_not_quoted() {
    let pasted = |first: &str, second: &str| {
        let pem = format!("-----BEGIN KEY-----{first}\nhunter2{second}\n-----END KEY-----");
        load(format!("ssl.keystore.key={pem}"), "", "")
    };
    assert_eq!(pasted("\\", "\\").unwrap().ignored, []);
    for (first, second) in [("", ""), ("\\", ""), ("", "\\"), ("", " \\")] {
        let error = pasted(first, second).unwrap_err();
        assert!(
            error.contains("backslash") && !error.contains("hunter2"),
            "{error}"
        );
    }
    let settings = load("klamm.http.token=\nhunter2", "", "").unwrap();
    assert_eq!(ignored(&settings), ["a line"]);
}

#[test]
fn a_malformed_set_is_refused_by_its_place_and_not_quoted() {
    for (flags, place) in [
        ("--set hunter2", 1),
        ("--set =hunter2", 1),
        ("--set klamm.http.token:hunter2", 1),
        ("--set klamm.http.token:hunter2==", 1),
        ("--set klamm.http.token hunter2", 1),
        ("--set klamm.http.token= hunter2", 2),
        ("--set num.partitions=2 --ephemeral --set hunter2", 2),
    ] {
        let error = load("", "", flags).unwrap_err();
        let start = format!("value {place} (from --set): expected KEY=VALUE");
        assert!(
            error.starts_with(&start) && !error.contains("hunter2"),
            "{error}"
        );
    }
    let settings = load("", "", "--set klamm.http.token= hunter2==").unwrap();
    assert_eq!(ignored(&settings), ["a value"]);
}

#[test]
fn settings_that_lock_nothing_are_reported() {
    let locks = "ssl.client.auth=required super.users=User:a";
    assert_eq!(
        ignored(&settings(locks)),
        ["ssl.client.auth", "super.users"]
    );
    assert_eq!(settings("ssl.client.auth=none").ignored, []);
    let locked = settings(&format!("{locks} listeners=SASL_PLAINTEXT://:1"));
    assert_eq!(locked.ignored, []);
}

#[test]
fn librdkafkas_stores_may_be_files_or_text() {
    #[derive(clap::Parser)]
    struct Client {
        #[command(flatten)]
        args: ClientArgs,
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "security.protocol=ssl\nssl.ca.pem=a\nssl.key.pem=b\nssl.certificate.location=c";
    std::fs::write(file.path(), text).unwrap();
    let words = ["klamm", "--command-config", file.path().to_str().unwrap()];
    let client = <Client as clap::Parser>::try_parse_from(words).unwrap();
    let stores = client.args.load().unwrap().tls.unwrap();
    let [ca, key] = ["a", "b"].map(|pem| Supplied::Text(Hidden::new(pem)));
    assert_eq!(stores.truststore, [ca]);
    assert_eq!(stores.keystore, [key, Supplied::File("c".into())]);
}
