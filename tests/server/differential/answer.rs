//! What a server replies to one statement, and how two replies differ.

use itertools::Itertools;
use tokio_postgres::types::Type;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Text = 0,
    Binary = 1,
}

pub type Row = Vec<Option<Vec<u8>>>;

#[derive(Default)]
pub struct Answer {
    pub format: Format,
    pub parameter_types: Vec<u32>,
    /// Names and type OIDs.
    pub columns: Vec<(String, u32)>,
    pub rows: Vec<Row>,
    pub tag: String,
    /// The SQLSTATE and the message.
    pub error: Option<(String, String)>,
}

fn contrast(what: &str, ours: impl std::fmt::Debug, theirs: impl std::fmt::Debug) -> String {
    format!("{what}: jobwire {ours:?}, PostgreSQL {theirs:?}")
}

impl Answer {
    /// Keeps whether they are NULL.
    pub fn without_values_of(mut self, names: &[&str]) -> Self {
        for index in self.columns.iter().positions(|(name, _)| names.contains(&name.as_str())) {
            for value in self.rows.iter_mut().filter_map(|row| row[index].as_mut()) {
                value.clear();
            }
        }
        self
    }

    /// The first way in which this differs from PostgreSQL's answer.
    pub fn difference(&self, theirs: &Self, is_ordered: bool) -> Option<String> {
        match (&self.error, &theirs.error) {
            (None, None) => {}
            (Some(ours), Some(theirs)) if ours.0 == theirs.0 => return None,
            (ours, theirs) => return Some(contrast("error", ours, theirs)),
        }
        if self.parameter_types != theirs.parameter_types {
            return Some(contrast("parameters", &self.parameter_types, &theirs.parameter_types));
        }
        if self.columns != theirs.columns {
            return Some(contrast("columns", &self.columns, &theirs.columns));
        }
        if (&self.tag, self.rows.len()) != (&theirs.tag, theirs.rows.len()) {
            let (ours, theirs) = ((&self.tag, self.rows.len()), (&theirs.tag, theirs.rows.len()));
            return Some(contrast("tag and rows", ours, theirs));
        }
        let (mut our_rows, mut their_rows) = (self.rows.clone(), theirs.rows.clone());
        if !is_ordered {
            our_rows.sort();
            their_rows.sort();
        }
        for (index, (our_row, their_row)) in our_rows.iter().zip(&their_rows).enumerate() {
            for (column, (name, oid)) in self.columns.iter().enumerate() {
                let (ours, theirs) = (our_row[column].as_deref(), their_row[column].as_deref());
                if ours != theirs && !self.differ_by_rounding(*oid, ours, theirs) {
                    let place = format!("row {}, column {} ({name})", index + 1, column + 1);
                    return Some(contrast(&place, self.shown(ours), self.shown(theirs)));
                }
            }
        }
        None
    }

    fn shown(&self, value: Option<&[u8]>) -> String {
        match (value, self.format) {
            (None, _) => "NULL".into(),
            (Some(text), Format::Text) => String::from_utf8_lossy(text).chars().take(200).collect(),
            (Some(bytes), Format::Binary) => {
                bytes.iter().take(64).map(|byte| format!("{byte:02x}")).join("")
            }
        }
    }

    /// Floats depend on the order of a sum. Two spellings of one number are still a mismatch.
    fn differ_by_rounding(&self, oid: u32, ours: Option<&[u8]>, theirs: Option<&[u8]>) -> bool {
        let floats = |value: Option<&[u8]>| self.floats(oid, value?);
        let (Some(ours), Some(theirs)) = (floats(ours), floats(theirs)) else { return false };
        let tolerance: f64 = if oid == Type::FLOAT4.oid() { 1e-6 } else { 1e-12 };
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * a.abs().min(b.abs());
        ours != theirs && ours.len() == theirs.len() && ours.iter().zip(&theirs).all(is_close)
    }

    fn floats(&self, oid: u32, value: &[u8]) -> Option<Vec<f64>> {
        let double = |bytes: &[u8]| bytes.try_into().ok().map(f64::from_be_bytes);
        let ty = Type::from_oid(oid)?;
        if ![Type::FLOAT4, Type::FLOAT8, Type::FLOAT8_ARRAY].contains(&ty) {
            None
        } else if self.format == Format::Text {
            let text = std::str::from_utf8(value).ok()?.trim_matches(['{', '}']);
            text.split(',').map(|number| number.parse::<f64>().ok()).collect()
        } else if ty == Type::FLOAT4 {
            Some(vec![f64::from(f32::from_be_bytes(value.try_into().ok()?))])
        } else if ty == Type::FLOAT8 {
            Some(vec![double(value)?])
        } else {
            // A header of 20 bytes, and then each element after its length.
            value.get(20..)?.chunks(12).map(|element| double(element.get(4..)?)).collect()
        }
    }
}
