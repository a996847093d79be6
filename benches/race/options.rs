//! The command line.

use crate::Result;
use crate::servers::Server;
use crate::shapes::Shape;
use std::num::NonZeroU32;
use std::time::Duration;

pub const USAGE: &str = "\
Usage: cargo bench --bench race -- [OPTIONS] [SERVER...]

Options:
  --shapes LIST       any of bulk,single,idle (default: all)
  --sync LIST         whether replies wait for the disk: any of off,on (default: both)
  --seconds N         how long each round enqueues (default: 2)
  --rounds N          rounds for each server in each cell (default: 5)

Servers (default: jobwire redis valkey beanstalkd postgres), and their programs:
  jobwire             JOBWIRE_BIN, or this build
  jobwire-beanstalkd  the same, through beanstalkd's protocol
  before              BEFORE_BIN, another build of jobwire
  redis               redis-server
  valkey              VALKEY_BIN, or valkey-server
  beanstalkd          beanstalkd
  beanstalkd-rs       BEANSTALKD_RS_BIN, or beanstalkd-rs
  postgres            POSTGRES_BIN_DIR, or the newest /usr/lib/postgresql/*/bin, or postgres

The servers keep their data in TMPDIR if it is set, and otherwise in Cargo's target folder.";

const DEFAULT_SERVERS: [Server; 5] =
    [Server::Jobwire, Server::Redis, Server::Valkey, Server::Beanstalkd, Server::Postgres];

pub struct Options {
    pub servers: Vec<Server>,
    pub shapes: Vec<Shape>,
    pub syncs: Vec<bool>,
    pub duration: Duration,
    pub rounds: u32,
}

impl Options {
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut options = Self {
            servers: Vec::new(),
            shapes: Shape::ALL.into(),
            syncs: vec![false, true],
            duration: Duration::from_secs(2),
            rounds: 5,
        };
        // Cargo adds `--bench` to the arguments of every benchmark.
        let mut arguments = arguments.iter().map(String::as_str).filter(|&word| word != "--bench");
        while let Some(argument) = arguments.next() {
            if argument.starts_with('-') {
                let (name, value) = argument
                    .split_once('=')
                    .unwrap_or_else(|| (argument, arguments.next().unwrap_or_default()));
                options.set(name, value)?;
            } else {
                let server = choose("server", argument, &Server::ALL, Server::name)?;
                if options.servers.contains(&server) {
                    return Err(format!("{server} is named twice").into());
                }
                options.servers.push(server);
            }
        }
        if options.servers.is_empty() {
            options.servers = DEFAULT_SERVERS.into();
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let count = || match value.parse::<NonZeroU32>() {
            Ok(count) => Ok(count.get()),
            Err(_) => Err(format!("{name} takes a whole number above 0, not {value:?}")),
        };
        match name {
            "--shapes" => {
                let shape = |word| choose("shape", word, &Shape::ALL, |shape| shape.name);
                self.shapes = value.split(',').map(shape).collect::<Result<_>>()?;
            }
            "--sync" => {
                let sync = |word| choose("sync setting", word, &[false, true], on_or_off);
                self.syncs = value.split(',').map(sync).collect::<Result<_>>()?;
            }
            "--seconds" => self.duration = Duration::from_secs(count()?.into()),
            "--rounds" => self.rounds = count()?,
            _ => return Err(format!("there is no option {name}\n\n{USAGE}").into()),
        }
        Ok(())
    }
}

pub fn on_or_off(sync: bool) -> &'static str {
    if sync { "on" } else { "off" }
}

/// The one of `choices` whose name is `word`.
fn choose<T: Copy>(
    kind: &str,
    word: &str,
    choices: &[T],
    name: fn(T) -> &'static str,
) -> Result<T> {
    choices.iter().copied().find(|&choice| name(choice) == word).ok_or_else(|| {
        let names: Vec<_> = choices.iter().copied().map(name).collect();
        format!("{word:?} is not a {kind}: choose from {}", names.join(", ")).into()
    })
}
