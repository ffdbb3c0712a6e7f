//! Finding a coordinator, and being a member.

use super::*;
use crate::types::ErrorCode;

#[tokio::test]
async fn find_coordinator_succeeds_the_first_time_and_refuses_other_kinds_for_good() {
    let node = Node::unused().await;
    for version in Api::FindCoordinator.versions() {
        let (error, _, at) = node.find(version, 0).await;
        assert_eq!((error, &*at), (0, "1@127.0.0.1:9092"), "v{version}");
        if version >= 1 {
            let (error, _, at) = node.find(version, 1).await;
            assert_eq!((error, &*at), (0, "1@127.0.0.1:9092"), "v{version}");
        }
        let others = [(2, InvalidRequest), (9, InvalidRequest)];
        for (key_type, want) in others.into_iter().filter(|_| version >= 1) {
            let (error, message, at) = node.find(version, key_type).await;
            assert_eq!((error, &*at), (want.code(), "-1@:-1"), "v{version}");
            assert!(!want.is_retriable() && !message.unwrap().is_empty());
        }
    }
}

#[tokio::test]
async fn join_group_at_every_version() {
    let node = Node::start().await;
    for version in Api::JoinGroup.versions() {
        let request = join(&format!("join-{version}"));
        let no_protocol = (version < 7).then(StrBytes::new);
        let refused = node
            .send(version, request.clone().with_session_timeout_ms(-1))
            .await;
        let want = JoinGroupResponse::default().with_error_code(InvalidSessionTimeout.code());
        assert_eq!(
            refused,
            want.with_protocol_name(no_protocol.clone()),
            "v{version}"
        );

        let mut joined = node.send(version, request.clone()).await;
        if version >= 4 {
            assert_eq!(
                (joined.error_code, joined.protocol_name),
                (MemberIdRequired.code(), no_protocol)
            );
            joined = node
                .send(version, request.with_member_id(joined.member_id))
                .await;
        }
        assert!(joined.member_id.starts_with("client-"));
        assert_eq!(
            (joined.error_code, joined.generation_id),
            (0, 1),
            "v{version}"
        );
        assert_eq!(joined.protocol_name.as_deref(), Some("range"));
        assert_eq!(
            joined.protocol_type.as_deref(),
            (version >= 7).then_some("consumer")
        );
        let [member] = joined.members.try_into().unwrap();
        assert_eq!([&member.member_id, &joined.leader], [&joined.member_id; 2]);
        assert_eq!(
            (member.group_instance_id, member.metadata),
            (None, SUBSCRIPTION)
        );

        if version >= 5 {
            let group = format!("static-{version}");
            let old_id = node.occupy(&group).await;
            let request = join(&group).with_group_instance_id(Some("i".into()));
            let back = node.send(version, request).await;
            assert_eq!(
                (back.generation_id, back.skip_assignment),
                (1, version >= 9)
            );
            assert_eq!(
                back.leader,
                if version >= 9 { back.member_id } else { old_id }
            );
        }
    }
}

#[tokio::test]
async fn sync_group_at_every_version() {
    let node = Node::start().await;
    for version in Api::SyncGroup.versions() {
        let group = format!("sync-{version}");
        let request = sync(&group, &node.send(3, join(&group)).await.member_id);
        let failed = |error: ErrorCode| SyncGroupResponse::default().with_error_code(error.code());
        let stale = node
            .send(version, request.clone().with_generation_id(0))
            .await;
        assert_eq!(stale, failed(IllegalGeneration), "v{version}");
        if version >= 5 {
            let unnamed = node
                .send(version, request.clone().with_protocol_name(None))
                .await;
            assert_eq!(unnamed, failed(InconsistentGroupProtocol));
        }
        let synced = node.send(version, request).await;
        assert_eq!((synced.error_code, synced.assignment), (0, "share".into()));
        assert_eq!(
            synced.protocol_name.as_deref(),
            (version >= 5).then_some("range")
        );
    }
}

#[tokio::test]
async fn heartbeat_at_every_version() {
    let node = Node::start().await;
    let member_id = node.occupy("heartbeat").await;
    for version in Api::Heartbeat.versions() {
        let stranger = if version >= 3 {
            FencedInstanceId
        } else {
            UnknownMemberId
        };
        for (group, member_id, want) in [
            ("heartbeat", &*member_id, 0),
            ("heartbeat", "stranger", stranger.code()),
            ("unknown", &member_id, UnknownMemberId.code()),
            ("", &member_id, InvalidGroupId.code()),
        ] {
            let request = HeartbeatRequest::default()
                .with_group_id(group_id(group))
                .with_member_id(text(member_id))
                .with_group_instance_id((version >= 3).then(|| "i".into()))
                .with_generation_id(1);
            assert_eq!(
                node.send(version, request).await.error_code,
                want,
                "v{version}"
            );
        }
    }
}

#[tokio::test]
async fn leave_group_at_every_version() {
    let node = Node::start().await;
    for version in Api::LeaveGroup.versions() {
        let group = format!("leave-{version}");
        let member_id = node.occupy(&group).await;
        let request = match version {
            ..3 => LeaveGroupRequest::default().with_member_id(member_id),
            3.. => LeaveGroupRequest::default()
                .with_members(vec![MemberIdentity::default().with_member_id(member_id)]),
        };
        let gone = UnknownMemberId.code();
        for (group, want) in [(&*group, 0), (&group, gone), ("unknown", gone)] {
            let left = node
                .send(version, request.clone().with_group_id(group_id(group)))
                .await;
            let members = left.members.into_iter();
            let members: Vec<_> = members
                .map(|it| (it.error_code, it.group_instance_id))
                .collect();
            match version {
                ..3 => assert_eq!((left.error_code, members), (want, vec![])),
                3.. => assert_eq!((left.error_code, members), (0, vec![(want, None)])),
            }
        }
        let unnamed = node.send(version, request).await;
        assert_eq!(
            (unnamed.error_code, unnamed.members.len()),
            (InvalidGroupId.code(), 0)
        );
    }
}
