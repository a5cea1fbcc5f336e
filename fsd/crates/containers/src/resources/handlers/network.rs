//! Egress bandwidth: an HTB class for each container, laid out as Hadoop does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_base::lock;
use yarn_sysfs_executor::{Packets, Qdisc};

use crate::resources::cgroups::NET_CLS;
use crate::resources::{Allocation, Config, Group, Limits, Op, ResourceHandler};

const MBIT: u64 = 1_000_000;
/// Each container is sure of this fraction of the containers' bandwidth.
const SHARES: u64 = 50;
const LEAST_RATE: u64 = 8000;

pub struct Network {
    enabled: bool,
    strict: bool,
    qdisc: Qdisc,
    total_rate: u64,
    containers_rate: u64,
    /// By container id. A class stays here until its removal has run, so no start can take it before.
    classes: Mutex<BTreeMap<String, Class>>,
}

struct Class {
    qdisc: Qdisc,
    number: u16,
    /// Its removal has been planned.
    is_leaving: bool,
}

impl Network {
    pub fn new(config: &Config, tag: u8) -> Self {
        let total = config.outbound_mbit.unwrap_or(1000);
        Self {
            enabled: config.network == Some(true),
            strict: config.strict == Some(true),
            qdisc: Qdisc {
                interface: config.interface.clone().unwrap_or_else(|| "eth0".into()),
                tag,
            },
            total_rate: u64::from(total) * MBIT,
            containers_rate: u64::from(config.outbound_containers_mbit.unwrap_or(total)) * MBIT,
            classes: Mutex::default(),
        }
    }

    /// The qdisc is noted too, because the configured interface may change while the container runs.
    fn noted(&self, container: &Allocation) -> Option<(Qdisc, u16)> {
        serde_json::from_value(container.notes.get(self.name())?.clone()).ok()
    }

    fn take_class(&self, container: &mut Allocation) -> Result<(Qdisc, u16)> {
        let mut classes = lock(&self.classes);
        let taken: BTreeSet<u16> = classes.values().map(|class| class.number).collect();
        let free = (Qdisc::FIRST_CLASS..u16::MAX).find(|number| !taken.contains(number));
        let fresh = free.map(|number| (self.qdisc.clone(), number));
        let (qdisc, number) = self.noted(container).or(fresh).context("no class is free")?;
        container
            .notes
            .insert(self.name().into(), serde_json::to_value((&qdisc, number))?);
        classes.insert(
            container.id.clone(),
            Class {
                qdisc: qdisc.clone(),
                number,
                is_leaving: false,
            },
        );
        Ok((qdisc, number))
    }

    fn shape(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        let cap = container.limits.egress_bits_per_second;
        ensure!(
            self.enabled || cap.is_none(),
            "egress shaping is off; set network = true and interface in [resources]"
        );
        // Hadoop's cgroup on v2 leaves none of ours by which to match the packets.
        let is_out_of_reach = container.hadoop.unified().is_some() && container.group.find(NET_CLS).is_none();
        if !self.enabled || (is_out_of_reach && cap.is_none()) {
            return Ok(Vec::new());
        }
        ensure!(
            cap.is_none_or(|cap| cap >= LEAST_RATE),
            "egress must be at least 8kbit; a rate without a unit is in bits"
        );
        let share = (self.containers_rate / MBIT).div_ceil(SHARES) * MBIT;
        let ceiling = cap
            .unwrap_or(if self.strict { share } else { u64::MAX })
            .min(self.containers_rate);

        let (packets, marker) = match (container.group.find(NET_CLS), container.group.unified()) {
            (None, Some(cgroup)) => {
                let level = cgroup
                    .dir
                    .strip_prefix(&cgroup.mount)?
                    .iter()
                    .count()
                    .try_into()?;
                (
                    Packets::Cgroup {
                        cgroup: cgroup.dir.clone(),
                        level,
                    },
                    None,
                )
            }
            _ => (Packets::NetCls, Some(container.group.require(NET_CLS)?.clone())),
        };
        let (qdisc, class) = self.take_class(container)?;
        container.report("egress_bits_per_second", ceiling);
        container.report("egress_interface", qdisc.interface.clone());
        let mark = marker.map(|cgroup| cgroup.set("net_cls.classid", qdisc.class_id(class)));
        Ok(mark
            .into_iter()
            .chain([Op::SetClass {
                qdisc,
                class,
                rate: share.min(ceiling),
                ceiling,
                packets,
            }])
            .collect())
    }
}

impl ResourceHandler for Network {
    fn name(&self) -> &'static str {
        "network"
    }

    fn controllers(&self) -> &[&'static str] {
        if self.enabled { &[NET_CLS] } else { &[] }
    }

    fn bootstrap(&self, _root: &Group) -> Result<Vec<Op>> {
        let (qdisc, total_rate, containers_rate) =
            (self.qdisc.clone(), self.total_rate, self.containers_rate);
        Ok(Vec::from_iter(self.enabled.then_some(Op::AddQdisc {
            qdisc,
            total_rate,
            containers_rate,
        })))
    }

    fn pre_start(&self, container: &mut Allocation) -> Result<Vec<Op>> {
        self.shape(container)
    }

    fn reacquire(&self, container: &Allocation) -> Result<Vec<Op>> {
        if let Some((qdisc, number)) = self.noted(container) {
            lock(&self.classes).insert(
                container.id.clone(),
                Class {
                    qdisc,
                    number,
                    is_leaving: false,
                },
            );
        }
        Ok(Vec::new())
    }

    fn update(&self, container: &mut Allocation, before: &Limits) -> Result<Vec<Op>> {
        if self.noted(container).is_some() {
            if container.update.change.egress_bits_per_second.is_some() {
                return self.shape(container);
            }
            let shaped = container
                .update
                .effective_before
                .iter()
                .filter(|(name, _)| name.starts_with("egress_"));
            container
                .effective
                .extend(shaped.map(|(name, value)| (name.clone(), value.clone())));
            return Ok(Vec::new());
        }
        let unchanged = container.limits.egress_bits_per_second == before.egress_bits_per_second;
        ensure!(unchanged, "egress shaping was off when this container started");
        Ok(Vec::new())
    }

    fn post_complete(&self, container: &Allocation) -> Vec<Op> {
        let Some((qdisc, number)) = self.noted(container) else {
            return Vec::new();
        };
        let mut classes = lock(&self.classes);
        if let Some(own) = classes.get_mut(&container.id) {
            own.is_leaving = true;
        }
        let staying = || {
            classes
                .values()
                .filter(|class| !class.is_leaving && class.qdisc == qdisc)
        };
        let mut ops = Vec::new();
        // If a crash lost the record of this container's end, another may have the class by now.
        if !staying().any(|class| class.number == number) {
            ops.push(Op::RemoveClass {
                qdisc: qdisc.clone(),
                class: number,
            });
        }
        // `teardown` removes only the configured qdisc. So remove a qdisc of an older config with its last class.
        let is_configured = self.enabled && qdisc == self.qdisc;
        if !is_configured && staying().next().is_none() {
            ops.push(Op::RemoveQdisc { qdisc: qdisc.clone() });
        }
        ops
    }

    fn release(&self, container: &Allocation) {
        lock(&self.classes).remove(&container.id);
    }

    fn teardown(&self, _root: &Group) -> Vec<Op> {
        Vec::from_iter(self.enabled.then(|| Op::RemoveQdisc {
            qdisc: self.qdisc.clone(),
        }))
    }
}
