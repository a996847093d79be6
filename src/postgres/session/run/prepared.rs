//! EXECUTE.

use super::Run;
use crate::postgres::session::{Session, Step};
use crate::sql::refusal::{Refusal, Result, SqlState, quoted};
use crate::sql::statement::{Execute, Plan, Statement};
use crate::sql::value::cast;
use futures::future::BoxFuture;
use std::sync::Arc;

pub fn execute<'a>(
    session: &'a mut Session,
    run: Run,
    call: &'a Execute,
) -> BoxFuture<'a, Result<Step>> {
    Box::pin(async move {
        let inner = prepared_run(session, &run, call)?;
        if !inner.plan.column_types().eq(run.plan.column_types()) {
            return Err(Refusal::unsupported(
                "an EXECUTE whose statement has changed its columns",
                "Prepare the EXECUTE again.",
            ));
        }
        let plan = inner.plan.clone();
        super::statement(session, inner, &plan).await
    })
}

/// The run of the statement that `call` names, with its arguments.
fn prepared_run(session: &Session, run: &Run, call: &Execute) -> Result<Run> {
    let plan: Arc<Plan> = session.prepared(&call.name)?.clone();
    if !matches!(
        plan.statement,
        Statement::Insert(_)
            | Statement::Select(_)
            | Statement::Modify(_)
            | Statement::Take(_)
            | Statement::Await(_)
    ) {
        return Err(Refusal::unsupported(
            "EXECUTE of this statement",
            "Send the statement itself.",
        ));
    }
    if plan.parameters.len() != call.arguments.len() {
        let message =
            format!("wrong number of parameters for prepared statement {}", quoted(&call.name));
        return Err(Refusal::new(
            SqlState::SYNTAX_ERROR,
            message,
            format!("Give {}.", plan.parameters.len()),
        ));
    }
    let mut context = run.context.clone();
    let values = call.arguments.iter().zip(&plan.parameters).map(|(argument, parameter)| {
        let from = argument.ty;
        cast(
            argument.eval(&run.context, &[])?,
            from,
            parameter.ty,
            &run.context.settings.style,
            run.context.now,
        )
    });
    context.parameters = values.collect::<Result<_>>()?;
    context.statement = plan.text.clone();
    Ok(Run { plan, context, services: run.services.clone() })
}
