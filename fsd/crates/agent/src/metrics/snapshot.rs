//! The metrics that are read off the daemon's status, at the time of the scrape.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use yarn_sysfs_client::wire::aux_services::AuxServiceState;
use yarn_sysfs_client::wire::containers::{ContainerInfo, ContainerState, Usage};
use yarn_sysfs_client::wire::summary::count_containers;
use yarn_sysfs_client::wire::{NodeState, Status};

type Labels = Vec<(&'static str, String)>;
type Reading = fn(&Usage) -> Option<f64>;

const CONTAINER_USAGE: [(&str, MetricType, &str, Reading); 8] = [
    ("container_cpu_seconds", Counter, "CPU time used.", |usage| {
        seconds(usage.cpu_usec)
    }),
    (
        "container_throttled_seconds",
        Counter,
        "Time held back by the CPU quota.",
        |usage| seconds(usage.cpu_throttled_usec),
    ),
    ("container_memory_bytes", Gauge, "Memory in use.", |usage| {
        number(usage.memory_bytes)
    }),
    (
        "container_oom_kills",
        Counter,
        "Processes killed for lack of memory.",
        |usage| number(usage.oom_kills),
    ),
    ("container_pids", Gauge, "Processes and threads.", |usage| {
        number(usage.pids)
    }),
    (
        "container_forks_refused",
        Counter,
        "Forks that the pids limit refused.",
        |usage| number(usage.forks_refused),
    ),
    ("container_read_bytes", Counter, "Read from disks.", |usage| {
        number(usage.io_read_bytes)
    }),
    ("container_written_bytes", Counter, "Written to disks.", |usage| {
        number(usage.io_write_bytes)
    }),
];

#[derive(Debug)]
pub(super) struct Snapshot {
    pub status: Status,
    /// Stands in for the staleness of a source that has never answered.
    pub agent_age_seconds: u64,
    pub state_disk_works: bool,
    pub unsaved_records: u64,
}

impl Collector for Snapshot {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut out = Output(encoder);
        self.node(&mut out)?;
        self.sources(&mut out)?;
        self.stale_views(&mut out)?;
        self.services(&mut out)?;
        self.containers(&mut out)
    }
}

impl Snapshot {
    fn node(&self, out: &mut Output) -> fmt::Result {
        let Status {
            release,
            node,
            apps,
            processes,
            ..
        } = &self.status;
        out.family(
            "build_info",
            Gauge,
            "Always 1.",
            [(vec![("release", release.clone())], 1.0)],
        )?;
        out.single(
            "draining",
            Gauge,
            "1 while the node drains.",
            (node.state == NodeState::Draining).into(),
        )?;
        out.single(
            "problems",
            Gauge,
            "The problems that status lists.",
            self.status.troubles().len() as u64,
        )?;
        out.single(
            "state_disk_up",
            Gauge,
            "1 while the state disk takes writes.",
            self.state_disk_works.into(),
        )?;
        out.single(
            "unsaved_records",
            Gauge,
            "Changes in effect that wait for the disk.",
            self.unsaved_records,
        )?;
        out.single(
            "applications",
            Gauge,
            "Applications with a view.",
            apps.len() as u64,
        )?;
        let bytes = apps.iter().filter_map(|app| app.document_bytes).sum();
        out.single(
            "document_bytes",
            Gauge,
            "The size of all service documents.",
            bytes,
        )?;
        let children = processes.iter().filter(|process| process.role != "supervisor");
        let restarts =
            children.map(|process| (vec![("process", process.role.clone())], process.restarts as f64));
        out.family(
            "process_restarts",
            Counter,
            "Replacements after a crash or a hang.",
            restarts,
        )
    }

    fn sources(&self, out: &mut Output) -> fmt::Result {
        let sources = || {
            self.status
                .sources()
                .map(|it| (vec![("source", it.name.clone()), ("url", it.url.clone())], it))
        };
        let up = sources().map(|(labels, source)| (labels, source.ok.into()));
        out.family("source_up", Gauge, "1 if the last request got a good answer.", up)?;
        let age = self.agent_age_seconds;
        let stale = sources().map(|(labels, source)| (labels, source.stale_seconds.unwrap_or(age) as f64));
        out.family(
            "source_stale_seconds",
            Gauge,
            "0 while up, and else the time since a good answer.",
            stale,
        )?;
        let requests = sources().map(|(labels, source)| (labels, source.requests as f64));
        out.family("source_requests", Counter, "Requests sent.", requests)
    }

