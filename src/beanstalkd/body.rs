//! A job's body is any bytes, and its payload is JSON. `meta` says how the one became the other.

use crate::queue::job::{Blob, Spec};
use crate::queue::message::{from_object, type_of};
use crate::queue::validate;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::de::IgnoredAny;
use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

/// Any body of this size fits a payload, in base64 if need be.
pub const MAX_JOB_BYTES: usize = 8 << 20;

static AS_TEXT: LazyLock<Arc<str>> = LazyLock::new(|| r#"{"encoding": "text"}"#.into());
static AS_BASE64: LazyLock<Arc<str>> = LazyLock::new(|| r#"{"encoding": "base64"}"#.into());

#[derive(serde::Deserialize)]
struct Meta<'a> {
    #[serde(borrow)]
    encoding: Cow<'a, str>,
}

/// Sets the spec's payload, meta and type.
pub fn store(body: &[u8], spec: &mut Spec) {
    // SQL's text cannot hold a zero byte.
    let text = str::from_utf8(body).ok().filter(|text| !text.contains('\0'));
    let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    // JSON that is too deep for queries to read is kept as text.
    if let Some(json) = text.filter(is_json).filter(|json| validate::is_shallow(json)) {
        (spec.payload, spec.meta) = (Blob::Inline(json.into()), None);
        spec.kind = type_of(json);
        return;
    }
    let quoted = text.map(|text| serde_json::Value::from(text).to_string());
    let (payload, meta) = match quoted.filter(|json| validate::document(json).is_ok()) {
        Some(json) => (json, &AS_TEXT),
        None => (format!("\"{}\"", BASE64_STANDARD.encode(body)), &AS_BASE64),
    };
    spec.kind = type_of(&payload);
    (spec.payload, spec.meta) = (Blob::Inline(payload.into()), Some(Arc::clone(meta)));
}

/// The payload must be loaded. It is the body itself, unless it is a string as `meta` describes.
pub fn of(spec: &Spec) -> Cow<'_, [u8]> {
    let json = spec.payload.text().map_or("", |json| json);
    let decoded = || {
        let meta: Meta = from_object(spec.meta.as_ref()?)?;
        let string: String = serde_json::from_str(json).ok()?;
        match &*meta.encoding {
            "text" => Some(string.into_bytes()),
            "base64" => BASE64_STANDARD.decode(string).ok(),
            _ => None,
        }
    };
    decoded().map_or(json.as_bytes().into(), Cow::from)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::queue::job::Timestamp;

    fn stored(body: &[u8]) -> Spec {
        let mut spec = Spec::new(Timestamp(0));
        store(body, &mut spec);
        spec
    }

    proptest::proptest! {
        #[test]
        fn any_body_comes_back_exactly(bytes: Vec<u8>, text in r#"[ "\\a1{}\[\]:,\n\x00é]{0,6}"#) {
            for body in [&bytes, text.as_bytes()] {
                let spec = stored(body);
                assert_eq!(of(&spec), body);
                serde_json::from_str::<IgnoredAny>(spec.payload.text().unwrap()).unwrap();
            }
        }
    }

    #[test]
    fn the_largest_body_fits_even_if_each_byte_needs_an_escape() {
        let body = vec![1; MAX_JOB_BYTES];
        let spec = stored(&body);
        assert_eq!(validate::document(spec.payload.text().unwrap()), Ok(()));
        assert!(of(&spec) == body);
    }

    #[test]
    fn json_that_is_too_deep_for_queries_is_text() {
        let nested = |depth| format!(r#"{}"\"[["{}"#, "[".repeat(depth), "]".repeat(depth));
        assert_eq!(stored(nested(200).as_bytes()).meta, None);
        assert_eq!(stored(nested(201).as_bytes()).meta, Some(AS_TEXT.clone()));
    }

    #[test]
    fn the_type_is_the_name_that_a_framework_gives() {
        for (body, kind) in [
            (r#"{"displayName":"App\\Jobs\\Mail"}"#, r"App\Jobs\Mail"),
            (r#"{"headers":{"task":"shop.charge"}}"#, "shop.charge"),
            (r#"{"displayName":7}"#, "message"),
            (r#"{"displayName":"a\u0000"}"#, "message"),
            (r#"["first", null]"#, "message"),
            ("displayName", "message"),
        ] {
            assert_eq!(&*stored(body.as_bytes()).kind, kind, "{body}");
        }
    }
}
