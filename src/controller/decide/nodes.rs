//! Registers nodes. The first to register founds the cluster.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use uuid::Uuid;

use super::Decision;
use crate::controller::request::{NewBroker, Reply};
use crate::metadata::{Broker, Image, Record};
use crate::types::{ErrorCode, Refusal};

pub fn register(new: &NewBroker, image: &Image, fresh_id: Uuid) -> Decision {
    let mut records = Vec::new();
    match (image.cluster_id(), new.cluster_id.as_deref()) {
        (None, Some(id)) => records.push(Record::FoundCluster { id: id.into() }),
        (None, None) => records.push(Record::FoundCluster {
            id: URL_SAFE_NO_PAD.encode(fresh_id).into(),
        }),
        (Some(stored), Some(configured)) if stored != configured => {
            return Err(Refusal::new(
                ErrorCode::InconsistentClusterId,
                format!(
                    "the cluster id is set to {configured:?}, but the data directory belongs to \
                     cluster {stored:?}"
                ),
            ));
        }
        (Some(_), _) => {}
    }
    let epoch = image.next_broker_epoch();
    records.push(Record::RegisterBroker(Arc::new(Broker {
        registration: new.registration.clone(),
        epoch,
        directory: new.directory,
    })));
    Ok((records, Reply::Registered(epoch)))
}
