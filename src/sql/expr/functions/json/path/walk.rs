//! Follows a path through a document.
//!
//! A path is *lax* unless it says `strict`. Then an array stands for its elements where it would not
//! fit, a single value stands for an array of one, and what is missing gives no items.

use crate::sql::expr::functions::math::operate;
use crate::sql::expr::functions::pattern::is_match;
use crate::sql::expr::{Comparison, Context};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::value::json::path::{Method, Path, Step, Term, Test};
use crate::sql::value::json::{Kind, decode, elements, is_string_of, members, unquote};
use crate::sql::value::text::{float_digits, parse_numeric};
use crate::sql::value::{Type, Value, check_size};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use std::borrow::Cow;
use std::cell::Cell;

/// In all the sequences that are held at one time.
const MAX_ITEMS: usize = 2_000_000;

/// JSON as jsonb prints it. Only a scalar that was computed is owned.
type Item<'a> = Cow<'a, str>;

pub struct Walk<'a> {
    path: &'a Path,
    document: &'a str,
    variables: &'a str,
    context: &'a Context,
    /// Items in the operands of the comparisons that are under way.
    held: Cell<usize>,
}

/// What `@` and `last` mean, and whether a wrong shape is passed over.
#[derive(Clone, Copy)]
struct Place<'a, 'b> {
    current: &'b Item<'a>,
    last: i64,
    is_forgiving: bool,
}

/// Whether it comes of the data. Then it makes a test unknown.
pub fn is_suppressible(refusal: &Refusal) -> bool {
    refusal.state.0.starts_with("22") && refusal.state != SqlState::INVALID_REGULAR_EXPRESSION
}

fn misfit(state: &'static str, message: &str) -> Refusal {
    let hint = "Guard the step with a filter such as ? (@.type() == \"number\"), or pass silent.";
    Refusal::new(SqlState(state), message, hint)
}

fn unknown_if_suppressible(outcome: Result<Option<bool>>) -> Result<Option<bool>> {
    outcome.or_else(|cause| if is_suppressible(&cause) { Ok(None) } else { Err(cause) })
}

/// The text of an array or an object.
fn container<'a>(item: &Item<'a>, kind: Kind) -> Option<&'a str> {
    if let Cow::Borrowed(json) = *item { (Kind::of(json) == kind).then_some(json) } else { None }
}

fn number(item: &str) -> Result<Option<BigDecimal>> {
    if Kind::of(item) != Kind::Number {
        return Ok(None);
    }
    Ok(Some(parse_numeric(item)?.numeric()?.clone()))
}

impl<'a> Walk<'a> {
    pub fn new(
        path: &'a Path,
        document: &'a str,
        variables: &'a str,
        context: &'a Context,
    ) -> Self {
        Self { path, document, variables, context, held: Cell::new(0) }
    }

    /// Those that came before any error, and that error.
    pub fn items(&self) -> (Vec<Item<'a>>, Result<()>) {
        let place =
            Place { current: &self.document.into(), last: 0, is_forgiving: !self.path.is_strict };
        let mut items = Vec::new();
        let outcome = self.term(&self.path.term, place, &mut items);
        (items, outcome)
    }

    pub fn exists(&self) -> Result<bool> {
        let (items, outcome) = self.items();
        self.has_any(&items, outcome)
    }

    /// A lax path stops at its first item, and so never meets a later error.
    fn has_any(&self, items: &[Item], outcome: Result<()>) -> Result<bool> {
        match outcome {
            Err(cause) if self.path.is_strict || items.is_empty() => Err(cause),
            _ => Ok(!items.is_empty()),
        }
    }

    fn push(&self, item: Item<'a>, out: &mut Vec<Item<'a>>) -> Result<()> {
        if out.len() + self.held.get() >= MAX_ITEMS {
            let message = format!("a jsonpath can give at most {MAX_ITEMS} items");
            return Err(Refusal::new(
                SqlState::LIMIT_EXCEEDED,
                message,
                "Narrow it with a filter.",
            ));
        }
        if let Cow::Owned(text) = &item {
            check_size(text.len() * out.len())?;
        }
        out.push(item);
        Ok(())
    }

