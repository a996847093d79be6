//! The messages that the server sends. pgwire encodes them, but for rows, tags and notifications,
//! which are written straight into the buffer: pgwire's types for those own a copy of their text.

use crate::postgres::session::{Formats, Phase, Row, Tag};
use crate::sql::refusal::{Refusal, Rule, SqlState};
use crate::sql::settings::Settings;
use crate::sql::statement::{OutputColumn, Plan};
use crate::sql::value::Style;
use bytes::{BufMut, BytesMut};
use pgwire::messages::Message;
use pgwire::messages::data::{FieldDescription, NoData, ParameterDescription, RowDescription};
use pgwire::messages::response::{
    EmptyQueryResponse, ErrorResponse, NoticeResponse, ReadyForQuery, TransactionStatus,
};
use pgwire::messages::startup::ParameterStatus;

pub fn put(out: &mut BytesMut, message: &impl Message) {
    let start = out.len();
    // It fails only past pgwire's limit on a message's size, which our own limits are below.
    if let Err(cause) = message.encode(out) {
        out.truncate(start);
        tracing::error!("could not encode a message: {cause}");
    }
}

/// Writes a message whose length is known once `body` has been written.
pub fn framed(out: &mut BytesMut, tag: u8, body: impl FnOnce(&mut BytesMut)) {
    out.put_u8(tag);
    let start = out.len();
    out.put_u32(0);
    body(out);
    let length = (out.len() - start) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

pub fn ready_for_query(out: &mut BytesMut, phase: Phase) {
    let status = match phase {
        Phase::Idle | Phase::Implicit => TransactionStatus::Idle,
        Phase::Block => TransactionStatus::Transaction,
        Phase::Failed => TransactionStatus::Error,
    };
    put(out, &ReadyForQuery::new(status));
}

pub fn command_complete(out: &mut BytesMut, tag: Tag, rows_sent: usize) {
    let (name, count) = match tag {
        Tag::Empty => return put(out, &EmptyQueryResponse::new()),
        Tag::Plain(name) => (name, None),
        Tag::Counted(name, count) => (name, Some(count)),
        Tag::Rows(name) => (name, Some(rows_sent)),
    };
    framed(out, b'C', |out| {
        out.put_slice(name.as_bytes());
        if let Some(count) = count {
            out.put_u8(b' ');
            out.put_slice(itoa::Buffer::new().format(count).as_bytes());
        }
        out.put_u8(0);
    });
}

pub fn parameter_description(out: &mut BytesMut, plan: &Plan) {
    put(
        out,
        &ParameterDescription::new(
            plan.parameters.iter().map(|parameter| parameter.ty.oid()).collect(),
        ),
    );
}

pub fn row_description(out: &mut BytesMut, plan: &Plan, formats: &Formats) {
    let describe = |(index, OutputColumn { name, ty, origin }): (usize, &OutputColumn)| {
        let (table, number) = origin.unwrap_or_default();
        FieldDescription::new(
            name.clone(),
            table.cast_signed(),
            number,
            ty.oid(),
            ty.size_bytes(),
            -1,
            formats.is_binary(index).into(),
        )
    };
    match &plan.columns {
        Some(columns) => {
            put(out, &RowDescription::new(columns.iter().enumerate().map(describe).collect()))
        }
        None => put(out, &NoData::new()),
    }
}

pub fn data_row(
    out: &mut BytesMut,
    row: &Row,
    columns: &[OutputColumn],
    formats: &Formats,
    style: &Style,
) {
    framed(out, b'D', |out| {
        out.put_u16(columns.len() as u16);
        for (index, (value, column)) in row.iter().zip(columns).enumerate() {
            value.write_field(column.ty, (!formats.is_binary(index)).then_some(style), out);
        }
    });
}

/// Reports the settings that differ from `before`.
pub fn changed_settings(out: &mut BytesMut, before: Option<&Settings>, now: &Settings) {
    for (name, value) in now.reported() {
        if before.is_none_or(|before| before.get(name).ok() != Some(value)) {
            put(out, &ParameterStatus::new(name.into(), value.into()));
        }
    }
}

pub fn error(out: &mut BytesMut, refusal: &Refusal) {
    put(out, &ErrorResponse::new(fields("ERROR", refusal)));
}

pub fn fatal(out: &mut BytesMut, refusal: &Refusal) {
    put(out, &ErrorResponse::new(fields("FATAL", refusal)));
}

pub fn warning(out: &mut BytesMut, warning: Option<Refusal>, settings: &Settings) {
    if let Some(warning) = warning.filter(|_| settings.warnings) {
        put(out, &NoticeResponse::new(fields("WARNING", &warning)));
    }
}

fn fields(severity: &str, refusal: &Refusal) -> Vec<(u8, String)> {
    let position = refusal.position.map(|position| position.to_string());
    let (table, column, constraint) = match &refusal.rule {
        Some(Rule::NotNull { table, column }) => (Some(*table), Some(&**column), None),
        Some(Rule::Constraint { table, name }) => (Some(*table), None, Some(&**name)),
        None => (None, None, None),
    };
    // postgres.js prepares a statement again only if it sees the name of this C function.
    let routine =
        (refusal.state == SqlState::INVALID_STATEMENT_NAME).then_some("FetchPreparedStatement");
    let fields = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(refusal.state.0)),
        (b'M', Some(&refusal.message)),
        (b'D', refusal.detail.as_deref()),
        (b'H', Some(&refusal.hint)),
        (b'P', position.as_deref()),
        (b'W', refusal.context.as_deref()),
        (b's', table.and(Some("public"))),
        (b't', table),
        (b'c', column),
        (b'n', constraint),
        (b'R', routine),
    ];
    // A zero byte would end the field, and a message may quote one from a JSON key.
    fields
        .into_iter()
        .filter_map(|(code, text)| Some((code, text?.replace('\0', "\u{FFFD}"))))
        .collect()
}
