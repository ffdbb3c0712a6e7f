//! The answer to a heartbeat of a consumer group's or a share group's member.

/// The two responses have the same fields, in types that have no trait in common.
macro_rules! heartbeat_response {
    ($module:ident :: $response:ident, $member_id:expr, $outcome:expr) => {{
        use kafka_protocol::messages::$module::{Assignment, TopicPartitions, $response};
        use $crate::types::Refusal;

        let outcome = $outcome;
        let mut response = $response::default()
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome));
        if let Ok(standing) = outcome {
            response.member_id = Some($member_id);
            response.member_epoch = standing.epoch;
            response.heartbeat_interval_ms = standing.interval.as_millis() as i32;
            response.assignment = standing.assignment.map(|share| {
                let topics = share.by_topic().map(|(topic, partitions)| {
                    TopicPartitions::default()
                        .with_topic_id(topic.0)
                        .with_partitions(partitions.iter().map(|it| it.index).collect())
                });
                Assignment::default().with_topic_partitions(topics.collect())
            });
        }
        response
    }};
}

pub(super) use heartbeat_response;
