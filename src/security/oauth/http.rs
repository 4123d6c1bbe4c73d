//! Reads a small document from a file, or by one HTTP request.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_lite::future::poll_fn;
use httparse::Status;

use crate::config::{HttpUrl, Url};
use crate::runtime::{Disk, Runtime, Work};
use crate::security::TlsConnector;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESPONSE: usize = 1 << 20;
const MAX_HEADERS: usize = 100;
/// A read that hangs keeps its thread after the caller has given up.
const MAX_FILE_READS: usize = 64;

pub struct UrlReader {
    pub location: Url,
    pub max_response: usize,
    tls: Option<TlsConnector>,
    /// Each read of the file holds a clone until it returns.
    file_reads: Arc<()>,
}

/// Makes the request a POST.
pub struct PostForm {
    pub authorization: String,
    pub body: String,
}

impl UrlReader {
    /// Blocks.
    pub fn load(location: &Url, disk: &dyn Disk) -> Result<Self, String> {
        let tls = if let Url::Web(address) = location { address.tls.as_ref() } else { None };
        Ok(Self {
            location: location.clone(),
            max_response: MAX_RESPONSE,
            tls: tls.map(|tls| TlsConnector::load(tls, disk)).transpose()?,
            file_reads: Arc::default(),
        })
    }

    pub async fn read(
        &self,
        runtime: &(dyn Runtime + 'static),
        form: Option<PostForm>,
    ) -> io::Result<Vec<u8>> {
        let reading = async {
            match &self.location {
                Url::File(_) if Arc::strong_count(&self.file_reads) > MAX_FILE_READS => {
                    Err(io::Error::other("earlier reads of the file have not returned"))
                }
                Url::File(path) => {
                    let disk = runtime.disk();
                    let path = path.clone();
                    let counted = self.file_reads.clone();
                    runtime.offload(Work::Secrets, move || (disk.read(&path), counted)).await.0
                }
                Url::Web(address) => self.ask(runtime, address, request(address, form).as_bytes()).await,
            }
        };
        runtime.before(runtime.now() + TIMEOUT, reading).await.unwrap_or(Err(io::ErrorKind::TimedOut.into()))
    }

    async fn ask(
        &self,
        runtime: &(dyn Runtime + 'static),
        HttpUrl { endpoint, .. }: &HttpUrl,
        mut request: &[u8],
    ) -> io::Result<Vec<u8>> {
        let mut socket = runtime.connect(&endpoint.host, endpoint.port).await?;
        if let Some(tls) = &self.tls {
            socket = tls.connect(runtime, socket, &endpoint.host).await?;
        }
        while !request.is_empty() {
            request = &request[poll_fn(|cx| socket.poll_write(cx, request, false)).await?..];
        }
        let mut received = BytesMut::new();
        while received.len() <= self.max_response {
            let has_ended = poll_fn(|cx| socket.poll_read(cx, &mut received, 64 << 10)).await? == 0;
            match body(&received, has_ended).map_err(io::Error::other)? {
                Some(body) => return Ok(body),
                None if has_ended => return Err(io::ErrorKind::UnexpectedEof.into()),
                None => {}
            }
        }
        Err(io::Error::other(format!("the response is over {} MiB", self.max_response >> 20)))
    }
}

fn request(HttpUrl { authority, target, .. }: &HttpUrl, form: Option<PostForm>) -> String {
    let rest =
        format!("{target} HTTP/1.1\r\nHost: {authority}\r\nAccept: application/json\r\nConnection: close");
    let Some(PostForm { authorization, body }) = form else { return format!("GET {rest}\r\n\r\n") };
    format!(
        "POST {rest}\r\nAuthorization: {authorization}\r\nContent-Type: application/x-www-form-urlencoded\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}

/// The body of a successful response, or `None` until all of it has come.
pub fn body(received: &[u8], has_ended: bool) -> Result<Option<Vec<u8>>, String> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    let head = response.parse(received).map_err(|error| format!("the response is not HTTP: {error}"))?;
    let Status::Complete(head) = head else { return Ok(None) };
    if let Some(status) = response.code.filter(|&status| status != 200) {
        return Err(format!("the response has the status {status}"));
    }
    let header = |name: &str| response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    let rest = &received[head..];
    if header("Transfer-Encoding").is_some() {
        return unchunk(rest);
    }
    let Some(length) = header("Content-Length") else { return Ok(has_ended.then(|| rest.to_vec())) };
    let length = str::from_utf8(length.value).ok().and_then(|length| length.parse::<usize>().ok());
    Ok(rest.get(..length.ok_or("the response's length is not a number")?).map(<[u8]>::to_vec))
}

fn unchunk(mut rest: &[u8]) -> Result<Option<Vec<u8>>, String> {
    let mut body = Vec::new();
    loop {
        let size = httparse::parse_chunk_size(rest).map_err(|_| "a chunk of the response is malformed")?;
        let Status::Complete((start, size)) = size else { return Ok(None) };
        if size == 0 {
            return Ok(Some(body));
        }
        let chunk = usize::try_from(size).ok().and_then(|size| rest[start..].split_at_checked(size));
        let Some((chunk, [_, _, after @ ..])) = chunk else { return Ok(None) };
        body.extend_from_slice(chunk);
        rest = after;
    }
}
