use super::*;

const SECRET: &str = "klamm.peer.secret.file=s";

/// Where it listens, what it advertises and whom it joins.
fn peering(lines: &str) -> String {
    let peering = settings(lines).peering.unwrap();
    let join: Vec<_> = peering.join.iter().map(Address::to_string).collect();
    format!(
        "{} {} {}",
        peering.listen,
        peering.advertised,
        join.join(",")
    )
}

#[test]
fn our_settings_and_kafkas_describe_a_cluster() {
    let kafka = "node.id=2 listeners=PLAINTEXT://:9092,CONTROLLER://:9093";
    for (lines, want) in [
        ("klamm.peer.listen=a:1".into(), "a:1 a:1 "),
        (
            "klamm.peer.listen=:1 klamm.peer.advertise=b:2 klamm.peer.join=c:3,b:2".into(),
            "0.0.0.0:1 b:2 c:3,b:2",
        ),
        (
            format!("{kafka} controller.quorum.voters=2@b:2,3@c:3,1@a:1"),
            "0.0.0.0:9093 b:2 a:1,b:2,c:3",
        ),
        (
            format!(
                "{kafka} advertised.listeners=CONTROLLER://b:2 \
                 controller.quorum.bootstrap.servers=a:1,b:2"
            ),
            "0.0.0.0:9093 b:2 a:1,b:2",
        ),
    ] {
        assert_eq!(peering(&format!("{lines} {SECRET}")), want);
    }
    let alone = settings(&format!("{kafka} controller.quorum.voters=2@b:2"));
    assert_eq!(alone.peering, None);
}

#[test]
fn half_a_cluster_is_refused() {
    for (line, with, reason) in [
        ("klamm.peer.listen=a:1", "", "shared secret"),
        ("controller.quorum.voters=1@a:1,2@b:2", "", "shared secret"),
        ("controller.quorum.voters=11@a:1", "", "shared secret"),
        (
            "controller.quorum.bootstrap.servers=a:1,b:2",
            "",
            "shared secret",
        ),
        (
            "controller.quorum.voters=1@a:1,2@b:2",
            SECRET,
            "needs a port",
        ),
        ("controller.quorum.voters=a:1", SECRET, "id@host:port"),
        ("klamm.peer.join=a:1", SECRET, "needs a port"),
        ("klamm.peer.join=a", SECRET, "host:port"),
        (SECRET, "", "needs a port"),
        ("klamm.peer.listen=:1", SECRET, "--peer-advertise"),
    ] {
        let error = load(format!("{line}\n{with}"), "", "").unwrap_err();
        assert!(
            error.starts_with(line.split('=').next().unwrap()),
            "{error}"
        );
        assert!(error.contains(reason), "{error}");
    }
}
