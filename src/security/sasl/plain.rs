//! The one message of PLAIN (RFC 4616).

use super::{Fault, MALFORMED, OTHER_IDENTITY};

pub fn encode(user: &str, password: &str) -> Vec<u8> {
    format!("\0{user}\0{password}").into()
}

/// The user and the password, neither of them empty.
pub fn parse(token: &[u8]) -> Result<(&str, &str), Fault> {
    let fields = str::from_utf8(token).or(Err(MALFORMED))?.splitn(4, '\0');
    match Vec::from_iter(fields)[..] {
        [_, "", _] | [_, _, ""] => Err(MALFORMED),
        [identity, user, password] if ["", user].contains(&identity) => Ok((user, password)),
        [_, _, _] => Err(OTHER_IDENTITY),
        _ => Err(MALFORMED),
    }
}
