use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest,
    alter_configs_request as whole, incremental_alter_configs_request as incremental,
};

use super::*;
use crate::api::admin::{alter_configs, describe_configs, incremental_alter_configs};
use crate::metadata::Resource;
use crate::types::NodeId;

const TOPIC: i8 = 2;
const BROKER: i8 = 4;
const LOGGER: i8 = 8;
const GROUP: i8 = 32;
const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

fn edit(
    kind: i8,
    name: &str,
    edits: &[(i8, &str, Option<&str>)],
) -> incremental::AlterConfigsResource {
    let configs = edits.iter().map(|&(operation, key, value)| {
        incremental::AlterableConfig::default()
            .with_config_operation(operation)
            .with_name(text(key))
            .with_value(value.map(text))
    });
    incremental::AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(configs.collect())
}

fn replace(kind: i8, name: &str, key: &str, value: Option<&str>) -> whole::AlterConfigsResource {
    let config = whole::AlterableConfig::default().with_name(text(key));
    whole::AlterConfigsResource::default()
        .with_resource_type(kind)
        .with_resource_name(text(name))
        .with_configs(vec![config.with_value(value.map(text))])
}

impl Node {
    async fn edit(
        &self,
        version: i16,
        resources: Vec<incremental::AlterConfigsResource>,
        want: &[Option<ErrorCode>],
    ) {
        let request = IncrementalAlterConfigsRequest::default().with_resources(resources);
        let response = self.ask(incremental_alter_configs::handle, version, request);
        assert_codes!(response.await.responses, want);
    }

    fn overrides(&self, resource: Resource) -> Vec<String> {
        let image = self.admin.image();
        let pairs = image.configs(resource).iter();
        pairs.map(|(key, value)| format!("{key}={value}")).collect()
    }
}

#[tokio::test]
async fn describe_configs_gives_each_value_with_its_source() {
    let node = Node::start(&[("log.retention.ms", "4")]).await;
    node.create("t").await;
    let layers = vec![
        edit(TOPIC, "t", &[(SET, "retention.ms", Some("1"))]),
        edit(BROKER, "1", &[(SET, "log.retention.ms", Some("2"))]),
        edit(BROKER, "", &[(SET, "log.retention.ms", Some("3"))]),
    ];
    node.edit(1, layers, &[OK; 3]).await;
    let about = |kind, name, key: Option<&str>| {
        DescribeConfigsResource::default()
            .with_resource_type(kind)
            .with_resource_name(text(name))
            .with_configuration_keys(key.map(|key| vec![text(key), text("unknown")]))
    };
    for version in Api::DescribeConfigs.versions() {
        let request = DescribeConfigsRequest::default()
            .with_include_synonyms(true)
            .with_include_documentation(version >= 3)
            .with_resources(vec![
                about(TOPIC, "t", Some("retention.ms")),
                about(BROKER, "1", Some("log.retention.ms")),
                about(BROKER, "", None),
                about(TOPIC, "absent", None),
                about(TOPIC, "", None),
                about(BROKER, "2", None),
                about(LOGGER, "1", None),
            ]);
        let results = node
            .ask(describe_configs::handle, version, request)
            .await
            .results;
        assert_codes!(results[..3], [OK; 3]);
        let unknown = [Some(UnknownTopicOrPartition), Some(InvalidTopicException)];
        assert_codes!(results[3..5], unknown);
        assert_codes!(results[5..], [Some(InvalidRequest); 2]);
        for (result, source) in results.iter().zip(1..=3) {
            let [config] = &result.configs[..] else {
                panic!("{result:?}");
            };
            assert_eq!(config.value, Some(text(source.to_string())));
            assert_eq!(config.config_source, source);
            assert_eq!(config.config_type == 5, version >= 3);
            let documented = config
                .documentation
                .as_ref()
                .is_some_and(|doc| !doc.is_empty());
            assert_eq!(documented, version >= 3);
        }
        let synonyms = results[0].configs[0].synonyms.iter().take(4);
        let sources: Vec<_> = synonyms.map(|synonym| synonym.source).collect();
        assert_eq!(sources, [1, 2, 3, 4]);
    }
}

