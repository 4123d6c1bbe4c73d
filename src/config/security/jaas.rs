//! The value of `sasl.jaas.config`: `Module flag name="value" ... ;`. No error repeats any of it, as it holds
//! passwords. Kafka's counterpart is `JaasConfig` (KIP-85).

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

use crate::config::secret::Secret;

const PACKAGE: &str = "org.apache.kafka.common.security.";
const MODULES: [&str; 3] =
    ["plain.PlainLoginModule", "scram.ScramLoginModule", "oauthbearer.OAuthBearerLoginModule"];
const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];
const FORM: &str = "use the form: MODULE required name=\"value\" name=\"value\";";

pub type JaasOptions = BTreeMap<String, Secret>;

enum Token {
    Text(String),
    Equals,
    End,
}

pub fn parse(text: &str) -> Result<JaasOptions, &'static str> {
    let tokens = tokens(text)?;
    let [Token::Text(module), Token::Text(flag), options @ .., Token::End] = &tokens[..] else {
        return Err(FORM);
    };
    if !module.strip_prefix(PACKAGE).is_some_and(|module| MODULES.contains(&module)) {
        return Err(
            "only Kafka's PlainLoginModule, ScramLoginModule and OAuthBearerLoginModule are supported",
        );
    }
    if !FLAGS.iter().any(|known| known.eq_ignore_ascii_case(flag)) {
        return Err(FORM);
    }
    let option = |option: &[Token]| match option {
        [Token::Text(name), Token::Equals, Token::Text(value)] => Ok((name.clone(), value.as_str().into())),
        _ => Err(FORM),
    };
    options.chunks(3).map(option).collect()
}

fn tokens(text: &str) -> Result<Vec<Token>, &'static str> {
    let mut tokens = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(first) = chars.next() {
        match first {
            '=' => tokens.push(Token::Equals),
            ';' => tokens.push(Token::End),
            '"' | '\'' => tokens.push(Token::Text(quoted(&mut chars, first).ok_or("a quote is not closed")?)),
            '/' if chars.next_if_eq(&'/').is_some() => while chars.next_if(|&c| c != '\n').is_some() {},
            '/' if chars.next_if_eq(&'*').is_some() => {
                while chars.next().is_some_and(|c| c != '*' || chars.next_if_eq(&'/').is_none()) {}
            }
            _ if first.is_whitespace() => {}
            _ => {
                let rest =
                    std::iter::from_fn(|| chars.next_if(|&c| !c.is_whitespace() && !"=;\"'".contains(c)));
                tokens.push(Token::Text([first].into_iter().chain(rest).collect()));
            }
        }
    }
    Ok(tokens)
}

fn quoted(chars: &mut Peekable<Chars<'_>>, quote: char) -> Option<String> {
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                other => other,
            },
            end if end == quote => return Some(text),
            other => other,
        });
    }
}
