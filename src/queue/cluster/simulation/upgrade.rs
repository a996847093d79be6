//! A rolling upgrade, to a binary that can read the next version of the formats.

use super::World;
use crate::queue::cluster::NodeId;
use crate::queue::format::CLUSTER_VERSION;
use crate::queue::runtime::Request;
use crate::queue::runtime::simulation::client::{Service, row};
use itertools::Itertools;

impl World<'_> {
    fn replace_binary(&mut self, id: NodeId, upgrades: u32) {
        self.hosts.get_mut(&id).unwrap().post(Request::Stop);
        self.until("a stop", |world| !world.hosts[&id].is_running());
        let host = self.hosts.get_mut(&id).unwrap();
        host.install_binary(upgrades);
        host.restart(&mut self.sim);
    }

    fn roll(&mut self, id: NodeId, upgrades: u32) {
        self.replace_binary(id, upgrades);
        self.until("a start", |world| world.hosts[&id].is_restored());
        // Several times as long as a leader takes to activate a version.
        self.work(3000);
    }

    fn versions(&self) -> Vec<u32> {
        self.hosts.values().filter_map(|host| host.version()).collect()
    }
}

#[test]
fn a_version_is_activated_only_once_every_node_can_read_it() {
    let mut world = World::new(1);
    world.work(500);
    // Until the last is upgraded, any can go back.
    for (id, upgrades) in [(1, 1), (2, 1), (1, 0), (3, 1)] {
        world.roll(id, upgrades);
        assert_eq!(world.versions(), [CLUSTER_VERSION; 3]);
    }
    world.roll(1, 1);
    world.until("the activation", |world| world.versions() == [CLUSTER_VERSION + 1; 3]);

    world.replace_binary(2, 0);
    world.until("a refusal", |world| world.hosts[&2].refusal().is_some());
    assert!(world.hosts[&2].refusal().unwrap().ends_with("upgrade it"));
    world.roll(2, 1);
    assert_eq!(world.versions(), [CLUSTER_VERSION + 1; 3]);

    let rows = world.drain().iter().map(row).collect_vec();
    world.history.check(&rows).unwrap();
    assert!(world.history.promised_jobs() > 0);
}
