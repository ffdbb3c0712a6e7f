//! The port for other nodes, and the secret that guards it.

use anyhow::{Context, Result};

use super::running::bind;
use crate::config::{Settings, text_file};
use crate::peer::{Port, Secret};

pub fn read_secret(settings: &Settings) -> Result<Option<Secret>> {
    let Some(peering) = &settings.peering else {
        return Ok(None);
    };
    let path = &peering.secret_file;
    let read = || Secret::parse(&text_file::read(path)?);
    (read().map(Some)).with_context(|| format!("cannot use the secret in {}", path.display()))
}

pub async fn open_port(settings: &Settings, secret: Option<Secret>) -> Result<Option<Port>> {
    let Some((peering, secret)) = settings.peering.as_ref().zip(secret) else {
        return Ok(None);
    };
    let (socket, bound) = bind(&peering.listen, "other nodes", "--peer-listen").await?;
    let mut advertised = peering.advertised.clone();
    if advertised.port == 0 {
        advertised.port = bound.port();
    }
    Ok(Some(Port {
        socket,
        advertised,
        secret,
    }))
}
