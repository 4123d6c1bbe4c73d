//! Fuzzes the rules that map certificates to names, a certificate's subject, and PEM.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::names::{self, PrincipalMapper};
use super::stores;
use crate::fuzz::{Parser, texts};

/// The rules, and on a second line a subject.
pub const MAPPING_RULES: Parser = Parser {
    check: rules,
    seeds: || {
        texts(["DEFAULT\nCN=a", "RULE:^CN=(.*?),OU=(\\w+)\\/.*$/$1@$2\\$/L, RULE:a//U,DEFAULT\nCN=Al,OU=b/c"])
    },
};
/// The last byte of an attribute's type, its value's tag, and the value.
pub const SUBJECT: Parser = Parser {
    check: subject,
    seeds: || texts(["\x03\x0c a,CN=é+\\ ", "\x0a\x1e\0a\0,", "\x06\x14#a", "\x05\x13123"]),
};
pub const PEM: Parser = Parser { check: pem, seeds: || vec![pem_seed().into()] };

fn rules(input: &[u8]) -> bool {
    let Some((text, subject)) = str::from_utf8(input).ok().and_then(|it| it.split_once('\n')) else {
        return false;
    };
    // Long patterns and counted repeats would spend the fuzzer's time in the `regex-lite` crate.
    if input.len() > 128 || text.contains('{') {
        return false;
    }
    let Ok(rules) = PrincipalMapper::parse(text) else { return false };
    let name = rules.apply(subject);
    if !text.trim().is_empty() && !text.trim_end().ends_with(',') {
        let with_default = PrincipalMapper::parse(&format!("{text},DEFAULT")).unwrap();
        assert_eq!(with_default.apply(subject).as_deref(), Some(name.as_deref().unwrap_or(subject)));
    }
    name.is_some()
}

/// One attribute can never pass for several, or its holder could take another's name.
fn subject(input: &[u8]) -> bool {
    let Some((&[kind, tag], value)) = input.split_first_chunk() else { return false };
    let attribute = der(0x30, &[&der(6, &[&[0x55, 4, kind]]), &der(tag, &[value])]);
    let Some(subject) = names::subject(&certificate(&der(0x30, &[&der(0x31, &[&attribute])]))) else {
        return false;
    };
    let mut rest = subject.split_once('=').expect("the attribute is not left out").1.chars();
    while let Some(character) = rest.next() {
        assert!(!",+=".contains(character), "{subject:?}");
        if character == '\\' {
            rest.next().expect("something is escaped");
        }
    }
    true
}

/// The least that parses. Nothing here checks its key or signature.
fn certificate(name: &[u8]) -> Vec<u8> {
    let algorithm = der(0x30, &[&der(6, &[&[0x2b, 0x65, 0x70]])]);
    let bits = der(3, &[&[0, 1]]);
    let serial = der(2, &[&[1]]);
    let time = der(0x17, &[b"250101000000Z"]);
    let validity = der(0x30, &[&time, &time]);
    let key = der(0x30, &[&algorithm, &bits]);
    der(
        0x30,
        &[&der(0x30, &[&serial, &algorithm, &der(0x30, &[]), &validity, name, &key]), &algorithm, &bits],
    )
}

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    let length = match (body.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => vec![short],
        [0, low] => vec![0x81, low],
        [high, low] => vec![0x82, high, low],
    };
    [vec![tag], length, body].concat()
}

fn pem(input: &[u8]) -> bool {
    // The other format is a crate's to parse.
    if !str::from_utf8(input).is_ok_and(|text| text.contains("-----BEGIN ")) {
        return false;
    }
    let Ok(certificates) = stores::certificates(input, None) else { return false };
    let again: String = certificates.iter().map(|it| block("CERTIFICATE", it)).collect();
    assert_eq!(stores::certificates(again.as_bytes(), None).as_ref(), Ok(&certificates));
    stores::key_and_chain(input, None, None).inspect(|(_, chain)| assert_eq!(*chain, certificates)).is_ok()
}

fn block(label: &str, bytes: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(bytes))
}

fn pem_seed() -> String {
    ["CERTIFICATE", "EC PRIVATE KEY", "ENCRYPTED PRIVATE KEY", "CERTIFICATE"]
        .map(|it| block(it, b"0123"))
        .concat()
}
