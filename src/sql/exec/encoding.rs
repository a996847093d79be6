//! Rows and keys as bytes, which is how operators hold them, in memory and on disk alike.

use crate::sql::expr::{Context, Expr, Row, Slot, Slots};
use crate::sql::plan::SortKey;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::{Value, check_row_size};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Appends `value` to `out`.
pub fn encode<T: Serialize>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    *out = postcard::to_extend(value, std::mem::take(out)).map_err(Refusal::internal)?;
    Ok(())
}

/// Reads one value from the front of `bytes`, and moves past it.
pub fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(Refusal::internal)?;
    *bytes = rest;
    Ok(value)
}

/// Appends those of the row's `slots` that are not NULL.
pub fn pack(row: &[Value], slots: &Slots, out: &mut Vec<u8>) -> Result<()> {
    for &slot in slots {
        if !row[slot].is_null() {
            check_row_size(out.len())?;
            encode(&(slot, &row[slot]), out)?;
        }
    }
    Ok(())
}

/// A copy of `base`, with the slots that [`pack`] wrote.
pub fn unpack(mut packed: &[u8], base: &Row) -> Result<Row> {
    let mut row = base.clone();
    while !packed.is_empty() {
        let (slot, value): (Slot, Value) = decode(&mut packed)?;
        row[slot] = value;
    }
    Ok(row)
}

/// Bytes that are equal only if the values are, with NULL equal to NULL.
pub fn group_key(exprs: &[Expr], context: &Context, row: &[Value]) -> Result<Vec<u8>> {
    let mut key = Vec::new();
    write_group_key(exprs, context, row, &mut key)?;
    Ok(key)
}

pub fn write_group_key(
    exprs: &[Expr],
    context: &Context,
    row: &[Value],
    out: &mut Vec<u8>,
) -> Result<()> {
    for expr in exprs {
        expr.eval(context, row)?.write_key(expr.ty, out)?;
    }
    Ok(())
}

/// Appends bytes that sort as `ORDER BY keys` sorts the row.
pub fn write_sort_key(
    keys: &[SortKey],
    context: &Context,
    row: &[Value],
    out: &mut Vec<u8>,
) -> Result<()> {
    for key in keys {
        let value = key.expr.eval(context, row)?;
        // A key's first byte is 1 for a value and 2 for NULL. The direction does not move NULL.
        let marker = out.len();
        value.write_key(key.expr.ty, out)?;
        if key.is_descending {
            for byte in &mut out[marker + 1..] {
                *byte = !*byte;
            }
        }
        if value.is_null() && key.nulls_first {
            out[marker] = 0;
        }
    }
    Ok(())
}
