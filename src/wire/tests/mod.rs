mod encoder;
mod limits;
mod messages;
mod old_versions;
mod values;

use bytes::Bytes;

use super::{DecodeError, Decoder, Encoder, Message};

fn encode(message: &impl Message, version: i16) -> Bytes {
    let mut encoder = Encoder::default();
    message.encode(&mut encoder, version);
    encoder.into_bytes()
}

fn decode<M: Message>(bytes: &[u8], version: i16) -> Result<M, DecodeError> {
    M::decode(&mut Decoder::new(Bytes::copy_from_slice(bytes)), version)
}
