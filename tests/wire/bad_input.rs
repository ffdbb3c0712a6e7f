use kafka_protocol::messages::ApiVersionsRequest;
use klamm::protocol::Api;

use super::*;

fn frame(key: i16, version: i16, rest: &[u8]) -> Vec<u8> {
    let length = (8 + rest.len() as i32).to_be_bytes();
    [
        &length[..],
        &key.to_be_bytes(),
        &version.to_be_bytes(),
        &[0; 4],
        rest,
    ]
    .concat()
}

#[test]
fn a_bad_frame_closes_its_connection_and_no_other() {
    let node = Node::ephemeral().unwrap();
    let mut bystander = Wire::to(&node);
    for (case, bytes) in [
        ("empty", vec![0; 4]),
        ("negative length", vec![0xff; 4]),
        ("too long", b"GET / HTTP/1.1\r\n\r\n".to_vec()),
        ("unknown key", frame(999, 0, &[0xff, 0xff])),
        ("Produce v2", frame(0, 2, &[0xff, 0xff])),
        (
            "two billion topics",
            frame(3, 1, &[0xff, 0xff, 0x7f, 0xff, 0xff, 0xff]),
        ),
    ] {
        let mut wire = Wire::to(&node);
        wire.0.write_all(&bytes).unwrap();
        assert_eq!(wire.frame(), None, "{case}");
    }
    bystander.0.write_all(&frame(18, 99, b"anything")).unwrap();
    assert_eq!(bystander.receive::<ApiVersionsRequest>(0).error_code, 35);
    assert_eq!(
        bystander.call(0, &ApiVersionsRequest::default()).error_code,
        0
    );
}

/// Small numbers often make a body that decodes, and so reach the handlers.
#[test]
fn random_bodies_never_stop_the_node() {
    let node = Node::ephemeral().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut answered = 0;
    for api in Api::ALL {
        for version in api.versions().flat_map(|version| [version; 12]) {
            let mut body = vec![0, 0];
            let mut byte = || *random.choice(&[0, 0, 0, 0, 1, 1, 2, 0xff]).unwrap();
            body.extend(std::iter::repeat_with(&mut byte).take(120));
            let mut wire = Wire::to(&node);
            wire.0.write_all(&frame(api.key(), version, &body)).unwrap();
            wire.0.shutdown(std::net::Shutdown::Write).unwrap();
            answered += usize::from(wire.frame().is_some());
        }
    }
    assert!(answered > 50, "{answered}");
    Wire::to(&node).create("still-serving", 1, &[]);
    node.stop().unwrap();
}
