//! The functions of the schema `pgmq`, over the queue's message queues.
//!
//! Each gives what PGMQ's own does, for NULLs and for errors too, as programs test for those.

mod celery;
mod messages;
mod queues;
mod topics;

use super::{Run, read};
use crate::queue::job::{MICROS_PER_SECOND, Timestamp};
use crate::queue::{self, Client, Ending, Purpose};
use crate::sql::pgmq::{Operation, ROUTINES, Returns, Routine};
use crate::sql::refusal::{Refusal, Result, SqlState};
use crate::sql::value::Value;
use futures::TryStreamExt;

/// One call, with its arguments.
struct Call<'a> {
    routine: &'static Routine,
    arguments: &'a [Value],
    run: &'a Run,
}

/// Runs the statement's hoisted calls, and gives their rows to its context.
pub async fn run_hoisted(client: &mut Client, run: &mut Run) -> Result<()> {
    for hoisted in &run.plan.clone().layout.hoisted {
        let arguments = if hoisted.args.iter().all(|argument| argument.is_light()) {
            hoisted.eval(&run.context, &[])?
        } else {
            let (hoisted, input) = (hoisted.clone(), read::input(client, run, None).await?);
            let evaluated = read::batches(run, input, Value::weight_bytes, move |runner| {
                let blank = vec![Value::Null; runner.layout().width];
                Ok(std::iter::once(hoisted.eval(&runner.context, &blank)))
            });
            client.interruptible(evaluated.try_concat()).await?.pop().unwrap_or_default()
        };
        let rows = call(client, run, arguments.array()?).await?;
        run.context.hoisted.push(rows.into());
    }
    Ok(())
}

/// Gives a value for each row. That of a row with several columns is an array.
pub async fn call(client: &mut Client, run: &Run, arguments: &[Value]) -> Result<Vec<Value>> {
    let routine = &ROUTINES[arguments[0].int()? as usize];
    let call = Call { routine, arguments: &arguments[1..], run };
    // All of a statement's calls commit together.
    client.begin();
    match routine.operation {
        Operation::Create { is_unlogged } => queues::create(client, &call, is_unlogged).await,
        Operation::Drop => queues::drop(client, &call).await,
        Operation::List => queues::list(client, &call).await,
        Operation::Purge => queues::purge(client, &call).await,
        Operation::Metrics => queues::metrics(client, &call).await,
        Operation::CheckName => queues::check_length(call.text("queue_name")?).map(|()| void()),
        Operation::Send => messages::send(client, &call).await,
        Operation::Read | Operation::Pop => messages::read(client, &call).await,
        Operation::SetVisibility => messages::set_visibility(client, &call).await,
        Operation::Delete => messages::end(client, &call, Ending::Delete).await,
        Operation::Archive => messages::end(client, &call, Ending::Archive).await,
        Operation::Bind => topics::bind(client, &call).await,
        Operation::Unbind => topics::unbind(client, &call).await,
        Operation::ListBindings => topics::list(client, &call).await,
        Operation::TestRouting => topics::test_routing(client, &call).await,
        Operation::SendToTopic => topics::send(client, &call).await,
        Operation::CheckKey => topics::routing_key(&call).map(|_| vec![true.into()]),
        Operation::CheckPattern => topics::pattern(&call).map(|_| vec![true.into()]),
    }
}

fn void() -> Vec<Value> {
    vec!["".into()]
}

/// As PL/pgSQL's `RAISE EXCEPTION`.
fn raised(message: impl Into<String>, hint: &'static str) -> Refusal {
    Refusal::new(SqlState("P0001"), message, hint)
}

impl Call<'_> {
    /// `None` if this overload has no such parameter.
    fn argument(&self, name: &str) -> Option<&Value> {
        let place = self.routine.takes.iter().position(|(known, ..)| *known == name)?;
        self.arguments.get(place)
    }

    /// `None` for NULL too.
    fn value(&self, name: &str) -> Option<&Value> {
        self.argument(name)?.non_null()
    }

    fn text(&self, name: &str) -> Result<Option<&str>> {
        self.value(name).map(|value| Ok(&**value.text()?)).transpose()
    }

    fn gives_one_value(&self) -> bool {
        matches!(self.routine.returns, Returns::One(_))
    }

    fn queue(&self) -> Result<&str> {
        let name = self.text("queue_name")?.ok_or_else(|| {
            Refusal::new(SqlState::NULL_NOT_ALLOWED, "queue_name cannot be NULL", "Name the queue.")
        })?;
        if name.contains(['$', ';', '\'']) || name.contains("--") {
            let message = r"queue name contains invalid characters: $, ;, --, or \'";
            return Err(raised(message, "Use letters, digits and underscores."));
        }
        Ok(name)
    }

    /// A time, or a number of seconds from now. It is now if the overload has no such parameter.
    fn time(&self, name: &str) -> Result<Timestamp> {
        match self.argument(name) {
            None => Ok(queue::now()),
            Some(Value::Time(time)) => Ok(*time),
            Some(_) => Ok(Timestamp(queue::now().0 + self.seconds(name)? * MICROS_PER_SECOND)),
        }
    }

    fn seconds(&self, name: &str) -> Result<i64> {
        let (message, hint) = (format!("{name} cannot be NULL"), "Give a number of seconds.");
        self.value(name).ok_or(Refusal::new(SqlState::NOT_NULL_VIOLATION, message, hint))?.int()
    }

    fn purpose(&self, command: &'static str) -> Purpose {
        self.run.purpose(command, None)
    }

    /// Puts the queue's error in this call's terms.
    fn refused(&self) -> impl FnOnce(queue::Error) -> Refusal {
        Refusal::during(format!("pgmq.{}", self.routine.name))
    }
}
