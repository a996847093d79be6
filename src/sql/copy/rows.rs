//! Decides what each row of text or CSV is: empty, a header, a job, or a sign of a misread file.
//!
//! A wrong delimiter does not always cause an error: cut at commas, `welcome;emails` is one field,
//! and a good name for a type. So a row that fails, or fills only one field, is cut again at the
//! other usual separators, and is refused for its delimiter if one of them fits.

use super::fields::{Field, SEPARATORS, Syntax};
use super::header::{self, Layout};
use super::job::{self, Failure};
use super::{Header, Options, advice};
use crate::queue::NewJob;
use crate::queue::job::Timestamp;
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::tables::jobs::FIELDS;
use crate::sql::value::{Style, Value, text};

/// Turns whole rows into jobs, and remembers what the earlier ones were.
pub struct Rows {
    options: Options,
    syntax: Syntax,
    layout: Layout,
    is_listed: bool,
    style: Style,
    now: Timestamp,
    awaits_header: bool,
    /// Whether a header has named columns.
    has_header: bool,
    has_jobs: bool,
    /// Whether the end-of-copy marker, `\.`, has come.
    has_ended: bool,
}

impl Rows {
    pub fn new(
        options: Options,
        columns: &[usize],
        is_listed: bool,
        style: Style,
        now: Timestamp,
    ) -> Self {
        Self {
            syntax: Syntax::of(&options),
            awaits_header: options.header != Header::Absent,
            options,
            layout: columns.iter().copied().map(Some).collect(),
            is_listed,
            style,
            now,
            has_header: false,
            has_jobs: false,
            has_ended: false,
        }
    }

    /// `None` for a row that holds no job. `number` is its line.
    pub fn read(&mut self, bytes: &[u8], number: u64) -> Result<Option<NewJob>> {
        let row = text::decode(bytes).map_err(|refusal| {
            let hint = "Save the file as UTF-8 (\"CSV UTF-8\" in a spreadsheet), with no zero \
                        bytes. Binary data needs FORMAT binary.";
            refusal.with_hint(hint).with_context(advice::line(number))
        })?;
        self.classify(row, number).map_err(|refusal| {
            if refusal.context.is_some() {
                return refusal;
            }
            refusal.with_context(format!("{}: {}", advice::line(number), quoted(row)))
        })
    }

    fn classify(&mut self, row: &str, number: u64) -> Result<Option<NewJob>> {
        let delimiter = self.syntax.delimiter;
        if row.bytes().all(|byte| byte == delimiter || byte == b' ' || SEPARATORS.contains(&byte)) {
            return Ok(None);
        }
        // PostgreSQL drops what follows the marker, which would lose jobs in silence.
        if self.has_ended {
            return Err(advice::after_the_end());
        }
        if row == "\\." {
            self.has_ended = true;
            return Ok(None);
        }
        let fields = self.syntax.split(row, &self.options.null)?;
        if fields.iter().all(Field::is_blank) {
            return Ok(None);
        }
        if std::mem::take(&mut self.awaits_header) {
            self.read_header(row, &fields, number)?;
            return Ok(None);
        }
        if self.is_like_a_header(&fields) {
            let option = self.options.header;
            return Err(advice::misplaced_header(option, self.has_header, !self.has_jobs));
        }
        let job = self.read_job(row, &fields, number)?;
        self.has_jobs = true;
        Ok(Some(job))
    }

