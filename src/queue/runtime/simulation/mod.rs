//! The real engine and its commit loop, under a seeded schedule of clients, commits, crashes and
//! jumps of the clock. `SEEDS` says how many histories to run, and `SEED` which is the first.

pub mod client;
mod server;

use crate::queue::history::{History, setting};
use crate::queue::job::ClockStep;
use client::{Client, Service};
use fastrand::Rng;
use server::Server;

const STEPS: usize = 1500;
const CLIENTS: usize = 6;

struct World {
    random: Rng,
    /// A history is linearizable only if it cannot.
    can_lose_power: bool,
    history: History,
    server: Server,
    clients: Vec<Client>,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut server = Server::new(seed);
        let mut history = History::default();
        let clients = (0..CLIENTS).map(|_| Client::connect(&mut server, &mut history)).collect();
        Self {
            random: Rng::with_seed(seed),
            can_lose_power: seed % 2 == 1,
            history,
            server,
            clients,
        }
    }

    fn step(&mut self) {
        let Self { random, can_lose_power, history, server, clients } = self;
        let client = &mut clients[random.usize(..CLIENTS)];
        match random.u32(..1000) {
            0..4 => {
                let is_power_loss = *can_lose_power && random.bool();
                server.crash(is_power_loss, random);
                for client in clients {
                    client.listen(history);
                    client.reconnect(server, history);
                }
                history.crash(is_power_loss);
            }
            4..8 => server.step_clock(ClockStep(random.i64(-3_600_000_000..3_600_000_000))),
            8..20 => client.reconnect(server, history),
            20..100 => server.now.0 += random.i64(0..300_000),
            100..250 => server.turn(random.u8(..8) == 0),
            250..400 => server.finish_commit(),
            400..430 => server.restore_some(),
            430..680 => client.listen(history),
            _ => client.act(server, history, random),
        }
    }

    /// Lets every worker finish, and one of them take whatever is left.
    fn drain(&mut self) {
        let Self { history, server, clients, .. } = self;
        // An ack whose transaction was refused has left its job with a client that has forgotten it.
        for client in clients.iter_mut() {
            client.listen(history);
            client.reconnect(server, history);
        }
        let mut quiet_turns = 0;
        for turn in 0.. {
            assert!(turn < 100_000, "the queue never drained");
            if quiet_turns == 30 {
                break;
            }
            // Time passes only while nobody works, so that no job times out for ever.
            if (4..24).contains(&quiet_turns) {
                server.now.0 += 100 * crate::queue::job::MICROS_PER_DAY;
            }
            server.restore_some();
            server.turn(true);
            server.finish_commit();
            let mut is_busy = false;
            for client in clients.iter_mut() {
                is_busy |= client.wind_down(server, history);
            }
            quiet_turns = if is_busy || !server.is_restored() { 0 } else { quiet_turns + 1 };
        }
    }
}

fn run(seed: u64) -> Result<usize, String> {
    let mut world = World::new(seed);
    for _ in 0..STEPS {
        world.step();
    }
    world.drain();
    world.history.check(&world.server.rows()).map(|()| world.history.promised_jobs())
}

#[test]
fn every_promise_holds_in_simulation() {
    let (first, count, mut jobs) = (setting("SEED", 1), setting("SEEDS", 300), 0);
    for seed in first..first + count {
        match std::panic::catch_unwind(|| run(seed)) {
            Ok(Ok(promised)) => jobs += promised,
            failure => panic!("replay with SEED={seed} SEEDS=1: {failure:?}"),
        }
    }
    println!("{count} histories, with {jobs} confirmed jobs");
    assert!(jobs as u64 > count);
}

#[test]
fn a_seed_always_gives_the_same_history() {
    let rows = || {
        let mut world = World::new(7);
        for _ in 0..STEPS {
            world.step();
        }
        format!("{} {:?}", world.history.tick(), world.server.rows())
    };
    assert_eq!(rows(), rows());
}
