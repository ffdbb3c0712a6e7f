//! Policies, drains and moves, for which Kafka has no API. They travel in the config APIs, as JSON
//! in the one key of a kind of resource that is ours alone.

use kafka_protocol::messages::describe_configs_response::DescribeConfigsResourceResult;
use kafka_protocol::protocol::StrBytes;

use super::resource::invalid;
use super::text;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::Operation;
use crate::controller::ConfigEdit;
use crate::protocol::PLACEMENT_KEY;
use crate::types::Refusal;

/// Earlier versions of DescribeConfigs cannot carry a long value.
const VERSION_MIN: i16 = 4;

const ORDER_BYTES_MAX: usize = 16 << 10;

/// The resource named "" has the cluster's outlook, and one named as a topic has that one's rule.
pub async fn describe(
    admin: &Admin,
    cx: &Context,
    name: &str,
) -> Result<Vec<DescribeConfigsResourceResult>, Refusal> {
    let json = match name {
        _ if cx.version < VERSION_MIN => {
            return Err(invalid(format!(
                "This resource needs version {VERSION_MIN}."
            )));
        }
        "" => serde_json::to_string(&admin.outlook(&cx.principal).await?),
        topic => serde_json::to_string(&admin.topic_rule(&cx.principal, topic)?),
    };
    let entry = DescribeConfigsResourceResult::default()
        .with_name(StrBytes::from_static_str(PLACEMENT_KEY))
        .with_value(Some(text(json.expect("it has only names and numbers"))))
        .with_read_only(true);
    Ok(vec![entry])
}

/// To set the key of the resource named "" is to give an order.
pub async fn alter(
    admin: &Admin,
    cx: &Context,
    name: &str,
    edits: &[ConfigEdit],
    validate_only: bool,
) -> Result<(), Refusal> {
    let json = match edits {
        [ConfigEdit { key, operation }] if name.is_empty() && key == PLACEMENT_KEY => {
            match operation {
                Operation::Set(json) if json.len() <= ORDER_BYTES_MAX && !validate_only => {
                    Some(json)
                }
                _ => None,
            }
        }
        _ => None,
    };
    let json =
        json.ok_or_else(|| invalid("This resource takes only klamm's own commands.".into()))?;
    let arrangement = serde_json::from_str(json).map_err(|error| invalid(error.to_string()))?;
    admin.arrange(&cx.principal, arrangement).await
}
