//! Frames: a size, a header and a message. Kafka's counterparts are `RequestHeader` and `ResponseHeader`.

use super::{ApiKey, DecodeError, Decoder, Encoder, Field, Format, FrameTooLarge, Message, Str};

/// How many bytes a frame's size takes.
pub const SIZE_PREFIX: usize = 4;

/// How many bytes follow the size at the start of `buffer`, or `None` until the size has arrived.
pub fn frame_size(buffer: &[u8], max: usize) -> Result<Option<usize>, DecodeError> {
    let Some(prefix) = buffer.first_chunk::<SIZE_PREFIX>() else { return Ok(None) };
    let claimed = i32::from_be_bytes(*prefix);
    match usize::try_from(claimed) {
        Ok(size) if size <= max => Ok(Some(size)),
        _ => Err(DecodeError::InvalidLength(claimed.into())),
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RequestHeader {
    pub api_key: ApiKey,
    /// Not yet checked against the versions that are served.
    pub api_version: i16,
    pub correlation_id: i32,
    pub client_id: Option<Str>,
}

impl RequestHeader {
    /// Reads the header that follows a frame's size, and leaves `decoder` at the request.
    pub fn decode(decoder: &mut Decoder) -> Result<Self, DecodeError> {
        let key = i16::read(decoder, Format::PLAIN)?;
        let header = Self {
            api_key: ApiKey::from_code(key).ok_or(DecodeError::UnknownApi(key))?,
            api_version: Field::read(decoder, Format::PLAIN)?,
            correlation_id: Field::read(decoder, Format::PLAIN)?,
            client_id: Field::read(decoder, Format::PLAIN)?,
        };
        if header.api_key.is_flexible(header.api_version) {
            decoder.tagged_fields(&mut |_, _| Ok(()))?;
        }
        Ok(header)
    }

    /// Appends a whole frame: the size, this header and `request`.
    pub fn write_frame(&self, request: &impl Message, encoder: &mut Encoder) -> Result<(), FrameTooLarge> {
        encoder.frame(&|encoder| {
            self.api_key.code().write(encoder, Format::PLAIN);
            self.api_version.write(encoder, Format::PLAIN);
            self.correlation_id.write(encoder, Format::PLAIN);
            self.client_id.write(encoder, Format::PLAIN);
            if self.api_key.is_flexible(self.api_version) {
                encoder.begin_tagged_fields();
            }
            request.encode(encoder, self.api_version);
        })
    }

    /// The header of the response to this request.
    pub fn response(&self) -> ResponseHeader {
        let Self { api_key, api_version, correlation_id, .. } = *self;
        ResponseHeader { api_key, api_version, correlation_id }
    }
}

/// Only the correlation id is sent. The API and version, which both ends know, decide the layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ResponseHeader {
    pub api_key: ApiKey,
    pub api_version: i16,
    pub correlation_id: i32,
}

impl ResponseHeader {
    /// Reads the header that follows a frame's size, and leaves `decoder` at the response.
    pub fn decode(decoder: &mut Decoder, api_key: ApiKey, api_version: i16) -> Result<Self, DecodeError> {
        let header = Self { api_key, api_version, correlation_id: Field::read(decoder, Format::PLAIN)? };
        if header.has_tagged_fields() {
            decoder.tagged_fields(&mut |_, _| Ok(()))?;
        }
        Ok(header)
    }

    /// Appends a whole frame: the size, this header and `response`.
    pub fn write_frame(&self, response: &impl Message, encoder: &mut Encoder) -> Result<(), FrameTooLarge> {
        self.write_frame_with(|encoder| response.encode(encoder, self.api_version), encoder)
    }

    pub fn write_frame_with(
        &self,
        write_body: impl Fn(&mut Encoder),
        encoder: &mut Encoder,
    ) -> Result<(), FrameTooLarge> {
        encoder.frame(&|encoder| {
            self.correlation_id.write(encoder, Format::PLAIN);
            if self.has_tagged_fields() {
                encoder.begin_tagged_fields();
            }
            write_body(encoder);
        })
    }

    /// A client reads ApiVersions' header before it knows which version the broker answered in.
    fn has_tagged_fields(&self) -> bool {
        self.api_key != ApiKey::ApiVersions && self.api_key.is_flexible(self.api_version)
    }
}
