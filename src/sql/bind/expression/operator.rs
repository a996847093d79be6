//! Operators, comparisons, and tests against lists and arrays.

use super::literal::{array_of, number};
use super::{boolean, not_if};
use crate::sql::bind::{Binder, names};
use crate::sql::expr::functions::common_type;
use crate::sql::expr::{Comparison, Expr, Kind, Test};
use crate::sql::plan::Purpose;
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::{Coercion, Type, Value};
use sqlparser::ast::{self, BinaryOperator, UnaryOperator};

pub fn symbol(op: &BinaryOperator) -> String {
    match op {
        BinaryOperator::PGCustomBinaryOperator(parts) => parts.last().cloned().unwrap_or_default(),
        other => other.to_string(),
    }
}

/// The fields of `(a, b)` or `ROW(a, b)`.
fn row_fields(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match expr {
        ast::Expr::Tuple(fields) => Some(fields.iter().collect()),
        ast::Expr::Function(call) if names::unqualified(&call.name) == "row" => {
            super::call::positional(call).ok()
        }
        _ => None,
    }
}

fn ends_in_complement(mut expr: &ast::Expr) -> bool {
    loop {
        match expr {
            ast::Expr::UnaryOp { op: UnaryOperator::BitwiseNot, .. } => return true,
            ast::Expr::UnaryOp { expr: last, .. } | ast::Expr::BinaryOp { right: last, .. } => {
                expr = last;
            }
            _ => return false,
        }
    }
}

/// The type in which these are compared.
pub fn comparison_type(types: impl IntoIterator<Item = Type>, symbol: &str) -> Result<Type> {
    let types: Vec<_> = types.into_iter().collect();
    let has_text = types.iter().any(|ty| [Type::TEXT, Type::NAME].contains(ty));
    let plain = |ty: Type| match ty {
        Type::BPCHAR | Type::CHAR if has_text => Type::TEXT,
        _ if ty.is_named_oid() => Type::OID,
        Type::VARCHAR | Type::NAME => Type::TEXT,
        _ => ty,
    };
    let (a, b) = match common_type(types.into_iter().map(plain)) {
        Ok(ty) if ty.is_comparable() => return Ok(ty),
        Ok(ty) => (ty, ty),
        Err(mismatch) => mismatch,
    };
    let message = format!("operator does not exist: {a} {symbol} {b}");
    let hint = "Cast one side, so that both have a type that can be compared.";
    Err(Refusal::new(SqlState::UNDEFINED_FUNCTION, message, hint))
}

impl Binder {
    pub(super) fn binary(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        right: &ast::Expr,
    ) -> Result<Expr> {
        if symbol == "OVERLAPS" {
            let ends = [self.period(left)?, self.period(right)?].concat();
            return self.call("overlaps", ends);
        }
        // PostgreSQL reads `~1 + 2` as `~(1 + 2)`, and sqlparser does not.
        if matches!(symbol, "+" | "-") && ends_in_complement(left) {
            return Err(Refusal::unsupported("~ before a sum", "Put brackets around its operand."));
        }
        if let (Some(left), Some(right)) = (row_fields(left), row_fields(right)) {
            return self.compare_rows(&left, symbol, &right);
        }
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        self.operate(left, symbol, right)
    }

    /// The two ends of `(start, end)` or `(start, length)`.
    fn period(&mut self, row: &ast::Expr) -> Result<[Expr; 2]> {
        let Some(&[start, end]) = row_fields(row).as_deref() else {
            let message = "wrong number of parameters on a side of OVERLAPS";
            return Err(Refusal::new(SqlState::SYNTAX_ERROR, message, "Give (start, end)."));
        };
        let (start, mut end) = (self.expr(start)?, self.expr(end)?);
        if end.ty == Type::INTERVAL {
            let copy = self.copy(&start)?;
            end = self.operate(copy, "+", end)?;
        }
        Ok([start, end])
    }

    pub(in crate::sql::bind) fn operate(
        &mut self,
        left: Expr,
        symbol: &str,
        right: Expr,
    ) -> Result<Expr> {
        if let Some(comparison) = Comparison::from_symbol(symbol) {
            return Ok(boolean(
                Kind::Compare(comparison),
                self.comparable_pair(left, symbol, right)?,
            ));
        }
        let mut operands = vec![left, right];
        let is_text = |expr: &Expr| {
            expr.ty.is_string()
                || (expr.ty == Type::UNKNOWN
                    && !operands.iter().any(|other| [Type::JSONB, Type::BYTEA].contains(&other.ty)))
        };
        if symbol == "||"
            && operands.iter().any(is_text)
            && operands.iter().all(|operand| !operand.ty.is_array)
        {
            operands = operands
                .into_iter()
                .map(|operand| self.convert(operand, Type::TEXT, Coercion::Explicit))
                .collect::<Result<_>>()?;
        }
        self.call(symbol, operands)
    }

    /// A real beside an exact number is compared as double precision, though not in a list.
    pub(super) fn comparable_pair(
        &mut self,
        left: Expr,
        symbol: &str,
        right: Expr,
    ) -> Result<Vec<Expr>> {
        let is_exact = |ty: Type| ty.is_integer() || ty == Type::NUMERIC;
        let pair = match (left.ty, right.ty) {
            (Type::FLOAT4, ty) if is_exact(ty) => {
                vec![left, self.convert(right, Type::FLOAT8, Coercion::Implicit)?]
            }
            (ty, Type::FLOAT4) if is_exact(ty) => {
                vec![self.convert(left, Type::FLOAT8, Coercion::Implicit)?, right]
            }
            _ => vec![left, right],
        };
        self.comparable(pair, symbol)
    }

