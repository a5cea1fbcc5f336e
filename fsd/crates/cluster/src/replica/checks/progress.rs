//! With no fault, a change reaches every node without waiting for a heartbeat, and leaves little behind.

use super::world::World;
use crate::replica::Replica;

fn join(world: &mut World, node: usize) {
    let call = world.ledger.join(node, false);
    world.call(node, call).unwrap();
}

/// The first packet of a link, since each keeps its order.
fn deliver_one(world: &mut World, random: &mut fastrand::Rng) {
    let Some(chosen) = random.choice(&world.network) else {
        return;
    };
    let link = (chosen.from, chosen.to);
    let first = world.network.iter().position(|it| (it.from, it.to) == link);
    let packet = world.network.remove(first.unwrap());
    world.deliver(&packet).unwrap();
}

fn deliver_all(world: &mut World, random: &mut fastrand::Rng) {
    while !world.network.is_empty() {
        deliver_one(world, random);
    }
}

fn replicas(world: &World) -> impl Iterator<Item = &Replica> {
    world.nodes.iter().map(|node| node.replica.as_ref().unwrap())
}

#[test]
fn a_heartbeat_that_crosses_a_change_holds_up_nothing() {
    for seed in 0..300 {
        let (mut world, mut random) = (World::new(3, 3), fastrand::Rng::with_seed(seed));
        for _ in 0..30 {
            match (random.u8(..4), random.usize(..3)) {
                (0, node) => join(&mut world, node),
                (1, node) => world.turn(node, Replica::retry).unwrap(),
                _ => deliver_one(&mut world, &mut random),
            }
        }
        deliver_all(&mut world, &mut random);
        for replica in replicas(&world) {
            assert_eq!(
                replica.table().rows().len(),
                world.ledger.workers.len(),
                "seed {seed}"
            );
        }
        assert!(
            world.nodes.iter().all(|node| node.calls.is_empty()),
            "seed {seed}"
        );
    }
}

#[test]
fn the_replies_to_a_crowd_go_with_the_next_change() {
    let (mut world, mut random) = (World::new(3, 3), fastrand::Rng::with_seed(0));
    for nodes in [&[0, 1, 2].repeat(20)[..], &[1]] {
        nodes.iter().for_each(|node| join(&mut world, *node));
        deliver_all(&mut world, &mut random);
    }
    for replica in replicas(&world) {
        let sessions = replica.saved().sessions;
        assert_eq!(sessions.values().map(|it| it.replies.len()).sum::<usize>(), 1);
    }
    assert!(world.ledger.workers.iter().all(|worker| worker.index.is_some()));
}