    #[recursive::recursive]
    fn term(&self, term: &'a Term, place: Place<'a, '_>, out: &mut Vec<Item<'a>>) -> Result<()> {
        let item: Item = match term {
            Term::Root => self.document.into(),
            Term::Current => place.current.clone(),
            Term::Last => place.last.to_string().into(),
            Term::Literal(json) => json.into(),
            Term::Variable(name) => self.variable(name)?.into(),
            Term::Test(test) => {
                self.test(test, place)?.map_or("null".into(), |flag| flag.to_string().into())
            }
            Term::Steps(first, steps) => {
                let mut starts = Vec::new();
                self.term(first, place, &mut starts)?;
                return self.holding(&starts, || {
                    starts.iter().try_for_each(|item| self.steps(item, steps, place, out))
                });
            }
            Term::Signed { is_negated, operand } => {
                for item in self.operand(operand, place)? {
                    let value = number(&item)?.ok_or_else(|| {
                        misfit("2203B", "operand of unary jsonpath operator is not a numeric value")
                    })?;
                    self.push(
                        if *is_negated { -value } else { value }.to_plain_string().into(),
                        out,
                    )?;
                }
                return Ok(());
            }
            Term::Arithmetic(left, symbol, right) => {
                // As in PostgreSQL, an error within either operand comes before this one.
                let left = self.operand(left, place)?;
                let right = self.holding(&left, || self.operand(right, place))?;
                let single = |items: &[Item]| -> Result<BigDecimal> {
                    let value = if let [only] = items { number(only)? } else { None };
                    value.ok_or_else(|| {
                        misfit(
                            "22038",
                            "operand of jsonpath operator is not a single numeric value",
                        )
                    })
                };
                operate(&single(&left)?, *symbol, &single(&right)?)?.to_plain_string().into()
            }
        };
        self.push(item, out)
    }

    fn holding<T>(&self, items: &[Item], work: impl FnOnce() -> T) -> T {
        self.held.set(self.held.get() + items.len());
        let done = work();
        self.held.set(self.held.get() - items.len());
        done
    }

