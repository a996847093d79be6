//! A window's sorted rows, and where each stands in its partition.
//!
//! A record's key is the row's partition and then its order. Its value is a [`Header`] and the row.

use crate::sql::exec::encoding::{decode, encode, pack, unpack, write_group_key, write_sort_key};
use crate::sql::exec::spill::{Cursor, Record, Sorted};
use crate::sql::exec::{Rows, Runner};
use crate::sql::expr::{Row, Slots};
use crate::sql::plan::Window;
use crate::sql::refusal::{Refusal, Result};
use crate::sql::value::Value;

/// How much of the key is the partition, and [`Place::measure`].
type Header = (usize, Option<i64>);

/// Where a row is. *Peers* are rows that tie in the window's order. All numbers start at 0.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub partition: u64,
    /// Its number within the partition.
    pub row: i64,
    /// The number of the first of its peers.
    pub first_peer: i64,
    /// How many groups of peers come before its own.
    pub peer_group: i64,
    /// What it is ordered by, if that is finite and the frame is measured along it.
    pub measure: Option<i64>,
}

pub fn sort(
    runner: &Runner,
    rows: Rows,
    window: &Window,
    is_measured: bool,
    needed: &Slots,
) -> Result<Sorted> {
    let (mut sorter, context) = (runner.sorter(), &runner.context);
    let (mut key, mut value) = (Vec::new(), Vec::new());
    for row in rows {
        let row = row?;
        key.clear();
        write_group_key(&window.partition, context, &row, &mut key)?;
        let partition_len = key.len();
        write_sort_key(&window.order, context, &row, &mut key)?;
        let measure = match &window.order[..] {
            [order] if is_measured => match order.expr.eval(context, &row)? {
                Value::Int(number) => Some(number),
                Value::Time(time) if time.is_finite() => Some(time.0),
                _ => None,
            },
            _ => None,
        };
        value.clear();
        encode::<Header>(&(partition_len, measure), &mut value)?;
        pack(&row, needed, &mut value)?;
        sorter.push(Record { key: &key, value: &value })?;
    }
    Ok(sorter.finish())
}

/// A cursor that keeps count of partitions and peers.
pub struct RowCursor {
    runner: Runner,
    records: Cursor,
    /// `None` past the last row.
    place: Option<Place>,
    key: Vec<u8>,
    /// The number of rows in the partition that it last left.
    last_size: i64,
}

impl RowCursor {
    pub fn new(sorted: &Sorted, runner: Runner) -> Result<Self> {
        let records = sorted.cursor()?;
        let mut cursor = Self { runner, records, place: None, key: Vec::new(), last_size: 0 };
        if let Some(Record { key, mut value }) = cursor.records.record() {
            let (_, measure): Header = decode(&mut value)?;
            cursor.place = Some(Place { measure, ..Place::default() });
            cursor.key = key.to_vec();
        }
        Ok(cursor)
    }

    pub fn place(&self) -> Option<Place> {
        self.place
    }

    pub fn row(&self, outer: &Row) -> Result<Row> {
        let mut record =
            self.records.record().ok_or_else(|| Refusal::internal("a window has no such row"))?;
        let _: Header = decode(&mut record.value)?;
        unpack(record.value, outer)
    }

    pub fn advance(&mut self) -> Result<()> {
        let Some(last) = self.place.take() else { return Ok(()) };
        self.runner.check_alive()?;
        self.records.advance()?;
        let Some(Record { key, mut value }) = self.records.record() else {
            self.last_size = last.row + 1;
            return Ok(());
        };
        let (partition_len, measure): Header = decode(&mut value)?;
        let row = last.row + 1;
        if key == self.key {
            self.place = Some(Place { row, ..last });
            return Ok(());
        }
        if self.key.starts_with(&key[..partition_len]) {
            let peer_group = last.peer_group + 1;
            self.place = Some(Place { row, first_peer: row, peer_group, measure, ..last });
        } else {
            self.last_size = row;
            self.place = Some(Place { partition: last.partition + 1, measure, ..Place::default() });
        }
        key.clone_into(&mut self.key);
        Ok(())
    }

    /// Moves to `current`'s partition, and on through it while `passes` holds. Gives how many of the
    /// partition's rows are behind it.
    pub fn pass(&mut self, current: &Place, passes: impl Fn(&Place) -> bool) -> Result<i64> {
        while let Some(place) = self.place
            && place.partition <= current.partition
        {
            if place.partition == current.partition && !passes(&place) {
                return Ok(place.row);
            }
            self.advance()?;
        }
        Ok(self.last_size)
    }
}