    fn is_like_a_header(&self, fields: &[Field<'_>]) -> bool {
        header::looks_like_header(fields, !self.has_header && !self.has_jobs)
    }

    fn read_header(&mut self, row: &str, fields: &[Field<'_>], number: u64) -> Result<()> {
        let is_strict = self.options.header == Header::Match;
        let names_a_column = header::names_a_column(fields);
        if !names_a_column {
            let alternatives = self.syntax.alternatives(row);
            self.check_separator(row, alternatives, header::names_a_column)?;
        }
        // PostgreSQL takes a blank first line for the header, and this row for a job.
        if number > 1 && !is_strict && !self.is_like_a_header(fields) {
            return Err(advice::unclear_header());
        }
        if !names_a_column && !is_strict {
            return Ok(());
        }
        let layout = if self.is_listed || is_strict {
            let listed: Vec<usize> = self.layout.iter().flatten().copied().collect();
            header::compare(fields, &listed, is_strict)
        } else {
            header::choose(fields)
        };
        self.layout = layout.map_err(|refusal| self.with_title_hint(refusal, fields))?;
        self.has_header = true;
        Ok(())
    }

    fn read_job(&self, row: &str, fields: &[Field<'_>], number: u64) -> Result<NewJob> {
        let shape = self.check_shape(fields);
        let is_misshapen = shape.is_err();
        let job = shape.and_then(|()| {
            self.build(fields).map_err(|failure| self.with_cell(failure, fields, number))
        });
        if job.is_err() || fills_one_field(fields) {
            let mut alternatives = self.syntax.alternatives(row);
            if is_misshapen && !self.syntax.is_csv {
                alternatives.extend(Syntax { is_csv: true, ..self.syntax }.alternatives(row));
            }
            // A comma inside JSON must not hide the real fault of a row that has the right shape.
            let is_sound = |other: &[Field<'_>]| {
                !other.iter().any(|field| field.raw.contains('\t')) && self.build(other).is_ok()
            };
            self.check_separator(row, alternatives, |other| {
                self.is_like_a_header(other)
                    || (self.check_shape(other).is_ok() && (is_misshapen || is_sound(other)))
            })?;
        }
        job.map_err(|refusal| self.with_title_hint(refusal, fields))
    }

    /// Refuses a row that `fits` when it is cut at another separator.
    fn check_separator(
        &self,
        row: &str,
        alternatives: Vec<Syntax>,
        fits: impl Fn(&[Field<'_>]) -> bool,
    ) -> Result<()> {
        for alternative in alternatives {
            if let Ok(fields) = alternative.split(row, &self.options.null)
                && fields.len() > 1
                && fits(&fields)
            {
                return Err(advice::other_separator(self.syntax, alternative));
            }
        }
        Ok(())
    }

    /// A title is a lone first cell that comes before every job and the header.
    fn with_title_hint(&self, refusal: Refusal, fields: &[Field<'_>]) -> Refusal {
        let is_early = !self.has_header && !self.has_jobs && self.layout.len() > 1;
        let has_lone_cell =
            fills_one_field(fields) && fields.first().is_some_and(|it| !it.is_blank());
        if is_early && has_lone_cell { refusal.with_hint(advice::TITLE) } else { refusal }
    }

    /// Every column needs a field, and a field without a column must be blank.
    fn check_shape(&self, fields: &[Field<'_>]) -> Result<()> {
        if let Some(&column) = self.layout.iter().skip(fields.len()).flatten().next() {
            return Err(advice::missing_data(column, self.is_listed || self.has_header));
        }
        for (at, field) in fields.iter().enumerate() {
            if self.layout.get(at).copied().flatten().is_none() && !field.is_blank() {
                return Err(advice::extra_data(at, self.layout.len()));
            }
        }
        Ok(())
    }

    fn build(&self, fields: &[Field<'_>]) -> std::result::Result<NewJob, Failure> {
        let cells = self.layout.iter().zip(fields).filter_map(|(&column, field)| {
            column.map(|column| (column, self.value(column, field)))
        });
        job::build(cells, self.now)
    }

    fn value(&self, column: usize, field: &Field<'_>) -> Result<Value> {
        if self.is_null(column, field) {
            return Ok(Value::Null);
        }
        // `welcome, emails` would put a job in the queue " emails", where no worker looks.
        let is_name =
            matches!(FIELDS[column].column.name, "queue" | "type" | "strand" | "unique_key");
        if is_name
            && self.options.format == super::Format::Csv
            && *field.raw == *field.text
            && field.text.trim() != &*field.text
        {
            let hint = "Remove it, or put the value in quotes if the space is meant.";
            return Err(Refusal::new(
                SqlState::BAD_COPY_FORMAT,
                "the value starts or ends with a space",
                hint,
            ));
        }
        text::parse(&field.text, FIELDS[column].column.ty, &self.style, self.now)
    }

    fn is_null(&self, column: usize, field: &Field<'_>) -> bool {
        let (name, null) = (FIELDS[column].column.name, self.options.null.as_str());
        if field.raw == null {
            !self.options.force_not_null.contains(name)
        } else {
            &*field.text == null && self.options.force_null.contains(name)
        }
    }

    /// Adds the field at fault to the refusal, and the option that would have let it through.
    fn with_cell(&self, failure: Failure, fields: &[Field<'_>], number: u64) -> Refusal {
        let Failure { refusal, column } = failure;
        let at = self.layout.iter().position(|&slot| slot.is_some() && slot == column);
        let (Some(column), Some(field)) = (column, at.and_then(|at| fields.get(at))) else {
            return refusal;
        };
        let place = advice::cell(number, column);
        if self.is_null(column, field) {
            return refusal.with_context(format!("{place}: null input"));
        }
        let more = match (self.syntax.is_csv, field.text.is_empty()) {
            (true, true) => " For \"\" to mean the default, name the column in FORCE_NULL.",
            (false, true) => " For an empty field to mean the default, give the option NULL ''.",
            (false, false) if field.raw.starts_with('"') => " Quoted fields need FORMAT csv.",
            _ => "",
        };
        let hint = format!("{}{more}", refusal.hint);
        refusal.with_hint(hint).with_context(format!("{place}: {}", quoted(&field.text)))
    }
}

fn fills_one_field(fields: &[Field<'_>]) -> bool {
    fields.iter().filter(|field| !field.is_blank()).count() == 1
}
