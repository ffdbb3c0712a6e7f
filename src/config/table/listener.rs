//! The node settings that one listener can have to itself, as `listener.name.NAME.KEY`.

use super::long;
use crate::config::setting::Kind::{List, Secret, Text};
use crate::config::setting::Setting;

#[rustfmt::skip]
pub const LISTENER: &[Setting] = &[
    Setting::new("ssl.keystore.location", List)
        .doc("PEM files that between them hold a TLS listener's private key and certificate chain. \
              They are read again when they change."),
    Setting::new("ssl.keystore.key", Secret)
        .doc("The private key itself, as PEM."),
    Setting::new("ssl.keystore.certificate.chain", Secret)
        .doc("The certificate chain itself, as PEM."),
    Setting::new("ssl.keystore.type", Text).default("PEM").harmless()
        .doc("Not needed: a store is known by its content, and only PEM is read."),
    Setting::new("ssl.enabled.protocols", List).default("TLSv1.2,TLSv1.3")
        .doc("The versions of TLS that are spoken. Older ones never are."),
    Setting::new("ssl.cipher.suites", List)
        .doc("The cipher suites that may be used. Unset, all those with AES-GCM or ChaCha20."),
    Setting::new("ssl.client.auth", Text).default("none")
        .doc("Whether a client's certificate is `requested` or `required`. A SASL listener follows \
              only its own setting."),
    Setting::new("ssl.truststore.location", List)
        .doc("PEM files with the authorities that may sign clients' certificates."),
    Setting::new("ssl.truststore.certificates", Secret)
        .doc("Their certificates themselves, as PEM."),
    Setting::new("ssl.truststore.type", Text).default("PEM").harmless()
        .doc("Not needed either."),
    Setting::new("ssl.principal.mapping.rules", Text).default("DEFAULT")
        .doc("How a certificate's subject becomes a user's name, by Kafka's rules."),
    Setting::new("sasl.enabled.mechanisms", List).default("PLAIN,SCRAM-SHA-256,SCRAM-SHA-512")
        .doc("The ways to log in on a SASL listener. No other is supported."),
    Setting::new("sasl.jaas.config", Secret)
        .doc("Kafka's login module for PLAIN, whose `user_NAME` options are users on this listener."),
    Setting::new("connections.max.reauth.ms", long(0)).default("0")
        .doc("How long a login lasts before the client must repeat it. 0 is for ever."),
    Setting::new("sasl.server.callback.handler.class", Text).only("")
        .doc("Klamm cannot run a Java class, and would let in other users than the handler does."),
    Setting::new("principal.builder.class", Text)
        .only("org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")
        .doc("Klamm cannot run a Java class, and would give users other names than the builder does."),
];
