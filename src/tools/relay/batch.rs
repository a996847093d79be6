//! Which rows travel together, and in what order.

use std::collections::HashMap;

/// The stored size of payloads past which a batch takes in no more transactions.
const BATCH_BYTES: i64 = 4 << 20;

/// A row of the outbox, without its job.
#[derive(Clone, Copy)]
pub struct Entry {
    pub id: i64,
    pub txid: i64,
    /// A hash of the name.
    pub flow: Option<i64>,
    /// In microseconds since 1970.
    pub added_at: i64,
    /// The payload's size as it is stored.
    pub size: i32,
}

/// The first transactions among `rows`, each of which must be there whole.
///
/// They go in the order of their last ids. If one transaction added a row after another had
/// committed, it has the greater last id, even if it began first.
pub fn choose(mut rows: Vec<Entry>) -> Vec<Entry> {
    rows.sort_unstable_by_key(|row| row.id);
    let last_ids: HashMap<i64, i64> = rows.iter().map(|row| (row.txid, row.id)).collect();
    rows.sort_by_key(|row| last_ids[&row.txid]);
    let (mut count, mut bytes) = (0, 0);
    for transaction in rows.chunk_by(|a, b| a.txid == b.txid) {
        count += transaction.len();
        bytes += transaction.iter().map(|row| i64::from(row.size)).sum::<i64>();
        if bytes > BATCH_BYTES {
            break;
        }
    }
    rows.truncate(count);
    rows
}

/// Two parts, to be sent in turn. `None` for a single row, or one transaction's rows of one flow.
pub fn split(rows: &[Entry]) -> Option<(Vec<Entry>, Vec<Entry>)> {
    let between_transactions = (1..rows.len()).filter(|&at| rows[at - 1].txid != rows[at].txid);
    let from_middle = |at: &usize| at.abs_diff(rows.len() / 2);
    let cut = between_transactions
        .min_by_key(from_middle)
        .or_else(|| cuts_between_flows(rows).min_by_key(from_middle));
    if let Some(at) = cut {
        return Some((rows[..at].to_vec(), rows[at..].to_vec()));
    }
    // The flows are interleaved. To keep them whole matters more than the order between them.
    let flow = rows.first()?.flow;
    let (first, second): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.flow == flow);
    (!second.is_empty()).then_some((first, second))
}

/// The places that have no flow on both sides.
fn cuts_between_flows(rows: &[Entry]) -> impl Iterator<Item = usize> {
    let ends: HashMap<i64, usize> =
        rows.iter().enumerate().filter_map(|(at, row)| Some((row.flow?, at))).collect();
    let mut open_until = 0;
    (1..rows.len()).filter(move |&at| {
        if let Some(flow) = rows[at - 1].flow {
            open_until = open_until.max(ends[&flow]);
        }
        open_until < at
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a transaction and a flow, where 0 is none. Ids count from 1.
    fn rows(shapes: &[(i64, i64)]) -> Vec<Entry> {
        let row = |(id, &(txid, flow)): (i64, &(i64, i64))| Entry {
            id,
            txid,
            flow: (flow != 0).then_some(flow),
            added_at: 0,
            size: 1,
        };
        (1..).zip(shapes).map(row).collect()
    }

    fn ids(rows: &[Entry]) -> Vec<i64> {
        rows.iter().map(|row| row.id).collect()
    }

    fn halves(shapes: &[(i64, i64)]) -> Option<(Vec<i64>, Vec<i64>)> {
        split(&rows(shapes)).map(|(first, second)| (ids(&first), ids(&second)))
    }

    #[test]
    fn a_transaction_goes_where_its_last_row_is() {
        assert_eq!(ids(&choose(rows(&[(7, 0), (8, 0), (8, 0), (7, 0), (6, 0)]))), [2, 3, 1, 4, 5]);
    }

    #[test]
    fn a_batch_ends_with_the_transaction_that_fills_it() {
        let mut rows = rows(&[(1, 0), (2, 0), (2, 0), (3, 0)]);
        rows[1].size = 5 << 20;
        assert_eq!(ids(&choose(rows)), [1, 2, 3]);
    }

    #[test]
    fn a_split_spares_transactions_and_then_flows() {
        assert_eq!(halves(&[(1, 0), (2, 0), (2, 0), (2, 0)]), Some((vec![1], vec![2, 3, 4])));
        assert_eq!(halves(&[(1, 5), (1, 0), (1, 5), (1, 0)]), Some((vec![1, 2, 3], vec![4])));
        assert_eq!(halves(&[(1, 5), (1, 6), (1, 5), (1, 6)]), Some((vec![1, 3], vec![2, 4])));
        assert_eq!(halves(&[(1, 5), (1, 5)]), None);
        assert_eq!(halves(&[(1, 0)]), None);
    }
}