    pub(super) fn comparable(&mut self, exprs: Vec<Expr>, symbol: &str) -> Result<Vec<Expr>> {
        let ty = comparison_type(exprs.iter().map(|expr| expr.ty), symbol)?;
        exprs.into_iter().map(|expr| self.convert(expr, ty, Coercion::Implicit)).collect()
    }

    /// Rows are ordered by their first fields that differ.
    fn compare_rows(
        &mut self,
        left: &[&ast::Expr],
        symbol: &str,
        right: &[&ast::Expr],
    ) -> Result<Expr> {
        if left.len() != right.len() || Comparison::from_symbol(symbol).is_none() {
            return Err(Refusal::new(
                SqlState::SYNTAX_ERROR,
                "unequal number of entries in row expressions",
                "Compare rows of one length.",
            ));
        }
        let mut pairs = left.iter().zip(right).rev();
        let Some((a, b)) = pairs.next() else {
            return Err(Refusal::unsupported("an empty row", "Give it a field."));
        };
        let last = self.binary(a, symbol, b)?;
        pairs.try_fold(last, |rest, (a, b)| {
            let (a, b) = (self.expr(a)?, self.expr(b)?);
            let copies = (self.copy(&a)?, self.copy(&b)?);
            let goes_on =
                boolean(Kind::And, [self.operate(copies.0, "=", copies.1)?, rest.clone()]);
            Ok(match symbol {
                "=" => goes_on,
                "<>" => boolean(Kind::Or, [self.operate(a, symbol, b)?, rest]),
                _ => boolean(Kind::Or, [self.operate(a, &symbol[..1], b)?, goes_on]),
            })
        })
    }

    pub(super) fn unary(&mut self, op: UnaryOperator, operand: &ast::Expr) -> Result<Expr> {
        match (op, operand) {
            (UnaryOperator::Not, _) => Ok(not_if(true, self.condition(operand, "NOT")?)),
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan {
                    value: ast::Value::Number(digits, _), ..
                }),
            ) => number(&format!("-{digits}")),
            // To PostgreSQL, -2 ^ 2 is 4.
            (
                UnaryOperator::Minus,
                ast::Expr::BinaryOp { left, op: BinaryOperator::PGExp, right },
            ) => {
                let (base, exponent) = (self.unary(op, left)?, self.expr(right)?);
                self.call("^", vec![base, exponent])
            }
            (UnaryOperator::Minus | UnaryOperator::Plus | UnaryOperator::BitwiseNot, _) => {
                let operand = self.expr(operand)?;
                self.call(&op.to_string(), vec![operand])
            }
            _ => Err(Refusal::unsupported(
                format!("the prefix operator {op}"),
                "Use a function, such as abs or sqrt.",
            )),
        }
    }

    pub(super) fn in_list(&mut self, tested: &ast::Expr, list: &[ast::Expr]) -> Result<Expr> {
        let mut items = if matches!(tested, ast::Expr::Tuple(_)) {
            Vec::new()
        } else {
            self.exprs([tested].into_iter().chain(list))?
        };
        if items.first().is_none_or(|tested| tested.ty.is_array) {
            return Ok(boolean(
                Kind::Or,
                list.iter()
                    .map(|item| self.binary(tested, "=", item))
                    .collect::<Result<Vec<_>>>()?,
            ));
        }
        items = match <[Expr; 2]>::try_from(items) {
            Ok([tested, only]) => self.comparable_pair(tested, "=", only)?,
            Err(items) => self.comparable(items, "=")?,
        };
        let tested = items.remove(0);
        let test = Kind::Quantified { test: Test::Compare(Comparison::Equal), is_all: false };
        Ok(boolean(test, [tested.clone(), array_of(tested.ty, items)]))
    }

    pub(super) fn quantified(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        right: &ast::Expr,
        is_all: bool,
    ) -> Result<Expr> {
        let array = match (right, symbol, is_all) {
            (ast::Expr::Subquery(query), "=", false) | (ast::Expr::Subquery(query), "<>", true) => {
                return Ok(not_if(is_all, self.in_subquery(left, query)?));
            }
            (ast::Expr::Subquery(query), ..) => self.subquery(query, Purpose::Array)?,
            _ => self.expr(right).and_then(|array| self.as_array(array))?,
        };
        if !array.ty.is_array && array.ty != Type::UNKNOWN {
            return Err(Refusal::new(
                SqlState::WRONG_OBJECT_TYPE,
                "op ANY/ALL (array) requires array on right side",
                "Use IN for a list.",
            ));
        }
        // The operator is chosen for one item, and then applied to each.
        let left = self.expr(left)?;
        let item = Expr::constant(Value::Null, array.ty.element());
        let sample = self.operate(left, symbol, item)?;
        let test = match sample.kind {
            Kind::Compare(comparison) if !sample.args[1].ty.is_array => Test::Compare(comparison),
            Kind::Call(function) if sample.ty == Type::BOOL => Test::Call(function),
            _ => {
                return Err(Refusal::new(
                    SqlState::WRONG_OBJECT_TYPE,
                    "op ANY/ALL (array) requires operator to yield boolean",
                    "Use a comparison.",
                ));
            }
        };
        let array = self.convert(array, sample.args[1].ty.array(), Coercion::Implicit)?;
        Ok(boolean(Kind::Quantified { test, is_all }, [sample.args[0].clone(), array]))
    }
}
