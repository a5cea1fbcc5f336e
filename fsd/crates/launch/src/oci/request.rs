//! Decides whether a container asks for a view, and of which application.
//!
//! Annotations come from whoever launched the container. Under YARN, the environment comes from the job.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use yarn_sysfs_client::AppId;

use super::choices::Choices;
use super::spec::{APP_VARIABLE, Spec, is_on};
use super::yarn_container::YarnContainer;

const APP_ANNOTATION: &str = "io.github.yarnsysfs.app";
const SWITCHES: [&str; 2] = [
    "YARN_CONTAINER_RUNTIME_YARN_SYSFS",
    "YARN_CONTAINER_RUNTIME_YARN_SYSFS_ENABLE",
];
/// As in `docker ps`.
const SHORT_ID: usize = 12;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub id: String,
    pub app: AppId,
    pub origin: Origin,
}

/// Where the application's name came from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Origin {
    Yarn,
    /// It looks like YARN's, but could be forged. Where the daemon follows YARN, the owner must match.
    YarnWorkDir,
    Named,
    /// It is the container's compose project.
    Compose,
    /// Nobody named an application, so the container has one of its own.
    Temporary,
}

impl Identity {
    pub fn of_yarn(container: YarnContainer) -> Self {
        let (id, origin) = match container {
            YarnContainer::Launched(id) => (id, Origin::Yarn),
            YarnContainer::ByWorkDir(id) => (id, Origin::YarnWorkDir),
        };
        Self {
            id: id.to_string(),
            app: id.application().into(),
            origin,
        }
    }
}

/// Naming an application or a component is asking too, unless a switch says no.
pub(super) fn asks_for_a_view(spec: &Spec, choices: &Choices) -> bool {
    let switches: Vec<&str> = SWITCHES.iter().filter_map(|name| spec.variable(name)).collect();
    let is_named_only = switches.is_empty() && (choices.app.is_some() || spec.setting("component").is_some());
    switches.into_iter().any(is_on) || spec.annotation(APP_ANNOTATION).is_some() || is_named_only
}

pub(super) fn identify(
    spec: &Spec,
    runtime_id: &str,
    in_yarn: Option<YarnContainer>,
    choices: &Choices,
    follows_yarn: bool,
) -> Result<Identity> {
    if let Some(launched @ YarnContainer::Launched(_)) = in_yarn {
        return Ok(Identity::of_yarn(launched));
    }
    let id = short_id(runtime_id);
    let own: AppId = format!("oci-{id}").parse()?;
    let app = match (named_app(spec, choices, follows_yarn)?, in_yarn) {
        (Some(app), _) => app,
        (None, Some(container)) => return Ok(Identity::of_yarn(container)),
        (None, None) if follows_yarn => bail!(
            "this node follows YARN, so a container's environment cannot name its application, and YARN did not \
             start this one; give it the annotation {APP_ANNOTATION}"
        ),
        (None, None) => match choices.compose.as_ref().map(|it| &it.project) {
            Some(project) => {
                let app = project
                    .parse()
                    .context("its compose project cannot name an application")?;
                return Ok(Identity {
                    id,
                    app,
                    origin: Origin::Compose,
                });
            }
            None => own.clone(),
        },
    };
    let origin = if app == own {
        Origin::Temporary
    } else {
        Origin::Named
    };
    Ok(Identity { id, app, origin })
}

fn named_app(spec: &Spec, choices: &Choices, follows_yarn: bool) -> Result<Option<AppId>> {
    if let Some(name) = spec.annotation(APP_ANNOTATION) {
        return name
            .parse()
            .map(Some)
            .with_context(|| format!("bad annotation {APP_ANNOTATION}"));
    }
    if follows_yarn {
        return Ok(None);
    }
    if let Some(name) = &choices.app {
        return name
            .parse()
            .map(Some)
            .with_context(|| format!("bad {APP_VARIABLE}"));
    }
    Ok(choices.yarn_id.map(|id| id.application().into()))
}

/// A name that is valid for a container and, with a prefix, for an application.
fn short_id(runtime_id: &str) -> String {
    if runtime_id.len() == 64
        && runtime_id
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    {
        return runtime_id[..SHORT_ID].into();
    }
    if runtime_id.len() < 60
        && runtime_id
            .parse::<AppId>()
            .is_ok_and(|id| id.as_str() == runtime_id)
    {
        return runtime_id.into();
    }
    short_digest(runtime_id)
}

pub(super) fn short_digest(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref()[..SHORT_ID / 2]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::yarn_container;
    use super::*;

    const ON: &str = "YARN_CONTAINER_RUNTIME_YARN_SYSFS=true";

    fn spec(cgroup: &str, env: &[&str], annotation: Option<&str>) -> Spec {
        let annotations = json!({ APP_ANNOTATION: annotation });
        Spec::of(
            json!({"linux": {"cgroupsPath": cgroup}, "process": {"env": env}, "annotations": annotations}),
        )
    }

    #[test]
    fn a_switch_or_an_applications_name_asks_for_a_view() {
        let (named, off) = ("YARN_SYSFS_APP=shop", "YARN_CONTAINER_RUNTIME_YARN_SYSFS=false");
        for (env, asks) in [
            (&[ON][..], true),
            (&[named], true),
            (&[named, off], false),
            (&["YARN_SYSFS_APP= "], false),
            (&["CONTAINER_ID=container_17_0008_01_000002"], false),
        ] {
            let spec = spec("", env, None);
            assert_eq!(
                asks_for_a_view(&spec, &Choices::claimed(&spec, None)),
                asks,
                "{env:?}"
            );
        }
    }

    #[test]
    fn the_application_comes_from_the_most_trusted_source() {
        let (yarn, named) = (
            "/hadoop-yarn/container_e02_17_0007_01_000002/abc",
            "YARN_SYSFS_APP= shop\r",
        );
        for (spec, follows_yarn, expected) in [
            (
                spec(yarn, &[ON, named], Some("noted")),
                true,
                Some("application_17_0007"),
            ),
            (
                spec("container_17_7_1_2.slice:docker:abc", &[ON], None),
                true,
                Some("application_17_0007"),
            ),
            (spec("/docker/abc", &[named], Some("noted")), true, Some("noted")),
            (spec("/docker/abc", &[ON, named], None), true, None),
            (spec("/docker/abc", &[ON, named], None), false, Some("shop")),
            (
                spec("", &[ON, "CONTAINER_ID=container_17_0008_01_000002"], None),
                false,
                Some("application_17_0008"),
            ),
            (spec("", &[ON, "YARN_SYSFS_APP=../shop"], None), false, None),
            (spec("", &[ON, "YARN_SYSFS_APP="], None), false, Some("oci-c1")),
        ] {
            let in_yarn = yarn_container::launched(&spec, "c1", None).map(YarnContainer::Launched);
            let identity = identify(&spec, "c1", in_yarn, &Choices::claimed(&spec, None), follows_yarn).ok();
            assert_eq!(identity.as_ref().map(|identity| identity.app.as_str()), expected);
        }
    }

    proptest! {
        #[test]
        fn every_runtime_id_gives_valid_names(id in "[0-9a-f]{64}|[a-z]{55,66}|[aA0_+. é-]{0,8}") {
            let identity = identify(&spec("", &[ON], None), &id, None, &Choices::default(), false).unwrap();
            prop_assert!(identity.origin == Origin::Temporary && yarn_sysfs_containers::check_id(&identity.id).is_ok());
        }
    }
}