#[tokio::test]
async fn alter_configs_replaces_all_overrides() {
    for version in Api::AlterConfigs.versions() {
        let node = Node::start(&[]).await;
        let topic = Resource::Topic(node.create("t").await);
        node.create("u").await;
        let earlier = vec![edit(TOPIC, "t", &[(SET, "segment.ms", Some("9"))])];
        node.edit(1, earlier, &[OK]).await;
        let request = AlterConfigsRequest::default().with_resources(vec![
            replace(TOPIC, "t", "retention.ms", Some("5")),
            replace(BROKER, "1", "log.retention.ms", Some("6")),
            replace(TOPIC, "u", "retention.ms", Some("soon")),
            replace(BROKER, "", "log.retention.ms", None),
            replace(TOPIC, "twice", "retention.ms", Some("5")),
            replace(TOPIC, "twice", "retention.ms", Some("6")),
        ]);
        let invalid = Some(InvalidRequest);
        for (validate_only, left) in [(true, "segment.ms=9"), (false, "retention.ms=5")] {
            let request = request.clone().with_validate_only(validate_only);
            let response = node.ask(alter_configs::handle, version, request).await;
            let want = [OK, OK, Some(InvalidConfig), invalid, invalid];
            assert_codes!(response.responses, want);
            assert_eq!(node.overrides(topic.clone()), [left]);
        }
        let broker = Resource::Broker(NodeId(1));
        assert_eq!(node.overrides(broker), ["log.retention.ms=6"]);
    }
}

#[tokio::test]
async fn incremental_alter_configs_touches_only_the_keys_named() {
    let (policy, retention) = ("cleanup.policy", "retention.ms");
    for version in Api::IncrementalAlterConfigs.versions() {
        let node = Node::start(&[]).await;
        let topic = Resource::Topic(node.create("t").await);
        let both = ["cleanup.policy=delete,compact", "retention.ms=5"];
        let delete = (DELETE, retention, None);
        for (edits, code, left) in [
            (&[(SET, retention, Some("5"))][..], OK, &both[1..]),
            (&[(APPEND, policy, Some("compact"))], OK, &both),
            (
                &[delete, (SET, "nope", Some("1"))],
                Some(InvalidConfig),
                &both,
            ),
            (&[delete, delete], Some(InvalidRequest), &both),
            (&[(SET, retention, None)], Some(InvalidRequest), &both),
            (&[(9, retention, Some("1"))], Some(InvalidRequest), &both),
            (
                &[delete, (SUBTRACT, policy, Some("delete"))],
                OK,
                &["cleanup.policy=compact"],
            ),
        ] {
            let resources = vec![edit(TOPIC, "t", edits)];
            node.edit(version, resources, &[code]).await;
            assert_eq!(node.overrides(topic.clone()), left, "{edits:?}");
        }
    }
}

#[tokio::test]
async fn a_group_has_configs_whether_or_not_it_exists() {
    let node = Node::start(&[]).await;
    let key = "consumer.session.timeout.ms";
    let edits = vec![
        edit(GROUP, "g", &[(SET, key, Some("45000"))]),
        edit(GROUP, "too low", &[(SET, key, Some("44999"))]),
        edit(GROUP, "share", &[(SET, "share.isolation.level", Some("a"))]),
        edit(GROUP, "", &[(SET, key, Some("45000"))]),
    ];
    let want = [
        OK,
        Some(InvalidConfig),
        Some(InvalidConfig),
        Some(InvalidRequest),
    ];
    node.edit(1, edits, &want).await;
    assert_eq!(node.admin.image().configured_groups().len(), 1);

    let resources = ["g", "other"].map(|id| {
        DescribeConfigsResource::default()
            .with_resource_type(GROUP)
            .with_resource_name(text(id))
            .with_configuration_keys(Some(vec![text(key)]))
    });
    let request = DescribeConfigsRequest::default().with_resources(resources.into());
    let results = node.ask(describe_configs::handle, 4, request).await.results;
    let sources: Vec<_> = results
        .iter()
        .map(|each| each.configs[0].config_source)
        .collect();
    assert_eq!(sources, [8, 5]);

    node.edit(1, vec![edit(GROUP, "g", &[(DELETE, key, None)])], &[OK])
        .await;
    assert_eq!(node.admin.image().configured_groups().len(), 0);
}