    fn stale_views(&self, out: &mut Output) -> fmt::Result {
        // The series without a host is always there, so that 0 differs from no data.
        let mut by_host = BTreeMap::from([("", 0.0)]);
        for stale in self.status.stale_apps() {
            let hosts = stale.waiting_for.iter().map(String::as_str);
            for host in hosts.chain(stale.waiting_for.is_empty().then_some("")) {
                *by_host.entry(host).or_default() += 1.0;
            }
        }
        let counts = by_host
            .into_iter()
            .map(|(host, count)| (vec![("waiting_for", host.into())], count));
        out.family(
            "stale_views",
            Gauge,
            "Views that may be out of date, by the node that they wait for.",
            counts,
        )
    }

    fn services(&self, out: &mut Output) -> fmt::Result {
        let manifest = &self.status.aux_services.manifest;
        out.single(
            "manifest_reloads",
            Counter,
            "Manifests that came into force.",
            manifest.loads,
        )?;
        out.single(
            "manifest_failures",
            Counter,
            "Times that the manifest became unreadable.",
            manifest.failures,
        )?;
        let services = || {
            self.status
                .aux_services
                .services
                .iter()
                .map(|it| (vec![("service", it.name.clone())], it))
        };
        let serves = |state| matches!(state, AuxServiceState::Running | AuxServiceState::Draining);
        let up = services().map(|(labels, service)| (labels, serves(service.state).into()));
        out.family(
            "service_up",
            Gauge,
            "1 while an auxiliary service runs or drains.",
            up,
        )?;
        let info = services().map(|(mut labels, service)| {
            labels.push(("version", service.version.clone().unwrap_or_default()));
            (labels, 1.0)
        });
        out.family(
            "service_info",
            Gauge,
            "Always 1. It names the version that a service runs.",
            info,
        )?;
        let errors = services().map(|(labels, service)| (labels, service.error.is_some().into()));
        out.family(
            "service_error",
            Gauge,
            "1 while it is down, or the manifest's version has failed.",
            errors,
        )?;
        let restarts = services().map(|(labels, service)| (labels, service.restarts as f64));
        out.family(
            "service_restarts",
            Counter,
            "Restarts of this version after a failure.",
            restarts,
        )
    }

    fn containers(&self, out: &mut Output) -> fmt::Result {
        let running = || {
            self.status
                .containers
                .iter()
                .filter(|it| it.state == ContainerState::Running)
        };
        let labels = |it: &ContainerInfo| {
            let app = it.app.as_ref().map(ToString::to_string).unwrap_or_default();
            vec![
                ("container", it.id.clone()),
                ("app", app),
                ("kind", it.kind.to_string()),
            ]
        };
        out.single(
            "containers",
            Gauge,
            "Running containers, without the auxiliary services.",
            count_containers(&self.status.containers) as u64,
        )?;
        for (name, kind, help, read) in CONTAINER_USAGE {
            out.family(
                name,
                kind,
                help,
                running().filter_map(|it| Some((labels(it), read(it.usage.as_ref()?)?))),
            )?;
        }
        let all = self.status.containers.iter();
        out.family(
            "container_memory_overrun_bytes",
            Gauge,
            "The most memory held by a container that passed what YARN granted, with no limit enforced.",
            all.filter_map(|it| Some((labels(it), number(it.memory_overrun_bytes)?))),
        )?;
        let limits =
            running().filter_map(|it| Some((labels(it), it.effective.get("memory_bytes")?.as_f64()?)));
        out.family(
            "container_memory_limit_bytes",
            Gauge,
            "The hard memory limit.",
            limits,
        )
    }
}

struct Output<'a>(DescriptorEncoder<'a>);

impl Output<'_> {
    fn single(&mut self, name: &str, kind: MetricType, help: &str, value: u64) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        match kind {
            Counter => metric.encode_counter::<Labels, _, u64>(&value, None),
            _ => metric.encode_gauge(&(value as f64)),
        }
    }

    fn family(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, f64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        samples.into_iter().try_for_each(|(labels, value)| {
            let mut metric = family.encode_family(&labels)?;
            match kind {
                Counter => metric.encode_counter::<Labels, _, u64>(&value, None),
                _ => metric.encode_gauge(&value),
            }
        })
    }
}

fn number(value: Option<u64>) -> Option<f64> {
    value.map(|value| value as f64)
}

fn seconds(microseconds: Option<u64>) -> Option<f64> {
    number(microseconds).map(|microseconds| microseconds / 1e6)
}
