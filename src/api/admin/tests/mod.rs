//! Each handler at every version that is served. Requests and responses pass through their
//! encodings, so a field that a version lacks fails the test.

mod cluster;
mod configs;
mod moves;
mod topics;

use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::TopicName;
use kafka_protocol::protocol::{Decodable, Encodable};

use super::text;
use crate::api::Context;
use crate::broker::admin::Admin;
use crate::config::Settings;
use crate::controller::{Controller, NewTopic};
use crate::env::SimDisk;
use crate::metadata::Registration;
use crate::protocol::Api;
use crate::types::ErrorCode::{self, *};
use crate::types::{Principal, TopicId};

struct Node {
    admin: Admin,
    controller: Controller,
}

impl Node {
    async fn start(pairs: &[(&str, &str)]) -> Self {
        Self::start_on(SimDisk::default(), pairs).await
    }

    async fn start_on(disk: SimDisk, pairs: &[(&str, &str)]) -> Self {
        let settings = Arc::new(Settings::from_pairs(pairs.iter().copied()).unwrap());
        let registration = Registration::new(&settings, [9092]);
        let on_image = Box::new(|_: &_, _| ());
        let starting = Controller::start(Arc::new(disk), settings.clone(), registration, on_image);
        let controller = starting.await.unwrap();
        let admin = Admin::new(&controller, settings);
        Self { admin, controller }
    }

    async fn create(&self, name: &str) -> TopicId {
        let (principal, topics) = (Principal::anonymous(), vec![NewTopic::named(name)]);
        let outcomes = self.admin.create_topics(&principal, topics, false).await;
        outcomes[0].as_ref().unwrap().id
    }

    async fn ask<Request: Encodable + Decodable, Response: Encodable + Decodable>(
        &self,
        handle: impl AsyncFn(&Admin, &Context, Request) -> Response,
        version: i16,
        request: Request,
    ) -> Response {
        let cx = Context::anonymous(version, "10.0.0.2:40000", "10.0.0.1:9092");
        let response = handle(&self.admin, &cx, over_the_wire(&request, version)).await;
        over_the_wire(&response, version)
    }
}

fn over_the_wire<T: Encodable + Decodable>(message: &T, version: i16) -> T {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, version).unwrap();
    T::decode(&mut Bytes::from(bytes), version).unwrap()
}

fn name(name: &str) -> TopicName {
    TopicName(text(name))
}

const OK: Option<ErrorCode> = None;

/// Compares the `error_code` of each item.
macro_rules! assert_codes {
    ($items:expr, $want:expr) => {
        let items = &$items;
        let codes = items.iter().map(|item| item.error_code);
        let codes: Vec<_> = codes.map(ErrorCode::try_from_code).collect();
        assert_eq!(codes, $want);
    };
}
use assert_codes;
