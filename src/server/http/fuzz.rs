//! Fuzzes the requests of the metrics endpoint.

use super::{HttpRoute, MAX_REQUEST_BYTES, route};
use crate::fuzz::{Parser, texts};

pub const REQUEST: Parser = Parser { check: request, seeds };
pub const ENDLESS: Parser = Parser { check: endless, seeds };

fn seeds() -> Vec<Vec<u8>> {
    texts([
        "GET /metrics HTTP/1.1\r\nHost: localhost:9644\r\nAccept: text/plain;q=0.5,*/*\r\n\r\n",
        "HEAD /metrics?name[]=up HTTP/1.0\n\n",
        "\r\nGET /metrics? HTTP/1.1\r\nContent-Length: 4\r\nEmpty:\r\n\r\nbody",
    ])
}

fn request(input: &[u8]) -> bool {
    let input = &input[..input.len().min(MAX_REQUEST_BYTES - 1)];
    let whole = route(input);
    for received in (0..input.len()).step_by(1 + input.len() / 16) {
        let early = route(&input[..received]);
        assert!(early.is_none() || early == whole, "the answer depends on how the bytes arrive");
    }
    let Some(HttpRoute::Served { with_body, .. }) = whole else { return false };
    let mut words = input.trim_ascii_start().split(|byte| b" ?".contains(byte));
    assert_eq!(words.next(), Some(if with_body { &b"GET"[..] } else { b"HEAD" }));
    assert!(matches!(words.next(), Some(b"/metrics" | b"/healthz" | b"/livez" | b"/readyz")));
    true
}

/// A client that repeats the second half of its input is answered by the time the buffer is full.
fn endless(input: &[u8]) -> bool {
    let (start, refrain) = input.split_at(input.len() / 2);
    let Some(times) = MAX_REQUEST_BYTES.checked_div(refrain.len()) else { return false };
    let sent = [start, &refrain.repeat(times + 1)].concat();
    matches!(route(&sent[..MAX_REQUEST_BYTES]).expect("a full buffer is answered"), HttpRoute::Served { .. })
}
