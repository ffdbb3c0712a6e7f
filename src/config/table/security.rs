//! The node settings about logins and ACLs that are the same for all listeners.

use crate::config::setting::Kind::{Boolean, Int, List, OneOf, Secret, Text};
use crate::config::setting::Setting;

const AUTHORIZERS: &[&str] = &[
    "",
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
];

#[rustfmt::skip]
pub const SECURITY: &[Setting] = &[
    Setting::new("authorizer.class.name", OneOf(AUTHORIZERS)).default("")
        .doc("Set, ACLs are enforced even if no listener asks for a login or a certificate."),
    Setting::new("super.users", Text)
        .doc("Principals that may do anything, as `User:alice;User:bob`."),
    Setting::new("allow.everyone.if.no.acl.found", Boolean).default("false")
        .doc("Whether anybody who gets in may use a resource that has no ACL at all."),
    Setting::new("klamm.admin.user", Text).default("admin")
        .doc("The name of the first administrator, who is a super user once there is a password."),
    Setting::new("klamm.admin.password", Secret)
        .doc("The administrator's password, until one is stored in the cluster under that name."),
    Setting::new("klamm.admin.password.file", Text)
        .doc("A file with that password."),
    Setting::new("klamm.sasl.users", List)
        .doc("Further users that need not be stored. They have only the rights that ACLs give them."),
    Setting::new("klamm.sasl.passwords", Secret)
        .doc("Their passwords, in the same order, with commas between them."),
    Setting::new("klamm.sasl.jaas.file", Text)
        .doc("A JAAS file, for the listeners whose `sasl.jaas.config` names no users."),
    Setting::new("connection.failed.authentication.delay.ms", Int { min: 0, max: 5000 }).default("100")
        .doc("How long a login that fails waits for its answer."),
    Setting::new("klamm.http.token", Secret)
        .doc("A bearer token for `/metrics`. Set, it locks the HTTP port even if ACLs are off."),
    Setting::new("klamm.http.token.file", Text)
        .doc("A file with that token."),
    Setting::new("klamm.console.token", Secret)
        .doc("What the console asks for while ACLs are off. Unset, a node that needs one makes it \
              up and logs it."),
    Setting::new("klamm.console.token.file", Text)
        .doc("A file with that token."),
    Setting::new("klamm.http.tls", Boolean).default("false")
        .doc("Whether the HTTP port speaks TLS, with the settings of a listener named `HTTP`. The \
              health checks still answer without it."),
];
