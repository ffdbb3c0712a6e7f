//! Java's syntax for login modules, in which Kafka's files name users. No error quotes the text,
//! since it holds passwords.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::vec::IntoIter;

use super::Hidden;

const MALFORMED: &str = "expected a login module, as in `org.apache.kafka.common.security.plain.\
                         PlainLoginModule required user_alice=\"password\";`";

/// Names and passwords.
pub type Logins = Vec<(String, Hidden)>;

struct Module {
    class: String,
    options: BTreeMap<String, String>,
}

#[derive(PartialEq)]
enum Token {
    Text(String),
    Mark(char),
}

type Tokens = Peekable<IntoIter<Token>>;

/// The users in a broker's `sasl.jaas.config`.
pub fn users(text: &str) -> Result<Logins, &'static str> {
    users_of(whole(text)?)
}

/// The users that a JAAS file has for one listener.
pub fn users_in_file(text: &str, listener: &str) -> Result<Logins, &'static str> {
    let (mut tokens, mut sections) = (tokens(text)?, BTreeMap::new());
    while let Some(Token::Text(name)) = tokens.next_if(|it| matches!(it, Token::Text(_))) {
        expect(&mut tokens, '{')?;
        sections.insert(name, modules(&mut tokens)?);
        expect(&mut tokens, '}')?;
        expect(&mut tokens, ';')?;
    }
    if tokens.next().is_some() {
        return Err(MALFORMED);
    }
    let own = sections.remove(&format!("{}.KafkaServer", listener.to_ascii_lowercase()));
    users_of(own.or(sections.remove("KafkaServer")).unwrap_or_default())
}

/// The name and password in a client's `sasl.jaas.config`.
pub(super) fn login(text: &str) -> Result<(String, Hidden), &'static str> {
    let mut options = whole(text)?.pop().ok_or(MALFORMED)?.options;
    let login = options.remove("username").zip(options.remove("password"));
    let (name, password) = login.ok_or("expected a username and a password")?;
    Ok((name, Hidden::new(password)))
}

fn users_of(modules: Vec<Module>) -> Result<Logins, &'static str> {
    let mut users = Logins::new();
    for Module { class, options } in modules {
        match class.strip_prefix("org.apache.kafka.common.security.") {
            Some("plain.PlainLoginModule") => {
                users.extend(options.into_iter().filter_map(|(key, password)| {
                    Some((key.strip_prefix("user_")?.into(), Hidden::new(password)))
                }))
            }
            // What it names is how Kafka's brokers log in to each other.
            Some("scram.ScramLoginModule") => {}
            _ => {
                return Err(
                    "Klamm cannot run a Java class: expected Kafka's PlainLoginModule or ScramLoginModule",
                );
            }
        }
    }
    Ok(users)
}

fn whole(text: &str) -> Result<Vec<Module>, &'static str> {
    let mut tokens = tokens(text)?;
    let modules = modules(&mut tokens)?;
    tokens.next().map_or(Ok(modules), |_| Err(MALFORMED))
}

fn modules(tokens: &mut Tokens) -> Result<Vec<Module>, &'static str> {
    let mut modules = Vec::new();
    while matches!(tokens.peek(), Some(Token::Text(_))) {
        let (class, _flag) = (text(tokens)?, text(tokens)?);
        let mut options = BTreeMap::new();
        while tokens.next_if_eq(&Token::Mark(';')).is_none() {
            let key = text(tokens)?;
            expect(tokens, '=')?;
            options.insert(key, text(tokens)?);
        }
        modules.push(Module { class, options });
    }
    Ok(modules)
}

fn text(tokens: &mut Tokens) -> Result<String, &'static str> {
    match tokens.next() {
        Some(Token::Text(text)) => Ok(text),
        _ => Err(MALFORMED),
    }
}

fn expect(tokens: &mut Tokens, mark: char) -> Result<(), &'static str> {
    (tokens.next_if_eq(&Token::Mark(mark)).map(drop)).ok_or(MALFORMED)
}

fn tokens(mut rest: &str) -> Result<Tokens, &'static str> {
    const MARKS: &str = "=;{}";
    let mut tokens = Vec::new();
    loop {
        rest = rest.trim_start();
        let mut characters = rest.chars();
        rest = match characters.next() {
            None => return Ok(tokens.into_iter().peekable()),
            Some('/') if rest.starts_with("//") => rest.split_once('\n').unwrap_or_default().1,
            Some('/') if rest.starts_with("/*") => rest[2..].split_once("*/").ok_or(MALFORMED)?.1,
            Some(mark) if MARKS.contains(mark) => {
                tokens.push(Token::Mark(mark));
                characters.as_str()
            }
            Some(quote @ ('"' | '\'')) => {
                let mut text = String::new();
                loop {
                    match characters.next().ok_or(MALFORMED)? {
                        '\\' => text.extend(characters.next()),
                        end if end == quote => break,
                        other => text.push(other),
                    }
                }
                tokens.push(Token::Text(text));
                characters.as_str()
            }
            Some(_) => {
                let end = rest.find(|c: char| c.is_whitespace() || MARKS.contains(c));
                let (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
                tokens.push(Token::Text(word.to_owned()));
                rest
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "org.apache.kafka.common.security.plain.PlainLoginModule required";

    fn shown(logins: Result<Logins, &str>) -> Option<String> {
        let show = |(name, password): &(String, Hidden)| format!("{name}={} ", password.reveal());
        Some(logins.ok()?.iter().map(show).collect())
    }

    #[test]
    fn users_are_read_in_each_of_javas_spellings() {
        for (options, want) in [
            (r#"username="a" password="b";"#, Some("")),
            (
                r#"user_a="x; y" user_b-c = 'z"' user_d=w;"#,
                Some(r#"a=x; y b-c=z" d=w "#),
            ),
            (
                "/* user_a=\"x\" */ // user_b=\"y\"\n user_c=\"//\\\"\";",
                Some("c=//\" "),
            ),
            (r#"user_a="x""#, None),
            (r#"user_a="x;"#, None),
            ("user_a;", None),
            ("; }", None),
            ("; com.example.Ldap required;", None),
        ] {
            let found = shown(users(&format!("{PLAIN} {options}")));
            assert_eq!(found.as_deref(), want, "{options}");
        }
    }

    #[test]
    fn a_listener_takes_its_own_section_or_else_the_common_one() {
        let file = format!(
            "KafkaServer {{ {PLAIN} user_a=1; }};\ninside.KafkaServer {{ {PLAIN} user_b=2; }};\n\
             Client {{ org.apache.zookeeper.server.auth.DigestLoginModule required user_c=3; }};"
        );
        assert_eq!(shown(users_in_file(&file, "INSIDE")).unwrap(), "b=2 ");
        assert_eq!(shown(users_in_file(&file, "OTHER")).unwrap(), "a=1 ");
    }
}
