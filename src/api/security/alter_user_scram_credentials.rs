//! AlterUserScramCredentials, v0 (KIP-554). As in Kafka, a request makes one change to a user.

use kafka_protocol::messages::alter_user_scram_credentials_request::ScramCredentialUpsertion;
use kafka_protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use kafka_protocol::messages::{
    AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse,
};
use kafka_protocol::protocol::StrBytes;

use crate::api::Context;
use crate::api::items::{Distinct, carry_out, distinct};
use crate::broker::Admin;
use crate::metadata::UserChange;
use crate::security::sasl::keys::Salted;
use crate::types::{ErrorCode, Refusal, ScramHash};

/// A user, a mechanism, and the credential unless it is to go.
type Asked<'a> = (&'a StrBytes, i8, Option<&'a ScramCredentialUpsertion>);

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let deletions = request
        .deletions
        .iter()
        .map(|it| (&it.name, it.mechanism, None));
    let upsertions = request
        .upsertions
        .iter()
        .map(|it| (&it.name, it.mechanism, Some(it)));
    let asked: Vec<Asked> = deletions.chain(upsertions).collect();
    let asked = distinct(&asked, |(name, ..)| *name);
    let change = |changes| admin.change_users(&cx.principal, changes);
    let outcomes = carry_out(asked.iter().map(convert).collect(), change).await;
    let results = asked.iter().zip(outcomes).map(|(asked, outcome)| {
        AlterUserScramCredentialsResult::default()
            .with_user(asked.item.0.clone())
            .with_error_code(Refusal::code_of(&outcome))
            .with_error_message(Refusal::message_of(&outcome))
    });
    AlterUserScramCredentialsResponse::default().with_results(results.collect())
}

fn convert(asked: &Distinct<Asked>) -> Result<UserChange, Refusal> {
    if asked.repeated {
        let message = "A request may make only one change to a user.";
        return Err(Refusal::new(ErrorCode::DuplicateResource, message));
    }
    let (name, mechanism, upsertion) = *asked.item;
    let hash = ScramHash::from_wire(mechanism).ok_or(ErrorCode::UnsupportedSaslMechanism)?;
    let salted = upsertion.map(|given| Salted {
        hash,
        salt: given.salt.to_vec(),
        iterations: given.iterations.try_into().unwrap_or(0),
        bytes: given.salted_password.to_vec(),
    });
    Ok(UserChange {
        name: name.as_str().into(),
        hash,
        credential: salted.as_ref().map(Salted::credential),
    })
}
