//! Checks the daemon's rights in YARN. With too few, Hadoop gives an empty list or "not found", and no error.

use std::collections::BTreeSet;

use yarn_sysfs_client::wire::health::Check;
use yarn_sysfs_hadoop::admin_acl::Standing;
use yarn_sysfs_hadoop::client::HadoopClient;
use yarn_sysfs_hadoop::conf::HadoopConf;
use yarn_sysfs_hadoop::node_manager::NodeManager;
use yarn_sysfs_hadoop::resource_manager::ResourceManager;

use super::Topic;

const TOPIC: Topic = Topic("rights");
/// Bounds the requests that one check makes.
const MAX_OWNERS: usize = 10;

/// `None` where no access control list is enforced.
pub(super) async fn admin(client: &HadoopClient, node_manager: &NodeManager) -> Option<Check> {
    let acl = Some(client.admin_acl()).filter(|acl| acl.is_enforced())?;
    let user = client.user_at(node_manager.url());
    let uses_kerberos = client.kerberos_user_at(node_manager.url()).is_some();
    let key = if uses_kerberos { "principal" } else { "user" };
    let fix = format!(
        "add {user} to yarn.admin.acl and restart YARN's servers, or set {key} in [yarn] to an admin"
    );
    let not_admin = format!("{user} is not in yarn.admin.acl");
    Some(match node_manager.standing().await {
        Standing::Admin => TOPIC.ok(format!("{user} is an admin of YARN")),
        Standing::Unknown(why) => TOPIC.warning(format!("{user} is not named in yarn.admin.acl, and {why}"), fix),
        Standing::NotAdmin if acl.filters_lists() => TOPIC.failed(
            format!(
                "{not_admin}, and yarn.webapp.filter-entity-list-by-user is on: the NodeManager hides other \
                 users' applications, so they get no view"
            ),
            fix,
        ),
        Standing::NotAdmin if uses_kerberos => TOPIC.failed(
            format!("{not_admin}: the ResourceManager can hide other users' masters, and the NodeManager refuses relays"),
            fix,
        ),
        Standing::NotAdmin => TOPIC.warning(format!("{not_admin}: the NodeManager refuses relays"), fix),
    })
}

/// Whether the daemon may fetch a YARN service's document as its owner. `None` without Kerberos.
pub(super) async fn proxy_user(
    conf: &HadoopConf,
    client: &HadoopClient,
    resource_manager: &ResourceManager,
) -> Option<Check> {
    let user = client.kerberos_user_at(resource_manager.url())?;
    let keys = format!("hadoop.proxyuser.{user}");
    let fix = format!(
        "in the ResourceManager's core-site.xml, let {keys}.hosts cover this node and {keys}.groups the \
         services' owners, and run `yarn rmadmin -refreshSuperUserGroupsConfiguration`"
    );
    let unknown = |error| {
        TOPIC.warning(
            format!("cannot tell whether {user} is a proxy user: {error}"),
            "try again",
        )
    };
    let apps = match resource_manager.live_apps().await {
        Ok(apps) => apps,
        Err(error) => return Some(unknown(error)),
    };
    let services = apps.into_iter().filter(|app| app.service_name().is_some());
    let mut owners: BTreeSet<_> = services.filter_map(|app| app.user).collect();
    // With no service to try, a refusal may only mean that the keys leave the trial name out.
    let is_certain = !owners.is_empty() || conf.get_trimmed(&format!("{keys}.hosts")).is_none();
    if owners.is_empty() {
        owners.insert("nobody".into());
    }
    for owner in owners.iter().take(MAX_OWNERS) {
        match resource_manager.check_proxy_for(owner).await {
            Ok(()) => {}
            Err(error) if !error.is_forbidden() => return Some(unknown(error)),
            Err(error) if is_certain => {
                let finding =
                    format!("{user} is not a proxy user, so it cannot fetch services' documents: {error}");
                return Some(TOPIC.failed(finding, fix));
            }
            Err(_) => {
                let finding =
                    format!("{keys} is set for some users only, and no YARN service runs to try it with");
                return Some(TOPIC.skipped(finding));
            }
        }
    }
    Some(TOPIC.ok(format!(
        "{user} is a proxy user, and can fetch services' documents"
    )))
}
