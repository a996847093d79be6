//! What goes wrong in the simulation.

use super::World;
use super::host::Host;
use crate::queue::cluster::NodeId;
use crate::queue::runtime::Request;
use crate::queue::runtime::simulation::client::Service;
use itertools::Itertools;
use std::sync::atomic::Ordering;

impl World<'_> {
    pub(super) fn strike(&mut self) {
        let ids = self.hosts.keys().copied().collect_vec();
        let leader = ids.iter().find(|&&id| self.hosts[&id].leads(id));
        let anyone = self.random.choice(&ids).unwrap();
        let victim = *leader.filter(|_| self.random.u8(..3) > 0).unwrap_or(anyone);
        let others = ids.iter().copied().filter(|&id| id != victim).collect_vec();
        let count = if self.random.u8(..4) > 0 { others.len() } else { 1 };
        let others = self.random.choose_multiple(others, count);
        let faults = [
            "kill", "kill", "kill all", "stop", "pause", "cut", "cut out", "cut in", "skew",
            "wipe", "members",
        ];
        let fault = self.random.choice(faults).unwrap();
        tracing::info!("{fault}: node {victim}, against {others:?}");
        let (sim, host) = (&mut self.sim, self.hosts.get_mut(&victim).unwrap());
        let (name, names) = (host.name.clone(), others.iter().map(|id| format!("node{id}")));
        match fault {
            "kill" => host.kill(sim),
            "kill all" => self.hosts.values_mut().for_each(|host| host.kill(sim)),
            "stop" => host.post(Request::Stop),
            "pause" => names.for_each(|other| sim.hold(&*name, other)),
            "cut" => names.for_each(|other| sim.partition(&*name, other)),
            "cut out" => names.for_each(|other| sim.partition_oneway(&*name, other)),
            "cut in" => names.for_each(|other| sim.partition_oneway(other, &*name)),
            "skew" => {
                let reach = 10_i64.pow(self.random.u32(5..11));
                host.clock.fetch_add(self.random.i64(-reach..reach), Ordering::Relaxed);
            }
            // To lose a second disk before the first is replaced would lose the majority.
            _ if self.plan.borrow().is_pending => return,
            "wipe" => {
                host.wipe(sim);
                self.change_voters(Some(victim), 1);
            }
            _ if self.plan.borrow().voters.len() > 3 => self.change_voters(Some(victim), 0),
            _ if self.random.bool() => self.change_voters(Some(victim), 1),
            _ => self.change_voters(None, 2),
        }
        *self.tally.entry(fault).or_default() += 1;
    }

    fn change_voters(&mut self, leaving: Option<NodeId>, joining: u64) {
        let mut plan = self.plan.borrow_mut();
        // The last plan is done, so the nodes that it removed are not needed.
        for (_, mut host) in self.hosts.extract_if(.., |id, _| !plan.voters.contains(id)) {
            host.kill(&mut self.sim);
            self.retired.push(host);
        }
        if leaving.is_some_and(|id| !plan.voters.remove(&id)) {
            return;
        }
        for _ in 0..joining {
            let id = (self.hosts.len() + self.retired.len()) as u64 + 1;
            self.hosts.insert(id, Host::new(&mut self.sim, id, &[]));
            plan.voters.insert(id);
        }
        plan.is_pending = true;
    }

    pub(super) fn heal(&mut self) {
        tracing::info!("healing");
        let names = self.hosts.values().map(|host| &*host.name).collect_vec();
        for [&one, &other] in names.iter().array_combinations() {
            self.sim.release(one, other);
            self.sim.repair(one, other);
        }
        let plan = self.plan.borrow();
        for (id, host) in &mut self.hosts {
            if !host.is_running() && (plan.is_pending || plan.voters.contains(id)) {
                host.restart(&mut self.sim);
            }
        }
    }
}
