use super::*;

#[track_caller]
fn assert_lines(metrics: &Metrics, wanted: &[&str]) {
    let text = metrics.render().finish();
    for line in wanted {
        assert!(
            text.lines().any(|found| found == *line),
            "no {line} in\n{text}"
        );
    }
}

#[test]
fn requests_and_errors_are_counted_by_api() {
    let metrics = Metrics::new();
    metrics.record_request(ApiKey::Produce, Duration::from_micros(300));
    metrics.record_request(ApiKey::Produce, Duration::from_millis(40));
    metrics.record_error(ApiKey::Fetch, ErrorCode::OffsetOutOfRange);
    metrics.record_error(ApiKey::Fetch, ErrorCode::OffsetOutOfRange);
    metrics.record_error(ApiKey::Fetch, ErrorCode::UnknownTopicId);
    assert_lines(
        &metrics,
        &[
            r#"klamm_request_duration_seconds_count{api="Produce"} 2"#,
            r#"klamm_request_duration_seconds_bucket{api="Produce",le="0.00025"} 0"#,
            r#"klamm_request_duration_seconds_bucket{api="Produce",le="0.0005"} 1"#,
            r#"klamm_request_duration_seconds_bucket{api="Produce",le="0.05"} 2"#,
            r#"klamm_request_errors_total{api="Fetch",error="OFFSET_OUT_OF_RANGE"} 2"#,
            r#"klamm_request_errors_total{api="Fetch",error="UNKNOWN_TOPIC_ID"} 1"#,
        ],
    );
}

#[test]
fn a_bucket_has_the_times_up_to_its_bound_and_the_last_has_all() {
    let metrics = Metrics::new();
    assert_eq!(metrics.request_times(ApiKey::Fetch), []);
    for micros in [100, 101, 30_000_000, 30_000_001] {
        metrics.record_request(ApiKey::Fetch, Duration::from_micros(micros));
    }
    let times = metrics.request_times(ApiKey::Fetch);
    assert_eq!(times[..2], [(0.0001, 1), (0.00025, 2)]);
    assert_eq!(times.last(), Some(&(30.0, 3)));
    assert_lines(
        &metrics,
        &[
            "# TYPE klamm_request_duration_seconds histogram",
            r#"klamm_request_duration_seconds_bucket{api="Fetch",le="30"} 3"#,
            r#"klamm_request_duration_seconds_bucket{api="Fetch",le="+Inf"} 4"#,
            r#"klamm_request_duration_seconds_sum{api="Fetch"} 60.000202"#,
            r#"klamm_request_duration_seconds_count{api="Fetch"} 4"#,
        ],
    );
}

#[test]
fn an_api_has_series_only_on_the_node_that_served_it() {
    let (busy, idle) = (Metrics::new(), Metrics::new());
    for api in ApiKey::iter() {
        busy.record_request(api, Duration::ZERO);
    }
    let series = |metrics: &Metrics| {
        metrics
            .render()
            .finish()
            .matches("klamm_request_duration_seconds_count{")
            .count()
    };
    assert_eq!(series(&busy), ApiKey::iter().count());
    assert_eq!(series(&idle), 0);
}

#[test]
fn the_parts_of_a_node_report_their_work() {
    let metrics = Metrics::new();
    metrics
        .journal
        .record_round(4096, Duration::from_millis(250));
    metrics
        .journal
        .record_round(8192, Duration::from_millis(500));
    metrics.compaction.record_pass(1000, 300);
    metrics.compaction.record_failure();
    metrics.groups.record_rebalance();
    metrics.connections.set_max(9);
    let _open = metrics.connections.opened();
    drop(metrics.connections.opened());
    assert_lines(
        &metrics,
        &[
            "klamm_journal_sync_duration_seconds_count 2",
            "klamm_journal_written_bytes_total 12288",
            "klamm_journal_sync_duration_seconds_sum 0.75",
            "klamm_compaction_passes_total 1",
            "klamm_compaction_read_bytes_total 1000",
            "klamm_compaction_written_bytes_total 300",
            "klamm_compaction_failures_total 1",
            "klamm_group_rebalances_total 1",
            "klamm_connections_open 1",
            "klamm_connections_max 9",
            "klamm_connections_accepted_total 2",
        ],
    );
}

#[test]
fn a_family_has_one_header_and_labels_stay_text() {
    let mut text = Exposition::default();
    let mut lag = text.gauge("klamm_lag", "Unread records.");
    lag.sample(&[("group", &"a\"} 1\nb\\n é"), ("partition", &3)], 7);
    lag.sample(&[("group", &""), ("partition", &4)], 0.5);
    text.counter("klamm_things_total", "Things.").sample(&[], 2);
    let wanted = r#"# HELP klamm_lag Unread records.
# TYPE klamm_lag gauge
klamm_lag{group="a\"} 1\nb\\n é",partition="3"} 7
klamm_lag{group="",partition="4"} 0.5
# HELP klamm_things_total Things.
# TYPE klamm_things_total counter
klamm_things_total 2
"#;
    assert_eq!(text.finish(), wanted);
}
