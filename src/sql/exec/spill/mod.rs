//! The memory and disk that queries share, and the one merge sort that moves rows between them.
//!
//! To *spill* is to write rows that do not fit in memory to a temporary file. Sorts, groupings,
//! joins and windows all spill the same way:
//!
//! 1. Rows are held as *records*: a key, whose bytes sort as its values do, and a value.
//! 2. When the operator's share of memory is full, its records are sorted, and written as a *run*.
//! 3. A [`Cursor`] reads all runs at once, in order of key.
//!
//! Records with equal keys come back in the order that they were added, spilled or not. So a sort
//! or a window gives the same result with any amount of memory. Groups and joined rows come in another
//! order once they spill, which SQL leaves open, and a sum of floats may then round differently.

mod file;
mod quota;
mod records;
mod sorter;
#[cfg(test)]
mod tests;

pub use file::{Runs, SpillDir};
pub use quota::{Memory, Quota};
pub use records::{Record, Records};
pub use sorter::{Cursor, Sorted, Sorter};
