//! The messages that a client sends.
//!
//! Those of the two query flows are read here, in place. Besides being sent for each job, they hold
//! names and SQL, and pgwire's decoders replace bad UTF-8 in those without a word, and accept a string
//! that never ends. pgwire decodes all the others.

use crate::postgres::session::Formats;
use crate::queue::job::Timestamp;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::statement::Parameter;
use crate::sql::value::{Style, Type, Value, read_binary, text};
use bytes::BytesMut;
use pgwire::messages::{DecodeContext, Message, ProtocolVersion};

/// Has pgwire decode a message's body, which is all that follows its length.
pub fn decode<M: Message>(body: &[u8]) -> Result<M> {
    let context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
    M::decode_body(&mut BytesMut::from(body), body.len() + size_of::<u32>(), &context)
        .map_err(|_| Refusal::malformed("invalid message format"))
}

/// What is left of a message's body.
pub struct Fields<'a>(pub &'a [u8]);

fn cut_short() -> Refusal {
    Refusal::malformed("insufficient data left in message")
}

impl<'a> Fields<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(cut_short)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(|_| cut_short())
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn count(&mut self) -> Result<usize> {
        self.array().map(|bytes| u16::from_be_bytes(bytes).into())
    }

    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        let string = std::ffi::CStr::from_bytes_until_nul(self.0)
            .map_err(|_| Refusal::malformed("invalid string in message"))?;
        self.bytes(string.count_bytes() + 1)?;
        text::decode(string.to_bytes())
    }

    pub fn end(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Refusal::malformed("invalid message format")) }
    }

    /// The types that a Parse declares.
    pub fn types(&mut self) -> Result<Vec<Type>> {
        let count = self.count()?;
        let read = |_| match self.int()?.cast_unsigned() {
            0 => Ok(Type::UNKNOWN),
            oid => Type::from_oid(oid).ok_or_else(|| {
                Refusal::unsupported(
                    format!("a parameter of the type with OID {oid}"),
                    "Send the value as text.",
                )
            }),
        };
        (0..count).map(read).collect()
    }

    pub fn formats(&mut self) -> Result<Formats> {
        let codes = (0..self.count()?).map(|_| match self.count()? {
            code @ (0 | 1) => Ok(code == 1),
            code => Err(Refusal::new(
                SqlState::INVALID_PARAMETER,
                format!("unsupported format code: {code}"),
                "Use 0 for text and 1 for binary.",
            )),
        });
        codes.collect::<Result<_>>().map(Formats)
    }

    /// The formats and values of a Bind.
    pub fn parameters(
        &mut self,
        expected: &[Parameter],
        style: &Style,
        now: Timestamp,
    ) -> Result<Vec<Value>> {
        let (formats, count) = (self.formats()?, self.count()?);
        if !formats.fits(count) {
            return Err(Refusal::malformed(format!(
                "bind message has {} parameter formats but {count} parameters",
                formats.0.len()
            )));
        }
        if count != expected.len() {
            let message = format!(
                "bind message supplies {count} parameters, but the statement requires {}",
                expected.len()
            );
            return Err(Refusal::new(
                SqlState::PROTOCOL_VIOLATION,
                message,
                "Give one value for each of $1, $2 and so on.",
            ));
        }
        let mut values = Vec::with_capacity(count);
        for (index, &Parameter { ty, is_lossy }) in expected.iter().enumerate() {
            let value = match self.int()? {
                -1 => Ok(Value::Null),
                length => match self.bytes(usize::try_from(length).map_err(|_| cut_short())?)? {
                    bytes if is_lossy && ty.is_string() => Ok(text::decode_lossily(bytes).into()),
                    bytes if formats.is_binary(index) => read_binary(bytes, ty),
                    bytes => {
                        text::decode(bytes).and_then(|string| text::parse(string, ty, style, now))
                    }
                },
            };
            values
                .push(value.map_err(|refusal| {
                    refusal.with_context(format!("parameter ${}", index + 1))
                })?);
        }
        Ok(values)
    }
}
