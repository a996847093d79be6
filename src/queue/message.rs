//! The type of a job that came by a protocol which has none.

use super::validate;
use serde_json::value::RawValue;
use std::sync::{Arc, LazyLock};

static UNNAMED: LazyLock<Arc<str>> = LazyLock::new(|| "message".into());

/// The parts of a JSON object that name its task.
#[derive(serde::Deserialize)]
struct Names<'a> {
    /// Laravel's.
    #[serde(rename = "displayName")]
    display_name: Option<String>,
    /// Celery's has a `task`.
    #[serde(borrow)]
    headers: Option<&'a RawValue>,
}

#[derive(serde::Deserialize)]
struct Headers {
    task: String,
}

/// The name that a framework has given the task in this payload, or else `message`.
pub fn type_of(json: &str) -> Arc<str> {
    task_name(json).map_or_else(|| UNNAMED.clone(), Arc::from)
}

fn task_name(json: &str) -> Option<String> {
    let names: Names = from_object(json)?;
    let of_celery = || Some(from_object::<Headers>(names.headers?.get())?.task);
    let name = names.display_name.or_else(of_celery)?;
    (!name.is_empty() && validate::name(&name).is_ok()).then_some(name)
}

/// `None` unless the JSON is an object. serde would also read an array, by position.
pub fn from_object<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Option<T> {
    json.trim_ascii_start().starts_with('{').then(|| serde_json::from_str(json).ok())?
}
