//! Logins, and a locked node's answers to those who have none or no rights.

mod walk;

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::messages::{
    ApiVersionsRequest, DeleteTopicsRequest, MetadataRequest, SaslAuthenticateRequest,
    SaslHandshakeRequest,
};
use klamm::config::Settings;
use klamm::security::sasl::plain;

use super::*;

/// Has the super user `admin`, and `nobody`. A password is its user's name.
pub fn locked(more: &[(&str, &str)]) -> Node {
    let pairs = [
        ("klamm.ephemeral", "true"),
        ("listeners", "SASL_PLAINTEXT://127.0.0.1:0"),
        ("klamm.http.listen", "127.0.0.1:0"),
        ("klamm.admin.password", "admin"),
        ("klamm.sasl.users", "nobody"),
        ("klamm.sasl.passwords", "nobody"),
        ("connection.failed.authentication.delay.ms", "0"),
    ];
    Node::start(Settings::from_pairs(pairs.iter().chain(more).copied()).unwrap()).unwrap()
}

impl Wire {
    pub fn of(node: &Node, user: &str) -> Self {
        let mut wire = Self::to(node);
        assert_eq!(wire.log_in(user, user).0, None);
        wire
    }

    fn shake(&mut self, version: i16, mechanism: &'static str) -> Option<ResponseError> {
        let request = SaslHandshakeRequest::default().with_mechanism(mechanism.into());
        let response = self.call(version, &request);
        assert_eq!(response.mechanisms.len(), 3);
        ResponseError::try_from_code(response.error_code)
    }

    /// With the lifetime of the login.
    fn log_in(&mut self, user: &str, password: &str) -> (Option<ResponseError>, i64) {
        assert_eq!(self.shake(1, "PLAIN"), None);
        let token = plain::encode(user, password).into();
        let response = self.call(
            2,
            &SaslAuthenticateRequest::default().with_auth_bytes(token),
        );
        let error = ResponseError::try_from_code(response.error_code);
        (error, response.session_lifetime_ms)
    }

    fn is_served(&mut self) -> bool {
        let written = self.0.write_all(&encode(12, &MetadataRequest::default()));
        written.is_ok() && self.frame().is_some()
    }
}

#[test]
fn a_login_that_fails_is_answered_and_then_closed() {
    let node = locked(&[]);
    for (user, password) in [("admin", "wrong"), ("absent", "absent"), ("admin", "")] {
        let mut wire = Wire::to(&node);
        assert_eq!(
            wire.log_in(user, password).0,
            Some(SaslAuthenticationFailed)
        );
        assert_eq!(wire.frame(), None);
    }

    let mut wire = Wire::to(&node);
    assert_eq!(wire.shake(1, "GSSAPI"), Some(UnsupportedSaslMechanism));
    assert_eq!(wire.frame(), None);

    let mut wire = Wire::to(&node);
    let response = wire.call(2, &SaslAuthenticateRequest::default());
    assert_eq!(
        (response.error_code, wire.frame()),
        (IllegalSaslState.code(), None)
    );

    let mut half_way = Wire::to(&node);
    assert_eq!(half_way.shake(1, "PLAIN"), None);
    assert!(!half_way.is_served());
}

#[test]
fn after_a_handshake_in_v0_tokens_travel_bare() {
    let node = locked(&[]);
    for (password, want) in [("admin", true), ("wrong", false)] {
        let (mut wire, token) = (Wire::to(&node), plain::encode("admin", password));
        assert_eq!(wire.shake(0, "PLAIN"), None);
        let frame = [&(token.len() as u32).to_be_bytes()[..], &token].concat();
        wire.0.write_all(&frame).unwrap();
        assert_eq!(wire.frame(), want.then(Bytes::new));
        assert_eq!(wire.is_served(), want);
    }
}

#[test]
fn a_login_can_be_renewed_by_its_own_user_and_ends_if_it_is_not() {
    let node = locked(&[("connections.max.reauth.ms", "600000")]);
    let mut wire = Wire::of(&node, "nobody");
    assert_eq!(wire.log_in("nobody", "nobody"), (None, 600_000));
    assert!(wire.is_served());
    assert_eq!(
        wire.log_in("admin", "admin").0,
        Some(SaslAuthenticationFailed)
    );
    assert_eq!(wire.frame(), None);

    let brief = locked(&[("connections.max.reauth.ms", "1")]);
    let mut wire = Wire::of(&brief, "admin");
    assert!((0..1_000_000).any(|_| !wire.is_served()));
}

