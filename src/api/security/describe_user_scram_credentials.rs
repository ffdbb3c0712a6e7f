//! DescribeUserScramCredentials, v0 (KIP-554).

use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use crate::api::items::distinct;
use crate::api::{Context, text};
use crate::broker::Admin;
use crate::metadata::Users;
use crate::types::{ErrorCode, Refusal, ScramHash};

pub async fn handle(
    admin: &Admin,
    cx: &Context,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let users = admin.users(&cx.principal);
    let answer = |name: &str, repeated| {
        let found = users
            .as_ref()
            .map_err(Refusal::clone)
            .and_then(|users| match repeated {
                true => Err(Refusal::new(
                    ErrorCode::DuplicateResource,
                    "The user is named twice.",
                )),
                false => credentials(users, name),
            });
        DescribeUserScramCredentialsResult::default()
            .with_user(text(name))
            .with_error_code(Refusal::code_of(&found))
            .with_error_message(Refusal::message_of(&found))
            .with_credential_infos(found.unwrap_or_default())
    };
    let asked = distinct(request.users.as_deref().unwrap_or_default(), |user| {
        &user.name
    });
    let all = (users.iter().flat_map(Users::names)).take_while(|_| asked.is_empty());
    let results = (all.map(|name| answer(name, false)))
        .chain(asked.iter().map(|it| answer(&it.item.name, it.repeated)));
    DescribeUserScramCredentialsResponse::default()
        .with_error_code(Refusal::code_of(&users))
        .with_error_message(Refusal::message_of(&users))
        .with_results(results.collect())
}

fn credentials(users: &Users, name: &str) -> Result<Vec<CredentialInfo>, Refusal> {
    if !users.contains(name) {
        return Err(Refusal::new(
            ErrorCode::ResourceNotFound,
            "No such user is stored.",
        ));
    }
    let info = |hash| {
        let iterations = users.credential(name, hash)?.iterations;
        let info = CredentialInfo::default().with_mechanism(hash as i8);
        Some(info.with_iterations(iterations as i32))
    };
    Ok(ScramHash::ALL.into_iter().filter_map(info).collect())
}
