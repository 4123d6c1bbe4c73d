//! What each fuzz target checks. This is a module of the library, in test and fuzz builds only. The
//! checks themselves are the files named `fuzz.rs`, beside their parsers.

use crate::coordinator::{group, transaction};
use crate::security::{oauth_fuzz, sasl, tls_fuzz};
use crate::{acl, cli, config, log, metadata, partition, quorum, server, wire};

const MIB: usize = 1 << 20;

// An input's first byte is an index into its target's parsers, so a new one goes at the end.

pub const REQUESTS: Target = Target {
    parsers: &[wire::fuzz::REQUEST, wire::fuzz::RESPONSE, group::fuzz::PATTERN, acl::fuzz::HOST],
    max_heap_bytes: 16 * MIB,
};

pub const BATCHES: Target = Target {
    parsers: &[
        wire::batch::fuzz::PRODUCED,
        wire::batch::fuzz::COMPRESSED,
        wire::batch::fuzz::STORED,
        partition::fuzz::COPIED,
    ],
    // Two batches are read side by side, each in up to 10 MiB.
    max_heap_bytes: 32 * MIB,
};

pub const SASL: Target = Target {
    parsers: &[
        sasl::fuzz::PLAIN,
        sasl::fuzz::SCRAM,
        sasl::fuzz::SCRAM_CHALLENGE,
        oauth_fuzz::OFFER,
        oauth_fuzz::TOKEN_HEADER,
        oauth_fuzz::TOKEN_CLAIMS,
        oauth_fuzz::KEY_SET,
        oauth_fuzz::GRANT,
        tls_fuzz::SUBJECT,
    ],
    max_heap_bytes: 16 * MIB,
};

pub const PROPERTIES: Target = Target {
    parsers: &[
        config::fuzz::SYNTAX,
        config::fuzz::FILE,
        config::fuzz::ENVIRONMENT,
        config::fuzz::BROKER,
        config::fuzz::TOPIC,
        config::fuzz::GROUP,
        config::fuzz::JAAS,
        config::fuzz::INITIAL_USERS,
        config::fuzz::URL,
        tls_fuzz::MAPPING_RULES,
        tls_fuzz::PEM,
    ],
    max_heap_bytes: 16 * MIB,
};

pub const HTTP: Target = Target {
    parsers: &[server::http::fuzz::REQUEST, server::http::fuzz::ENDLESS, oauth_fuzz::RESPONSE],
    max_heap_bytes: MIB,
};

pub const DISK: Target = Target {
    parsers: &[
        partition::fuzz::DIRECTORY,
        partition::fuzz::snapshot::SNAPSHOT,
        quorum::fuzz::FILE,
        quorum::fuzz::RECORDS,
        metadata::fuzz::RECORDS,
        group::fuzz::LOG,
        group::fuzz::EMBEDDED,
        transaction::fuzz::LOG,
        cli::dump_log::fuzz::FILE,
        log::journal::fuzz::BLOCK,
    ],
    // dump-log holds a record of 16 MiB, and a copy to print.
    max_heap_bytes: 64 * MIB,
};

pub struct Target {
    parsers: &'static [Parser],
    pub max_heap_bytes: usize,
}

pub(crate) struct Parser {
    /// Panics if a property does not hold. Returns whether the input was valid.
    pub check: fn(&[u8]) -> bool,
    /// Valid inputs.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

impl Target {
    /// Returns whether the input was valid.
    pub fn run(&self, input: &[u8]) -> bool {
        let Some((&index, input)) = input.split_first() else { return false };
        self.parsers.get(usize::from(index)).is_some_and(|parser| (parser.check)(input))
    }

    pub fn seeds(&self) -> Vec<Vec<u8>> {
        let of = |(index, parser): (u8, &Parser)| {
            (parser.seeds)().into_iter().map(move |seed| [vec![index], seed].concat())
        };
        (0..).zip(self.parsers).flat_map(of).collect()
    }
}

/// Divides an input into parts. Unlike a length, it stays right when the fuzzer inserts or removes bytes.
#[derive(Clone, Copy)]
pub(crate) struct Separator(pub &'static [u8; 4]);

impl Separator {
    pub fn split_once(self, input: &[u8]) -> Option<(&[u8], &[u8])> {
        let at = input.array_windows().position(|window| is_same(window, self.0))?;
        Some((&input[..at], &input[at + self.0.len()..]))
    }

    pub fn split(self, mut input: &[u8]) -> Vec<&[u8]> {
        let mut parts = Vec::new();
        while let Some((part, rest)) = self.split_once(input) {
            parts.push(part);
            input = rest;
        }
        parts.push(input);
        parts
    }

    pub fn join(self, parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
        Vec::from_iter(parts).join(&self.0[..])
    }
}

/// As numbers, since the fuzzer intercepts each `memcmp`.
fn is_same(a: &[u8; 4], b: &[u8; 4]) -> bool {
    u32::from_ne_bytes(*a) == u32::from_ne_bytes(*b)
}

pub(crate) fn texts<const N: usize>(texts: [&str; N]) -> Vec<Vec<u8>> {
    texts.map(Vec::from).into()
}

#[cfg(test)]
#[path = "replay.rs"]
mod replay;
