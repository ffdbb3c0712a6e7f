//! Changes users and ACLs.

use super::{Decision, done};
use crate::controller::request::Reply;
use crate::metadata::acl::{Acl, AclFilter};
use crate::metadata::{Credential, Image, Record, UserChange};
use crate::types::{ErrorCode, Refusal};

const ACLS_MAX: usize = 100_000;
const USERS_MAX: usize = 100_000;
const USER_BYTES_MAX: usize = 255;
const SALT_BYTES_MAX: usize = 255;

pub fn add_acl(acl: &Acl, image: &Image) -> Decision {
    acl.check()?;
    if image.acls().contains(acl) {
        return done([]);
    }
    if image.acls().count() >= ACLS_MAX {
        let message = format!("A cluster may have at most {ACLS_MAX} ACLs.");
        return Err(Refusal::new(ErrorCode::PolicyViolation, message));
    }
    done([Record::AddAcl(acl.clone())])
}

pub fn remove_acls(filter: &AclFilter, image: &Image) -> Decision {
    let removed = Vec::from_iter(image.acls().matching(filter).cloned());
    let record = (!removed.is_empty()).then(|| Record::RemoveAcls(filter.clone()));
    Ok((Vec::from_iter(record), Reply::Removed(removed)))
}

pub fn change_user(change: &UserChange, image: &Image) -> Decision {
    let (users, name) = (image.users(), &change.name);
    let unacceptable = |message| Err(Refusal::new(ErrorCode::UnacceptableCredential, message));
    let iterations = Credential::ITERATIONS;
    match &change.credential {
        _ if !(1..=USER_BYTES_MAX).contains(&name.len()) => {
            unacceptable(format!("A user's name has 1 to {USER_BYTES_MAX} bytes."))
        }
        Some(credential) if !iterations.contains(&credential.iterations) => {
            let (min, max) = iterations.into_inner();
            unacceptable(format!("A credential has {min} to {max} iterations."))
        }
        Some(credential) if !(1..=SALT_BYTES_MAX).contains(&credential.salt.len()) => {
            unacceptable(format!("A salt has 1 to {SALT_BYTES_MAX} bytes."))
        }
        Some(_) if !users.contains(name) && users.names().len() >= USERS_MAX => {
            let message = format!("A cluster may have at most {USERS_MAX} users.");
            Err(Refusal::new(ErrorCode::PolicyViolation, message))
        }
        None if users.credential(name, change.hash).is_none() => Err(Refusal::new(
            ErrorCode::ResourceNotFound,
            "The user has no such credential.",
        )),
        _ => done([Record::ChangeUser(change.clone())]),
    }
}