    fn variable(&self, name: &str) -> Result<&'a str> {
        let found = members(self.variables).find(|(key, _)| is_string_of(key, name));
        found.map(|(_, value)| value).ok_or_else(|| {
            let message = format!("could not find jsonpath variable {}", quoted(name));
            Refusal::new(SqlState::UNDEFINED_OBJECT, message, "Give it in the third argument.")
        })
    }

    /// The term's items, with arrays opened if the path is lax.
    fn operand(&self, term: &'a Term, place: Place<'a, '_>) -> Result<Vec<Item<'a>>> {
        let (mut items, mut opened) = (Vec::new(), Vec::new());
        self.term(term, place, &mut items)?;
        for item in items {
            match container(&item, Kind::Array).filter(|_| !self.path.is_strict) {
                Some(array) => {
                    elements(array).try_for_each(|it| self.push(it.into(), &mut opened))?
                }
                None => self.push(item, &mut opened)?,
            }
        }
        Ok(opened)
    }

    #[recursive::recursive]
    fn steps(
        &self,
        item: &Item<'a>,
        steps: &'a [Step],
        place: Place<'a, '_>,
        out: &mut Vec<Item<'a>>,
    ) -> Result<()> {
        self.context.check_alive()?;
        let Some((step, rest)) = steps.split_first() else { return self.push(item.clone(), out) };
        let takes_arrays = matches!(
            step,
            Step::AnyIndex
                | Step::Indexes(_)
                | Step::Descendants(..)
                | Step::Method(Method::Type | Method::Size)
        );
        let after = Place {
            is_forgiving: place.is_forgiving || matches!(step, Step::Descendants(..)),
            ..place
        };
        let mut go_on = |next: Item<'a>| self.steps(&next, rest, after, out);
        match container(item, Kind::Array).filter(|_| !takes_arrays && !self.path.is_strict) {
            Some(array) => {
                elements(array).try_for_each(|it| self.step(it.into(), step, place, &mut go_on))
            }
            None => self.step(item.clone(), step, place, &mut go_on),
        }
    }

    fn step(
        &self,
        item: Item<'a>,
        step: &'a Step,
        place: Place<'a, '_>,
        go_on: &mut dyn FnMut(Item<'a>) -> Result<()>,
    ) -> Result<()> {
        let lacks = |state, message: &str| {
            if place.is_forgiving { Ok(()) } else { Err(misfit(state, message)) }
        };
        let (object, array) = (container(&item, Kind::Object), container(&item, Kind::Array));
        match (step, array) {
            (Step::Key(name), _) => {
                match object.and_then(|it| members(it).find(|(key, _)| is_string_of(key, name))) {
                    Some((_, value)) => go_on(value.into()),
                    None => {
                        lacks("2203A", &format!("JSON item does not contain key {}", quoted(name)))
                    }
                }
            }
            (Step::AnyKey, _) => match object {
                Some(object) => members(object).try_for_each(|(_, value)| go_on(value.into())),
                None => lacks(
                    "2203C",
                    "jsonpath wildcard member accessor can only be applied to an object",
                ),
            },
            (&Step::Descendants(least, most), _) => self.descend(item, least, most, go_on),
            (Step::AnyIndex | Step::Indexes(_) | Step::Method(Method::Size), None)
                if self.path.is_strict =>
            {
                lacks("22039", "this jsonpath accessor can only be applied to an array")
            }
            (Step::AnyIndex, Some(array)) => elements(array).try_for_each(|it| go_on(it.into())),
            (Step::AnyIndex, None) => go_on(item),
            (Step::Indexes(ranges), _) => {
                let items =
                    array.map_or_else(|| vec![item], |it| elements(it).map(Cow::from).collect());
                let last = items.len() as i64 - 1;
                for (from, to) in ranges {
                    let from = self.index(from, Place { last, ..place })?;
                    let to = to
                        .as_ref()
                        .map_or(Ok(from), |to| self.index(to, Place { last, ..place }))?;
                    if from < 0 || from > to || to > last {
                        lacks("22033", "jsonpath array subscript is out of bounds")?;
                    }
                    self.holding(&items, || {
                        (from.max(0)..=to.min(last))
                            .try_for_each(|at| go_on(items[at as usize].clone()))
                    })?;
                }
                Ok(())
            }
            (Step::Filter(test), _) => match self.test(test, Place { current: &item, ..place })? {
                Some(true) => go_on(item),
                _ => Ok(()),
            },
            (&Step::Method(method), _) => go_on(apply(method, &item)?.into()),
        }
    }

    /// Documents are shallow, which bounds the recursion.
    fn descend(
        &self,
        item: Item<'a>,
        least: u32,
        most: u32,
        go_on: &mut dyn FnMut(Item<'a>) -> Result<()>,
    ) -> Result<()> {
        let values =
            container(&item, Kind::Object).into_iter().flat_map(members).map(|(_, value)| value);
        let children = values.chain(container(&item, Kind::Array).into_iter().flat_map(elements));
        if least == 0 {
            go_on(item)?;
        }
        for child in children.take_while(|_| most > 0) {
            self.descend(child.into(), least.saturating_sub(1), most - 1, go_on)?;
        }
        Ok(())
    }

    fn index(&self, term: &'a Term, place: Place<'a, '_>) -> Result<i64> {
        let mut items = Vec::new();
        self.term(term, place, &mut items)?;
        let value = if let [only] = &items[..] { number(only)? } else { None };
        let index = value.and_then(|value| value.with_scale(0).to_i32()).map(i64::from);
        index.ok_or_else(|| misfit("22033", "jsonpath array subscript is not a single integer"))
    }

    /// `None` is unknown.
    #[recursive::recursive]
    fn test(&self, test: &'a Test, place: Place<'a, '_>) -> Result<Option<bool>> {
        let strings = |a: &str, b: &str| Kind::of(a) == Kind::String && Kind::of(b) == Kind::String;
        unknown_if_suppressible(match test {
            Test::And(left, right) | Test::Or(left, right) => {
                let decisive = Some(matches!(test, Test::Or(..)));
                let first = self.test(left, place)?;
                let second = if first == decisive { first } else { self.test(right, place)? };
                Ok(if second == decisive { second } else { first.and(second) })
            }
            Test::Not(inner) => Ok(self.test(inner, place)?.map(|flag| !flag)),
            Test::IsUnknown(inner) => Ok(Some(self.test(inner, place)?.is_none())),
            Test::Exists(term) => {
                let mut items = Vec::new();
                let outcome = self.term(term, place, &mut items);
                self.has_any(&items, outcome).map(Some)
            }
            Test::Compare(left, symbol, right) => {
                self.any_pair(left, right, place, |a, b| compare(a, symbol, b))
            }
            Test::StartsWith(whole, start) => self.any_pair(whole, start, place, |a, b| {
                Ok(strings(a, b).then(|| decode(a).starts_with(&decode(b))))
            }),
            Test::LikeRegex { subject, pattern, flags } => {
                self.any_pair(subject, &Term::Last, place, |a, _| {
                    let arguments = strings(a, a)
                        .then(|| [unquote(a).as_ref().into(), pattern.as_str().into()]);
                    arguments.map(|it| is_match(&it, &regex_flags(flags), self.context)).transpose()
                })
            }
        })
    }

    /// A lax test is true if any pair passes. A strict one is unknown if any cannot be tested.
    fn any_pair(
        &self,
        left: &'a Term,
        right: &'a Term,
        place: Place<'a, '_>,
        passes: impl Fn(&str, &str) -> Result<Option<bool>>,
    ) -> Result<Option<bool>> {
        let left = self.operand(left, place)?;
        let right = self.holding(&left, || self.operand(right, place))?;
        let decisive = if self.path.is_strict { None } else { Some(true) };
        let mut answer = Some(false);
        for (a, b) in itertools::iproduct!(&left, &right) {
            self.context.check_alive()?;
            match passes(a, b)? {
                outcome if outcome == decisive => return Ok(outcome),
                Some(false) => {}
                outcome => answer = outcome,
            }
        }
        Ok(answer)
    }
}

fn compare(a: &str, symbol: &str, b: &str) -> Result<Option<bool>> {
    let comparison = Comparison::from_symbol(symbol).unwrap_or(Comparison::Equal);
    Ok(match (Kind::of(a), Kind::of(b)) {
        (Kind::String, Kind::String) => Some(comparison.holds(decode(a).cmp(&decode(b)))),
        (Kind::Null, Kind::Null)
        | (Kind::Boolean, Kind::Boolean)
        | (Kind::Number, Kind::Number) => {
            Some(comparison.holds(Value::from(a).compare(&b.into(), Type::JSONB)?))
        }
        (Kind::Null, _) | (_, Kind::Null) => Some(comparison == Comparison::NotEqual),
        _ => None,
    })
}

/// From XQuery's flags to those of `regexp_like`.
fn regex_flags(flags: &str) -> String {
    let mode = match (flags.contains('s'), flags.contains('m')) {
        _ if flags.contains('q') => 'q',
        (false, false) => 'p',
        (false, true) => 'n',
        (true, false) => 's',
        (true, true) => 'w',
    };
    format!("{mode}{}", if flags.contains('i') { "i" } else { "" })
}

fn apply(method: Method, item: &str) -> Result<String> {
    let not_a_number =
        || misfit("22036", "this jsonpath item method can only be applied to a number");
    let value = || number(item)?.ok_or_else(not_a_number);
    let computed = match (method, Kind::of(item)) {
        (Method::Type, kind) => return Ok(format!("\"{}\"", kind.name())),
        (Method::Size, Kind::Array) => return Ok(elements(item).count().to_string()),
        (Method::Size, _) => 1.into(),
        (Method::Abs, _) => value()?.abs(),
        (Method::Floor, _) => value()?.with_scale_round(0, RoundingMode::Floor),
        (Method::Ceiling, _) => value()?.with_scale_round(0, RoundingMode::Ceiling),
        (Method::Double, Kind::String) => {
            let float = unquote(item).trim_ascii().parse().ok().filter(|it: &f64| it.is_finite());
            let digits = float_digits(float.ok_or_else(not_a_number)?, Type::FLOAT8);
            parse_numeric(&digits)?.numeric()?.clone()
        }
        (Method::Double, _) => value()?,
    };
    Ok(computed.to_plain_string())
}
