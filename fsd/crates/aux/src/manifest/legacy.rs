//! Reads the `yarn.nodemanager.aux-services*` keys, which came before the manifest.

use yarn_sysfs_hadoop::conf::HadoopConf;

use super::model::{Manifest, Refusal};
use super::spec::{CLASS_NAME, FileKind, ServiceFile, Spec};

pub(crate) const SITE_SERVICES_KEY: &str = "yarn.nodemanager.aux-services";

pub(crate) fn from_site(conf: &HadoopConf) -> Manifest {
    let mut names: Vec<String> = Vec::new();
    // A name that is listed twice has one set of keys, so it means one service.
    for name in conf.get_list(SITE_SERVICES_KEY) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let place = conf
        .origin(SITE_SERVICES_KEY)
        .map_or_else(|| SITE_SERVICES_KEY.to_owned(), ToString::to_string);
    let entries = names.into_iter().map(|name| {
        let entry = read_entry(conf, &name).map_err(|error| Refusal {
            class: class_of(conf, &name),
            name: Some(name),
            error,
            ..Refusal::default()
        });
        (place.clone(), entry)
    });
    Manifest::from_entries(entries.collect())
}

fn key(name: &str, suffix: &str) -> String {
    format!("{SITE_SERVICES_KEY}.{name}.{suffix}")
}

fn class_of(conf: &HadoopConf, name: &str) -> Option<String> {
    let preset = (name == "mapreduce_shuffle").then(|| "org.apache.hadoop.mapred.ShuffleHandler".into());
    conf.get_trimmed(&key(name, "class")).or(preset)
}

fn read_entry(conf: &HadoopConf, name: &str) -> Result<Spec, String> {
    let mut spec = Spec {
        from_site: true,
        ..Spec::new(name.to_owned().try_into()?)
    };
    let class =
        class_of(conf, name).ok_or_else(|| format!("{name} has no class: set {}", key(name, "class")))?;
    spec.properties.insert(CLASS_NAME.into(), class);
    let system_classes = conf.get_list(&key(name, "system-classes"));
    if !system_classes.is_empty() {
        spec.properties
            .insert("system.classes".into(), system_classes.join(","));
    }
    let (local_key, remote_key) = (key(name, "classpath"), key(name, "remote-classpath"));
    match (conf.get_trimmed(&local_key), conf.get_trimmed(&remote_key)) {
        (Some(_), Some(_)) => return Err(format!("set {local_key} or {remote_key}, not both")),
        (Some(local), None) => {
            spec.classpath = local
                .split(':')
                .map(str::trim)
                .filter(|e| !e.is_empty())
                .map(Into::into)
                .collect();
        }
        (None, Some(source)) => {
            let ends_with = |ending: &&str| source.to_ascii_lowercase().ends_with(ending);
            let kind = if ends_with(&".jar") {
                FileKind::Static
            } else if [".zip", ".tar", ".tar.gz", ".tgz"].iter().any(ends_with) {
                FileKind::Archive
            } else {
                return Err(format!(
                    "{remote_key} must end in .jar, .zip, .tar, .tar.gz or .tgz"
                ));
            };
            spec.files.push(ServiceFile { source, kind });
        }
        (None, None) => {}
    }
    Ok(spec)
}