#[test]
fn quotas_follow_the_user_who_has_logged_in_and_outlast_a_renewal() {
    let node = locked(&[("super.users", "User:nobody")]);
    let mut admin = Wire::of(&node, "admin");
    let topic = admin.create("orders", 1, &[]);
    for user in ["nobody", "ANONYMOUS"] {
        assert_eq!(
            admin.alter_quota(("user", Some(user)), "producer_byte_rate", 1.0),
            0
        );
    }
    let mut limited = Wire::of(&node, "nobody");
    assert!(limited.is_served());
    assert_eq!(limited.log_in("nobody", "nobody").0, None);
    let request = topic.produce(0, batch(Codec::None, &[1; 50]));
    assert_eq!(
        Wire::of(&node, "admin").call(13, &request).throttle_time_ms,
        0
    );
    assert!(limited.call(13, &request).throttle_time_ms > 0);
}

#[test]
fn a_mutation_quota_does_not_show_which_hidden_topics_exist() {
    let node = locked(&[]);
    let mut admin = Wire::of(&node, "admin");
    admin.create("hidden", 4, &[]);
    assert_eq!(
        admin.alter_quota(("user", Some("nobody")), "controller_mutation_rate", 0.001),
        0
    );
    let names = ["hidden", "absent", "other"].map(|name| TopicName(name.into()));
    admin.create("other", 4, &[]);
    let request = DeleteTopicsRequest::default().with_topic_names(names.into());
    let response = Wire::of(&node, "nobody").call(5, &request);
    let codes = Vec::from_iter(response.responses.iter().map(|it| it.error_code));
    assert_eq!(codes, [TopicAuthorizationFailed.code(); 3]);
}

#[test]
fn only_a_client_that_has_logged_in_may_send_a_large_frame() {
    let node = locked(&[]);
    let large = ApiVersionsRequest::default().with_client_software_name("a".repeat(7000).into());
    for (mut wire, want) in [(Wire::to(&node), false), (Wire::of(&node, "nobody"), true)] {
        wire.send(3, &large);
        assert_eq!(wire.frame().is_some(), want);
    }
}

#[test]
fn a_view_takes_the_right_to_read_its_source() {
    use kafka_protocol::messages::CreateAclsRequest;
    use kafka_protocol::messages::create_acls_request::AclCreation;
    const READ: i8 = 3;
    const CREATE: i8 = 5;

    let node = locked(&[]);
    let (mut admin, mut nobody) = (Wire::of(&node, "admin"), Wire::of(&node, "nobody"));
    admin.create("orders", 1, &[]);
    let configs = [
        ("klamm.view.source", " orders"),
        ("klamm.view.tags", "paid"),
    ];
    let configs = configs.map(|(key, value)| {
        (CreatableTopicConfig::default().with_name(key.into())).with_value(Some(value.into()))
    });
    let view = (CreatableTopic::default().with_name(TopicName("paid".into())))
        .with_num_partitions(-1)
        .with_replication_factor(-1)
        .with_configs(configs.into());
    let request = CreateTopicsRequest::default().with_topics(vec![view]);
    let denied = TopicAuthorizationFailed.code();
    for (operation, topic, code) in [
        (CREATE, "paid", denied),
        (READ, "paid", denied),
        (READ, "orders", 0),
    ] {
        let allowance = AclCreation::default()
            .with_resource_type(2)
            .with_resource_name(topic.into())
            .with_resource_pattern_type(3)
            .with_principal("User:nobody".into())
            .with_host("*".into())
            .with_operation(operation)
            .with_permission_type(3);
        let created = admin.call(
            3,
            &CreateAclsRequest::default().with_creations(vec![allowance]),
        );
        assert_eq!(created.results[0].error_code, 0);
        assert_eq!(
            nobody.call(7, &request).topics[0].error_code,
            code,
            "{topic}"
        );
    }
}
