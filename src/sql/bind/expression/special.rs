//! The forms that SQL spells with keywords, each rewritten as a plain operation or call.

use super::{boolean, not_if, unsupported};
use crate::sql::bind::{Binder, names, scope};
use crate::sql::expr::{Expr, Kind};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Coercion, Type, Value};
use sqlparser::ast::{self, AccessExpr, CeilFloorKind, DateTimeField, Expr as Sql, Subscript};

impl Binder {
    pub(super) fn special(&mut self, expr: &Sql) -> Result<Option<Expr>> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let is_negated = matches!(
            expr,
            Sql::IsNotNull(_)
                | Sql::IsNotUnknown(_)
                | Sql::IsNotDistinctFrom(..)
                | Sql::IsTrue(_)
                | Sql::IsFalse(_)
        );
        Ok(Some(match expr {
            Sql::IsUnknown(inner) | Sql::IsNotUnknown(inner) => {
                not_if(is_negated, boolean(Kind::IsNull, [self.condition(inner, "IS UNKNOWN")?]))
            }
            Sql::IsNull(inner) | Sql::IsNotNull(inner) => match self.expr(inner)? {
                row if row.ty == Type::RECORD => return Ok(None),
                value => not_if(is_negated, boolean(Kind::IsNull, [value])),
            },
            Sql::IsTrue(inner)
            | Sql::IsNotTrue(inner)
            | Sql::IsFalse(inner)
            | Sql::IsNotFalse(inner) => {
                let flag =
                    Expr::constant(matches!(expr, Sql::IsTrue(_) | Sql::IsNotTrue(_)), Type::BOOL);
                not_if(is_negated, boolean(Kind::IsDistinct, [self.condition(inner, "IS")?, flag]))
            }
            Sql::IsDistinctFrom(left, right) | Sql::IsNotDistinctFrom(left, right) => {
                let sides = self.exprs([&**left, right])?;
                not_if(is_negated, boolean(Kind::IsDistinct, self.comparable(sides, "=")?))
            }
            Sql::Between { expr, negated, low, high } => {
                let (value, low, high) = (self.expr(expr)?, self.expr(low)?, self.expr(high)?);
                let copy = self.copy(&value)?;
                not_if(
                    *negated,
                    boolean(
                        Kind::And,
                        [self.operate(copy, ">=", low)?, self.operate(value, "<=", high)?],
                    ),
                )
            }
            Sql::Like { negated, any, expr: value, pattern, escape_char }
            | Sql::ILike { negated, any, expr: value, pattern, escape_char } => {
                let symbol = format!(
                    "{}~~{}",
                    if *negated { "!" } else { "" },
                    if matches!(expr, Sql::ILike { .. }) { "*" } else { "" }
                );
                match (escape_char, &**pattern) {
                    (None, _) if *any => self.quantified(value, &symbol, pattern, false)?,
                    (None, Sql::Function(all))
                        if let ("all", Ok([array])) = (
                            names::unqualified(&all.name).as_str(),
                            super::call::positional(all).as_deref(),
                        ) =>
                    {
                        self.quantified(value, &symbol, array, true)?
                    }
                    (None, _) => self.binary(value, &symbol, pattern)?,
                    (Some(escape), _) => {
                        self.match_converted(value, &symbol, "like_escape", [&**pattern, escape])?
                    }
                }
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char } => {
                let arguments = [&**pattern].into_iter().chain(escape_char.as_deref());
                self.match_converted(
                    expr,
                    if *negated { "!~" } else { "~" },
                    "similar_to_escape",
                    arguments,
                )?
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                let case = |binder: &mut Self, operand| {
                    binder.case(operand, conditions, else_result.as_deref())
                };
                self.without_set_functions(|binder| match operand {
                    None => case(binder, None),
                    Some(operand) => {
                        let operand =
                            binder.expr(operand).and_then(|operand| binder.typed(operand))?;
                        binder.evaluate_once(operand, |binder, operand| case(binder, Some(operand)))
                    }
                })?
            }
            Sql::Interval(interval) => return self.interval(interval),
            Sql::Extract { field, expr, .. } => {
                let field = Expr::constant(
                    field.to_string().trim_matches(['\'', '"']).to_lowercase(),
                    Type::TEXT,
                );
                let value = self.expr(expr)?;
                self.call("extract", vec![field, value])?
            }
            Sql::AtTimeZone { timestamp, time_zone } => {
                self.call_on("timezone", [&**time_zone, timestamp])?
            }
            Sql::Ceil { expr, field } if *field == PLAIN => self.call_on("ceil", [&**expr])?,
            Sql::Floor { expr, field } if *field == PLAIN => self.call_on("floor", [&**expr])?,
            Sql::Position { expr, r#in } => self.call_on("strpos", [&**r#in, expr])?,
            Sql::Substring { expr, substring_from, substring_for, shorthand, .. } => {
                let start = Sql::value(ast::Value::Number("1".into(), false));
                let arguments = [&**expr, substring_from.as_deref().unwrap_or(&start)]
                    .into_iter()
                    .chain(substring_for.as_deref());
                self.call_on(if *shorthand { "substr" } else { "substring" }, arguments)?
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters } => {
                let arguments = [&**expr]
                    .into_iter()
                    .chain(trim_what.as_deref())
                    .chain(trim_characters.iter().flatten());
                self.call_on(trim_function(*trim_where), arguments)?
            }
            Sql::Collate { expr, collation }
                if ["default", "C", "POSIX", "ucs_basic"]
                    .contains(&names::unqualified(collation).as_str()) =>
            {
                self.expr(expr)?
            }
            Sql::CompoundFieldAccess { root, access_chain } => {
                self.access(expr, root, access_chain)?
            }
            _ => return Ok(None),
        }))
    }

