//! For tests: the storage, controller and replicas of a node that is a cluster of one.

use std::sync::Arc;

use super::Replicas;
use crate::config::Settings;
use crate::controller::Controller;
use crate::env::{SimDisk, wall_clock};
use crate::metadata::Registration;
use crate::metrics::Metrics;
use crate::storage::{Options, Storage, Threads};

pub struct LoneNode {
    pub replicas: Arc<Replicas>,
    pub controller: Controller,
    threads: Threads,
}

impl LoneNode {
    pub async fn start(disk: &SimDisk, settings: &Arc<Settings>, options: Options) -> Self {
        let disk = Arc::new(disk.clone());
        let storage = Storage::open(disk.clone(), options, fastrand::u64(..), wall_clock());
        let storage = Arc::new(storage.unwrap());
        let replicas = Arc::new(Replicas::new(storage.clone(), settings.clone()));
        let applying = replicas.clone();
        let on_image = Box::new(move |image: &_, _| applying.apply(image));
        let registration = Registration::new(settings, [9092]);
        let controller = Controller::start(disk, settings.clone(), registration, on_image);
        Self {
            replicas,
            controller: controller.await.unwrap(),
            threads: Threads::start(storage, Metrics::new().journal).unwrap(),
        }
    }

    pub async fn stop(self) {
        self.controller.stop().await;
        self.threads.stop().unwrap();
    }
}