    fn call_on<'a>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'a Sql>,
    ) -> Result<Expr> {
        let arguments = self.exprs(arguments)?;
        self.call(name, arguments)
    }

    fn match_converted<'a>(
        &mut self,
        value: &Sql,
        symbol: &str,
        converter: &str,
        pattern: impl IntoIterator<Item = &'a Sql>,
    ) -> Result<Expr> {
        let operands = vec![self.expr(value)?, self.call_on(converter, pattern)?];
        self.call(symbol, operands)
    }

    fn case(
        &mut self,
        operand: Option<Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&Sql>,
    ) -> Result<Expr> {
        let mut conditions = Vec::new();
        for branch in branches {
            conditions.push(match &operand {
                Some(operand) => {
                    let (operand, value) = (self.copy(operand)?, self.expr(&branch.condition)?);
                    self.operate(operand, "=", value)?
                }
                None => self.condition(&branch.condition, "CASE/WHEN")?,
            });
        }
        // ELSE has the first say in the type.
        let results =
            self.exprs(otherwise.into_iter().chain(branches.iter().map(|branch| &branch.result)))?;
        let mut results = self.unify(results, "CASE")?;
        results.rotate_left(usize::from(otherwise.is_some()));
        Ok(Expr::new(Kind::Case, results[0].ty, itertools::interleave(conditions, results)))
    }

    fn interval(&mut self, interval: &ast::Interval) -> Result<Option<Expr>> {
        let value =
            match (self.expr(&interval.value)?, &interval.leading_field, &interval.last_field) {
                (value, None, None) => value,
                (Expr { kind: Kind::Constant(Value::Text(amount)), .. }, Some(unit), None)
                    if amount.trim().parse::<i64>().is_ok()
                        && !unit.to_string().ends_with('S')
                        && *unit != DateTimeField::Week(None) =>
                {
                    Expr::constant(format!("{amount} {unit}"), Type::UNKNOWN)
                }
                _ => return Ok(None),
            };
        self.convert(value, Type::INTERVAL, Coercion::Explicit).map(Some)
    }

    /// `j.payload['a'][0]`, `array[1]` or `array[1:2]`.
    fn access(&mut self, whole: &Sql, root: &Sql, chain: &[AccessExpr]) -> Result<Expr> {
        let (mut value, chain) = match (root, chain) {
            (Sql::Identifier(table), [AccessExpr::Dot(Sql::Identifier(column)), rest @ ..]) => {
                (self.column(&[table.clone(), column.clone()])?, rest)
            }
            _ => (self.expr(root)?, chain),
        };
        for step in chain {
            let mut index = |given: Option<&Sql>, default: i32| {
                let index = given
                    .map_or(Ok(Expr::constant(default, Type::INT4)), |index| self.expr(index))?;
                self.convert(index, Type::INT4, Coercion::Assignment)
            };
            value = match step {
                AccessExpr::Subscript(Subscript::Index { index: given })
                    if let Some(array) = value.ty.vector_array() =>
                {
                    let from_zero = index(Some(given), 0)?;
                    let place = self.operate(from_zero, "+", Expr::constant(1, Type::INT4))?;
                    Expr::new(Kind::Subscript, array.element(), [self.as_array(value)?, place])
                }
                AccessExpr::Dot(Sql::Identifier(name)) => {
                    let record = self.records.iter().find(|(record, _)| *record == value);
                    let (_, fields) = record.ok_or_else(|| unsupported(whole))?;
                    let field = scope::find(fields, &names::fold(name))?;
                    self.read(&field.ok_or_else(|| unsupported(whole))?)?
                }
                AccessExpr::Subscript(Subscript::Index { index: key })
                    if value.ty == Type::JSONB =>
                {
                    let key = self.expr(key)?;
                    let reaches = |ty| Coercion::between(key.ty, ty) == Some(Coercion::Implicit);
                    if !reaches(Type::INT4) && !reaches(Type::TEXT) {
                        return Err(Refusal::new(
                            SqlState::DATATYPE_MISMATCH,
                            format!("subscript type {} is not supported", key.ty),
                            "Cast it to integer or text.",
                        ));
                    }
                    let key = self.convert(key, Type::TEXT, Coercion::Assignment)?;
                    self.call("jsonb_extract_path", vec![value, key])?
                }
                AccessExpr::Subscript(_) if !value.ty.is_array => {
                    let message = format!(
                        "cannot subscript type {} because it does not support subscripting",
                        value.ty
                    );
                    return Err(Refusal::new(
                        SqlState::DATATYPE_MISMATCH,
                        message,
                        "Only arrays and jsonb have subscripts.",
                    ));
                }
                AccessExpr::Subscript(Subscript::Index { index: given }) => {
                    Expr::new(Kind::Subscript, value.ty.element(), [value, index(Some(given), 0)?])
                }
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound,
                    upper_bound,
                    stride: None,
                }) => Expr::new(
                    Kind::Subscript,
                    value.ty,
                    [
                        value,
                        index(lower_bound.as_ref(), 1)?,
                        index(upper_bound.as_ref(), i32::MAX)?,
                    ],
                ),
                _ => return Err(unsupported(whole)),
            };
        }
        Ok(value)
    }
}

pub fn trim_function(side: Option<ast::TrimWhereField>) -> &'static str {
    match side {
        Some(ast::TrimWhereField::Leading) => "ltrim",
        Some(ast::TrimWhereField::Trailing) => "rtrim",
        _ => "btrim",
    }
}
