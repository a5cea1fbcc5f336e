// Written by tests/release/rust-api/record.py. Never edit it.
use yarn_sysfs::aux_services::async_trait as _;
use yarn_sysfs::resources::Limits as _;
use yarn_sysfs::resources::Op as _;
use yarn_sysfs_client::Member as _;
use yarn_sysfs_client::Service as _;
fn yarn_sysfs_Extensions(value: &yarn_sysfs::Extensions) { let yarn_sysfs::Extensions { services, handlers, .. } = value; let _: (&yarn_sysfs::aux_services::Registry, &Vec<Box<dyn yarn_sysfs::resources::ResourceHandler>>, ) = (services, handlers, ); }
fn yarn_sysfs_Extensions__traits() where yarn_sysfs::Extensions: Default + Send + Sync + Unpin {}
fn yarn_sysfs_aux_services_Audience(value: &yarn_sysfs::aux_services::Audience) { match value {
    yarn_sysfs::aux_services::Audience::All => {  }
    yarn_sysfs::aux_services::Audience::Named => {  }
    yarn_sysfs::aux_services::Audience::None => {  }
    _ => {}
} }
fn yarn_sysfs_aux_services_Audience__traits() where yarn_sysfs::aux_services::Audience: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_aux_services_AuxService(value: &dyn yarn_sysfs::aux_services::AuxService) {}
struct yarn_sysfs_aux_services_AuxService__required;
impl yarn_sysfs::aux_services::AuxService for yarn_sysfs_aux_services_AuxService__required {
    fn start<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<Box<dyn std::future::Future<Output = anyhow::Result<()>> + Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { unimplemented!() }
    fn stop<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<Box<dyn std::future::Future<Output = ()> + Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { unimplemented!() }
}
struct yarn_sysfs_aux_services_AuxService__whole;
impl yarn_sysfs::aux_services::AuxService for yarn_sysfs_aux_services_AuxService__whole {
    fn audience(self: &Self) -> yarn_sysfs::aux_services::Audience { unimplemented!() }
    fn init<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<Box<dyn std::future::Future<Output = anyhow::Result<()>> + Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { unimplemented!() }
    fn on_event(self: &Self, _: &yarn_sysfs::aux_services::Event) { unimplemented!() }
    fn start<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<Box<dyn std::future::Future<Output = anyhow::Result<()>> + Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { unimplemented!() }
    fn metadata(self: &Self) -> Vec<u8> { unimplemented!() }
    fn failure<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<Box<dyn std::future::Future<Output = anyhow::Error> + Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { unimplemented!() }
    fn stop<'life0, 'async_trait>(self: &'life0 Self) -> std::pin::Pin<Box<dyn std::future::Future<Output = ()> + Send + 'async_trait>> where Self: 'async_trait, 'life0: 'async_trait { unimplemented!() }
}
fn yarn_sysfs_aux_services_Container(value: &yarn_sysfs::aux_services::Container) { let yarn_sysfs::aux_services::Container { app, id, user, master, memory_mb, vcores, .. } = value; let _: (&yarn_sysfs_client::AppId, &String, &String, &bool, &Option<u64>, &Option<u32>, ) = (app, id, user, master, memory_mb, vcores, ); }
fn yarn_sysfs_aux_services_Container__traits() where yarn_sysfs::aux_services::Container: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_aux_services_Event(value: &yarn_sysfs::aux_services::Event) { match value {
    yarn_sysfs::aux_services::Event::ApplicationStarted { app, user, data, .. } => { let _: (&yarn_sysfs_client::AppId, &String, &Option<yarn_sysfs::aux_services::ServiceData>, ) = (app, user, data, ); }
    yarn_sysfs::aux_services::Event::ApplicationEnded { app, .. } => { let _: (&yarn_sysfs_client::AppId, ) = (app, ); }
    yarn_sysfs::aux_services::Event::ContainerStarted(f0) => { let _: (&yarn_sysfs::aux_services::Container, ) = (f0, ); }
    yarn_sysfs::aux_services::Event::ContainerEnded(f0) => { let _: (&yarn_sysfs::aux_services::Container, ) = (f0, ); }
    _ => {}
} }
fn yarn_sysfs_aux_services_Event_app<'this>(p0: &'this yarn_sysfs::aux_services::Event) -> &'this yarn_sysfs_client::AppId { yarn_sysfs::aux_services::Event::app(p0) }
fn yarn_sysfs_aux_services_Event__traits() where yarn_sysfs::aux_services::Event: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_aux_services_Registry(value: &yarn_sysfs::aux_services::Registry) { let yarn_sysfs::aux_services::Registry { .. } = value;  }
fn yarn_sysfs_aux_services_Registry_register<S: yarn_sysfs::aux_services::AuxService + 'static>(p0: &mut yarn_sysfs::aux_services::Registry, p1: &str, p2: impl std::ops::Fn(&yarn_sysfs::aux_services::ServiceContext) -> anyhow::Result<S> + Send + Sync + 'static) { yarn_sysfs::aux_services::Registry::register::<S>(p0, p1, p2) }
fn yarn_sysfs_aux_services_Registry_contains(p0: &yarn_sysfs::aux_services::Registry, p1: &str) -> bool { yarn_sysfs::aux_services::Registry::contains(p0, p1) }
fn yarn_sysfs_aux_services_Registry__traits() where yarn_sysfs::aux_services::Registry: Default + Send + Sync + Unpin {}
fn yarn_sysfs_aux_services_ServiceContext(value: &yarn_sysfs::aux_services::ServiceContext) { let yarn_sysfs::aux_services::ServiceContext { .. } = value;  }
fn yarn_sysfs_aux_services_ServiceContext_name<'this>(p0: &'this yarn_sysfs::aux_services::ServiceContext) -> &'this str { yarn_sysfs::aux_services::ServiceContext::name(p0) }
fn yarn_sysfs_aux_services_ServiceContext_version<'this>(p0: &'this yarn_sysfs::aux_services::ServiceContext) -> Option<&'this str> { yarn_sysfs::aux_services::ServiceContext::version(p0) }
fn yarn_sysfs_aux_services_ServiceContext_property<'this>(p0: &'this yarn_sysfs::aux_services::ServiceContext, p1: &str) -> Option<&'this str> { yarn_sysfs::aux_services::ServiceContext::property(p0, p1) }
fn yarn_sysfs_aux_services_ServiceContext_files_dir<'this>(p0: &'this yarn_sysfs::aux_services::ServiceContext) -> &'this std::path::Path { yarn_sysfs::aux_services::ServiceContext::files_dir(p0) }
fn yarn_sysfs_aux_services_ServiceContext_recovery_dir<'this>(p0: &'this yarn_sysfs::aux_services::ServiceContext) -> &'this std::path::Path { yarn_sysfs::aux_services::ServiceContext::recovery_dir(p0) }
fn yarn_sysfs_aux_services_ServiceContext__traits() where yarn_sysfs::aux_services::ServiceContext: Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_aux_services_ServiceData(value: &yarn_sysfs::aux_services::ServiceData) { let yarn_sysfs::aux_services::ServiceData { .. } = value;  }
fn yarn_sysfs_aux_services_ServiceData_as_bytes<'this>(p0: &'this yarn_sysfs::aux_services::ServiceData) -> &'this [u8] { yarn_sysfs::aux_services::ServiceData::as_bytes(p0) }
fn yarn_sysfs_aux_services_ServiceData__traits() where yarn_sysfs::aux_services::ServiceData: Clone + PartialEq + Send + Sync + TryFrom<String, Error = &'static str> + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe, String: From<yarn_sysfs::aux_services::ServiceData> {}
fn yarn_sysfs_hadoop_conf_ConfError(value: &yarn_sysfs::hadoop_conf::ConfError) { match value {
    yarn_sysfs::hadoop_conf::ConfError::Read { path, cause } => { let _: (&std::path::PathBuf, &std::io::Error, ) = (path, cause, ); }
    yarn_sysfs::hadoop_conf::ConfError::NoSiteFiles { dir } => { let _: (&std::path::PathBuf, ) = (dir, ); }
    yarn_sysfs::hadoop_conf::ConfError::Invalid { place, cause } => { let _: (&yarn_sysfs::hadoop_conf::Place, &String, ) = (place, cause, ); }
    yarn_sysfs::hadoop_conf::ConfError::Missing { key, why } => { let _: (&String, &String, ) = (key, why, ); }
    _ => {}
} }
fn yarn_sysfs_hadoop_conf_ConfError__traits() where yarn_sysfs::hadoop_conf::ConfError: Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display {}
fn yarn_sysfs_hadoop_conf_HadoopConf(value: &yarn_sysfs::hadoop_conf::HadoopConf) { let yarn_sysfs::hadoop_conf::HadoopConf { .. } = value;  }
fn yarn_sysfs_hadoop_conf_HadoopConf_node_manager_url(p0: &yarn_sysfs::hadoop_conf::HadoopConf) -> Result<url::Url, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::node_manager_url(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_node_manager_host(p0: &yarn_sysfs::hadoop_conf::HadoopConf) -> Option<String> { yarn_sysfs::hadoop_conf::HadoopConf::node_manager_host(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_resource_manager_urls(p0: &yarn_sysfs::hadoop_conf::HadoopConf) -> Result<Vec<url::Url>, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::resource_manager_urls(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_warnings(p0: &yarn_sysfs::hadoop_conf::HadoopConf) -> Vec<String> { yarn_sysfs::hadoop_conf::HadoopConf::warnings(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_load_dir(p0: &std::path::Path) -> Result<yarn_sysfs::hadoop_conf::HadoopConf, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::load_dir(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_load_file(p0: &std::path::Path) -> Result<yarn_sysfs::hadoop_conf::HadoopConf, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::load_file(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_parse(p0: &[u8], p1: &std::path::Path) -> Result<yarn_sysfs::hadoop_conf::HadoopConf, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::parse(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_get(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Option<String> { yarn_sysfs::hadoop_conf::HadoopConf::get(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_get_trimmed(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Option<String> { yarn_sysfs::hadoop_conf::HadoopConf::get_trimmed(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_get_list(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Vec<String> { yarn_sysfs::hadoop_conf::HadoopConf::get_list(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_get_bool(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Result<Option<bool>, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::get_bool(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_get_switch(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Option<bool> { yarn_sysfs::hadoop_conf::HadoopConf::get_switch(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_is_true(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> bool { yarn_sysfs::hadoop_conf::HadoopConf::is_true(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_get_parsed<T: std::str::FromStr<Err: std::fmt::Display>>(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Result<Option<T>, yarn_sysfs::hadoop_conf::ConfError> { yarn_sysfs::hadoop_conf::HadoopConf::get_parsed::<T>(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_rpc_uses_kerberos(p0: &yarn_sysfs::hadoop_conf::HadoopConf) -> bool { yarn_sysfs::hadoop_conf::HadoopConf::rpc_uses_kerberos(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_web_uses_kerberos(p0: &yarn_sysfs::hadoop_conf::HadoopConf) -> bool { yarn_sysfs::hadoop_conf::HadoopConf::web_uses_kerberos(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_keys<'this>(p0: &'this yarn_sysfs::hadoop_conf::HadoopConf) -> impl std::iter::Iterator<Item = &'this str> { yarn_sysfs::hadoop_conf::HadoopConf::keys(p0) }
fn yarn_sysfs_hadoop_conf_HadoopConf_origin<'this>(p0: &'this yarn_sysfs::hadoop_conf::HadoopConf, p1: &str) -> Option<&'this yarn_sysfs::hadoop_conf::Place> { yarn_sysfs::hadoop_conf::HadoopConf::origin(p0, p1) }
fn yarn_sysfs_hadoop_conf_HadoopConf_bad_value(p0: &yarn_sysfs::hadoop_conf::HadoopConf, p1: &str, p2: impl std::fmt::Display) -> yarn_sysfs::hadoop_conf::ConfError { yarn_sysfs::hadoop_conf::HadoopConf::bad_value(p0, p1, p2) }
fn yarn_sysfs_hadoop_conf_HadoopConf__traits() where yarn_sysfs::hadoop_conf::HadoopConf: Clone + Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_hadoop_conf_Place(value: &yarn_sysfs::hadoop_conf::Place) { let yarn_sysfs::hadoop_conf::Place { file, line, .. } = value; let _: (&std::path::PathBuf, &u32, ) = (file, line, ); }
fn yarn_sysfs_hadoop_conf_Place__traits() where yarn_sysfs::hadoop_conf::Place: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_main(p0: yarn_sysfs::Extensions) -> std::process::ExitCode { yarn_sysfs::main(p0) }
fn yarn_sysfs_resources_Allocation(value: &yarn_sysfs::resources::Allocation) { let yarn_sysfs::resources::Allocation { id, kind, limits, group, effective, notes, .. } = value; let _: (&String, &yarn_sysfs_client::wire::containers::ContainerKind, &yarn_sysfs_client::wire::containers::Limits, &yarn_sysfs::resources::Group, &std::collections::BTreeMap<String, serde_json::value::Value>, &std::collections::BTreeMap<String, serde_json::value::Value>, ) = (id, kind, limits, group, effective, notes, ); }
fn yarn_sysfs_resources_Allocation_report(p0: &mut yarn_sysfs::resources::Allocation, p1: &str, p2: impl Into<serde_json::value::Value>) { yarn_sysfs::resources::Allocation::report(p0, p1, p2) }
fn yarn_sysfs_resources_Allocation__traits() where yarn_sysfs::resources::Allocation: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_resources_Cgroup(value: &yarn_sysfs::resources::Cgroup) { let yarn_sysfs::resources::Cgroup { dir, mount, v2, controllers } = value; let _: (&std::path::PathBuf, &std::path::PathBuf, &bool, &Vec<String>, ) = (dir, mount, v2, controllers, ); }
fn yarn_sysfs_resources_Cgroup_set(p0: &yarn_sysfs::resources::Cgroup, p1: &str, p2: impl std::fmt::Display) -> yarn_sysfs_executor::Op { yarn_sysfs::resources::Cgroup::set(p0, p1, p2) }
fn yarn_sysfs_resources_Cgroup_write(p0: &yarn_sysfs::resources::Cgroup, p1: &str, p2: impl std::fmt::Display) -> yarn_sysfs_executor::Op { yarn_sysfs::resources::Cgroup::write(p0, p1, p2) }
fn yarn_sysfs_resources_Cgroup__traits() where yarn_sysfs::resources::Cgroup: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_resources_Cgroups(value: &yarn_sysfs::resources::Cgroups) { let yarn_sysfs::resources::Cgroups { root, .. } = value; let _: (&yarn_sysfs::resources::Group, ) = (root, ); }
fn yarn_sysfs_resources_Cgroups__traits() where yarn_sysfs::resources::Cgroups: Default + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_resources_Config(value: &yarn_sysfs::resources::Config) { let yarn_sysfs::resources::Config { cgroup_root, mount_cgroups, executor, stop_grace_seconds, keep_exited, cpu_percentage, strict, node_vcores, detect_hardware, count_logical_processors, vcores_per_core, enforce_yarn_memory, soft_limit_percentage, swappiness, default_disk_weight, disk_devices, network, interface, outbound_mbit, outbound_containers_mbit } = value; let _: (&Option<std::path::PathBuf>, &Option<bool>, &Option<std::path::PathBuf>, &Option<u64>, &Option<usize>, &Option<u32>, &Option<bool>, &Option<i32>, &Option<bool>, &Option<bool>, &Option<f32>, &Option<bool>, &Option<f32>, &Option<u32>, &Option<bool>, &Vec<String>, &Option<bool>, &Option<String>, &Option<u32>, &Option<u32>, ) = (cgroup_root, mount_cgroups, executor, stop_grace_seconds, keep_exited, cpu_percentage, strict, node_vcores, detect_hardware, count_logical_processors, vcores_per_core, enforce_yarn_memory, soft_limit_percentage, swappiness, default_disk_weight, disk_devices, network, interface, outbound_mbit, outbound_containers_mbit, ); }
fn yarn_sysfs_resources_Config_resolve(p0: yarn_sysfs::resources::Config, p1: Option<&yarn_sysfs::hadoop_conf::HadoopConf>) -> anyhow::Result<yarn_sysfs::resources::Config> { yarn_sysfs::resources::Config::resolve(p0, p1) }
fn yarn_sysfs_resources_Config__traits() where yarn_sysfs::resources::Config: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_resources_Group(value: &yarn_sysfs::resources::Group) { let yarn_sysfs::resources::Group { cgroups, unusable } = value; let _: (&Vec<yarn_sysfs::resources::Cgroup>, &std::collections::BTreeMap<String, String>, ) = (cgroups, unusable, ); }
fn yarn_sysfs_resources_Group_find<'this>(p0: &'this yarn_sysfs::resources::Group, p1: &str) -> Option<&'this yarn_sysfs::resources::Cgroup> { yarn_sysfs::resources::Group::find(p0, p1) }
fn yarn_sysfs_resources_Group_require<'this>(p0: &'this yarn_sysfs::resources::Group, p1: &str) -> anyhow::Result<&'this yarn_sysfs::resources::Cgroup> { yarn_sysfs::resources::Group::require(p0, p1) }
fn yarn_sysfs_resources_Group_unified<'this>(p0: &'this yarn_sysfs::resources::Group) -> Option<&'this yarn_sysfs::resources::Cgroup> { yarn_sysfs::resources::Group::unified(p0) }
fn yarn_sysfs_resources_Group_usage(p0: &yarn_sysfs::resources::Group) -> yarn_sysfs_client::wire::containers::Usage { yarn_sysfs::resources::Group::usage(p0) }
fn yarn_sysfs_resources_Group__traits() where yarn_sysfs::resources::Group: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn yarn_sysfs_resources_ResourceHandler(value: &dyn yarn_sysfs::resources::ResourceHandler) {}
struct yarn_sysfs_resources_ResourceHandler__required;
impl yarn_sysfs::resources::ResourceHandler for yarn_sysfs_resources_ResourceHandler__required {
    fn name(self: &Self) -> &'static str { unimplemented!() }
    fn controllers(self: &Self) -> &[&'static str] { unimplemented!() }
    fn pre_start(self: &Self, _: &mut yarn_sysfs::resources::Allocation) -> anyhow::Result<Vec<yarn_sysfs_executor::Op>> { unimplemented!() }
}
struct yarn_sysfs_resources_ResourceHandler__whole;
impl yarn_sysfs::resources::ResourceHandler for yarn_sysfs_resources_ResourceHandler__whole {
    fn name(self: &Self) -> &'static str { unimplemented!() }
    fn controllers(self: &Self) -> &[&'static str] { unimplemented!() }
    fn custom_limits(self: &Self) -> &[&'static str] { unimplemented!() }
    fn bootstrap(self: &Self, _: &yarn_sysfs::resources::Group) -> anyhow::Result<Vec<yarn_sysfs_executor::Op>> { unimplemented!() }
    fn pre_start(self: &Self, _: &mut yarn_sysfs::resources::Allocation) -> anyhow::Result<Vec<yarn_sysfs_executor::Op>> { unimplemented!() }
    fn reacquire(self: &Self, _: &yarn_sysfs::resources::Allocation) -> anyhow::Result<Vec<yarn_sysfs_executor::Op>> { unimplemented!() }
    fn update(self: &Self, _: &mut yarn_sysfs::resources::Allocation, _: &yarn_sysfs_client::wire::containers::Limits) -> anyhow::Result<Vec<yarn_sysfs_executor::Op>> { unimplemented!() }
    fn post_complete(self: &Self, _: &yarn_sysfs::resources::Allocation) -> Vec<yarn_sysfs_executor::Op> { unimplemented!() }
    fn release(self: &Self, _: &yarn_sysfs::resources::Allocation) { unimplemented!() }
    fn teardown(self: &Self, _: &yarn_sysfs::resources::Group) -> Vec<yarn_sysfs_executor::Op> { unimplemented!() }
}
fn client_Address(value: &yarn_sysfs_client::Address) { let yarn_sysfs_client::Address { name, app_id, attempt_id, host, port, timestamp } = value; let _: (&yarn_sysfs_client::AddressName, &yarn_sysfs_client::AppId, &u32, &String, &u16, &u64, ) = (name, app_id, attempt_id, host, port, timestamp, ); }
fn client_Address_endpoint(p0: &yarn_sysfs_client::Address) -> yarn_sysfs_client::Endpoint { yarn_sysfs_client::Address::endpoint(p0) }
fn client_Address_is_newer_than(p0: &yarn_sysfs_client::Address, p1: &yarn_sysfs_client::Address) -> bool { yarn_sysfs_client::Address::is_newer_than(p0, p1) }
fn client_Address__traits() where yarn_sysfs_client::Address: Clone + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_AddressName(value: &yarn_sysfs_client::AddressName) { let yarn_sysfs_client::AddressName { .. } = value;  }
fn client_AddressName_as_str<'this>(p0: &'this yarn_sysfs_client::AddressName) -> &'this str { yarn_sysfs_client::AddressName::as_str(p0) }
fn client_AddressName__traits() where yarn_sysfs_client::AddressName: Clone + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::borrow::Borrow<str> + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> + utoipa::PartialSchema + utoipa::ToSchema {}
fn client_AppId(value: &yarn_sysfs_client::AppId) { let yarn_sysfs_client::AppId { .. } = value;  }
fn client_AppId_as_str<'this>(p0: &'this yarn_sysfs_client::AppId) -> &'this str { yarn_sysfs_client::AppId::as_str(p0) }
fn client_AppId_yarn(p0: &yarn_sysfs_client::AppId) -> Option<yarn_sysfs_client::ApplicationId> { yarn_sysfs_client::AppId::yarn(p0) }
fn client_AppId__traits() where yarn_sysfs_client::AppId: Clone + Eq + From<yarn_sysfs_client::ApplicationId> + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::borrow::Borrow<str> + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> + utoipa::PartialSchema + utoipa::ToSchema {}
fn client_ApplicationId(value: &yarn_sysfs_client::ApplicationId) { let yarn_sysfs_client::ApplicationId { cluster_timestamp, sequence } = value; let _: (&u64, &u32, ) = (cluster_timestamp, sequence, ); }
fn client_ApplicationId__traits() where yarn_sysfs_client::ApplicationId: Clone + Copy + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> + utoipa::PartialSchema + utoipa::ToSchema, yarn_sysfs_client::AppId: From<yarn_sysfs_client::ApplicationId> {}
fn client_AsyncView(value: &yarn_sysfs_client::AsyncView) { let yarn_sysfs_client::AsyncView { .. } = value;  }
fn client_AsyncView_find() -> Result<yarn_sysfs_client::AsyncView, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncView::find() }
fn client_AsyncView_watch(p0: &yarn_sysfs_client::AsyncView) -> Result<yarn_sysfs_client::AsyncWatcher, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncView::watch(p0) }
async fn client_AsyncView_wait_for<T>(p0: &yarn_sysfs_client::AsyncView, p1: impl Into<Option<std::time::Instant>>, p2: impl std::ops::FnMut(&yarn_sysfs_client::View) -> Result<Option<T>, yarn_sysfs_client::ViewError>) -> Result<T, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncView::wait_for::<T>(p0, p1, p2).await }
async fn client_AsyncView_wait_ready(p0: &yarn_sysfs_client::AsyncView, p1: &str, p2: usize, p3: impl Into<Option<std::time::Instant>>) -> Result<Vec<String>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncView::wait_ready(p0, p1, p2, p3).await }
async fn client_AsyncView_get_address(p0: &yarn_sysfs_client::AsyncView, p1: &str, p2: impl Into<Option<std::time::Instant>>) -> Result<yarn_sysfs_client::Address, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncView::get_address(p0, p1, p2).await }
async fn client_AsyncView_next_address(p0: &yarn_sysfs_client::AsyncView, p1: &yarn_sysfs_client::Address, p2: impl Into<Option<std::time::Instant>>) -> Result<yarn_sysfs_client::Address, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncView::next_address(p0, p1, p2).await }
fn client_AsyncView__traits() where yarn_sysfs_client::AsyncView: Clone + From<yarn_sysfs_client::View> + Send + Sync + Unpin + std::fmt::Debug + std::ops::Deref<Target = yarn_sysfs_client::View> + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_AsyncWatcher(value: &yarn_sysfs_client::AsyncWatcher) { let yarn_sysfs_client::AsyncWatcher { .. } = value;  }
async fn client_AsyncWatcher_wait(p0: &mut yarn_sysfs_client::AsyncWatcher, p1: impl Into<Option<std::time::Instant>>) -> Result<Vec<yarn_sysfs_client::Change>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::AsyncWatcher::wait(p0, p1).await }
fn client_AsyncWatcher__traits() where yarn_sysfs_client::AsyncWatcher: Send + Sync + Unpin + std::fmt::Debug {}
fn client_AttemptId(value: &yarn_sysfs_client::AttemptId) { let yarn_sysfs_client::AttemptId { application, attempt } = value; let _: (&yarn_sysfs_client::ApplicationId, &u32, ) = (application, attempt, ); }
fn client_AttemptId__traits() where yarn_sysfs_client::AttemptId: Clone + Copy + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> + utoipa::PartialSchema + utoipa::ToSchema {}
fn client_ByteSize(value: &yarn_sysfs_client::ByteSize) { let yarn_sysfs_client::ByteSize(f0) = value; let _: (&u64, ) = (f0, ); }
fn client_ByteSize__traits() where yarn_sysfs_client::ByteSize: Clone + Copy + Default + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> + utoipa::ToSchema {}
fn client_Change(value: &yarn_sysfs_client::Change) { match value {
    yarn_sysfs_client::Change::Written(f0) => { let _: (&std::path::PathBuf, ) = (f0, ); }
    yarn_sysfs_client::Change::Removed(f0) => { let _: (&std::path::PathBuf, ) = (f0, ); }
    _ => {}
} }
fn client_Change_path<'this>(p0: &'this yarn_sysfs_client::Change) -> &'this std::path::Path { yarn_sysfs_client::Change::path(p0) }
fn client_Change__traits() where yarn_sysfs_client::Change: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_Client(value: &yarn_sysfs_client::Client) { let yarn_sysfs_client::Client { .. } = value;  }
fn client_Client_new(p0: impl std::convert::AsRef<std::path::Path>) -> yarn_sysfs_client::Client { yarn_sysfs_client::Client::new(p0) }
fn client_Client_from_env() -> yarn_sysfs_client::Client { yarn_sysfs_client::Client::from_env() }
fn client_Client_with_timeout(p0: yarn_sysfs_client::Client, p1: std::time::Duration) -> yarn_sysfs_client::Client { yarn_sysfs_client::Client::with_timeout(p0, p1) }
fn client_Client_handshake(p0: &yarn_sysfs_client::Client) -> Result<yarn_sysfs_client::wire::Handshake, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::handshake(p0) }
fn client_Client_status(p0: &yarn_sysfs_client::Client) -> Result<yarn_sysfs_client::wire::Status, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::status(p0) }
fn client_Client_apps(p0: &yarn_sysfs_client::Client) -> Result<Vec<yarn_sysfs_client::wire::AppInfo>, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::apps(p0) }
fn client_Client_app(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId) -> Result<yarn_sysfs_client::wire::AppInfo, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::app(p0, p1) }
fn client_Client_add_app(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: Option<&str>) -> Result<yarn_sysfs_client::wire::AppInfo, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::add_app(p0, p1, p2) }
fn client_Client_remove_app(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId) -> Result<(), yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::remove_app(p0, p1) }
fn client_Client_publish(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &[u8], p3: Option<&str>) -> Result<yarn_sysfs_client::wire::Published, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::publish(p0, p1, p2, p3) }
fn client_Client_set_address(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &yarn_sysfs_client::AddressName, p3: &yarn_sysfs_client::wire::SetAddress) -> Result<yarn_sysfs_client::Address, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::set_address(p0, p1, p2, p3) }
fn client_Client_addresses(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId) -> Result<Vec<yarn_sysfs_client::Address>, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::addresses(p0, p1) }
fn client_Client_get<T: serde::de::DeserializeOwned>(p0: &yarn_sysfs_client::Client, p1: &str) -> Result<T, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::get::<T>(p0, p1) }
fn client_Client_call<T: serde::de::DeserializeOwned>(p0: &yarn_sysfs_client::Client, p1: yarn_sysfs_client::Method, p2: &str, p3: &impl serde::ser::Serialize) -> Result<T, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::call::<T>(p0, p1, p2, p3) }
fn client_Client_call_raw(p0: &yarn_sysfs_client::Client, p1: yarn_sysfs_client::Method, p2: &str, p3: &[u8]) -> Result<Vec<u8>, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::call_raw(p0, p1, p2, p3) }
fn client_Client_join(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &yarn_sysfs_client::wire::members::Join) -> Result<yarn_sysfs_client::wire::members::Member, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::join(p0, p1, p2) }
fn client_Client_set_ready(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &str, p3: bool) -> Result<(), yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::set_ready(p0, p1, p2, p3) }
fn client_Client_leave(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &str) -> Result<(), yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::leave(p0, p1, p2) }
fn client_Client_set_address_with(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &yarn_sysfs_client::AddressName, p3: &yarn_sysfs_client::wire::SetAddress, p4: &yarn_sysfs_client::wire::members::AddressOptions) -> Result<yarn_sysfs_client::Address, yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::set_address_with(p0, p1, p2, p3, p4) }
fn client_Client_remove_address(p0: &yarn_sysfs_client::Client, p1: &yarn_sysfs_client::AppId, p2: &yarn_sysfs_client::AddressName) -> Result<(), yarn_sysfs_client::ClientError> { yarn_sysfs_client::Client::remove_address(p0, p1, p2) }
fn client_Client__traits() where yarn_sysfs_client::Client: Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_ClientError(value: &yarn_sysfs_client::ClientError) { match value {
    yarn_sysfs_client::ClientError::NotRunning { socket } => { let _: (&std::path::PathBuf, ) = (socket, ); }
    yarn_sysfs_client::ClientError::Io { socket, source } => { let _: (&std::path::PathBuf, &std::io::Error, ) = (socket, source, ); }
    yarn_sysfs_client::ClientError::Unsupported { operation, release } => { let _: (&String, &String, ) = (operation, release, ); }
    yarn_sysfs_client::ClientError::Api { status, code, message } => { let _: (&u16, &String, &String, ) = (status, code, message, ); }
    yarn_sysfs_client::ClientError::Reply(f0) => { let _: (&serde_json::error::Error, ) = (f0, ); }
    _ => {}
} }
fn client_ClientError_code<'this>(p0: &'this yarn_sysfs_client::ClientError) -> Option<&'this str> { yarn_sysfs_client::ClientError::code(p0) }
fn client_ClientError__traits() where yarn_sysfs_client::ClientError: Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display {}
fn client_ContainerId(value: &yarn_sysfs_client::ContainerId) { let yarn_sysfs_client::ContainerId { attempt, epoch, sequence } = value; let _: (&yarn_sysfs_client::AttemptId, &u32, &u64, ) = (attempt, epoch, sequence, ); }
fn client_ContainerId_application(p0: &yarn_sysfs_client::ContainerId) -> yarn_sysfs_client::ApplicationId { yarn_sysfs_client::ContainerId::application(p0) }
fn client_ContainerId__traits() where yarn_sysfs_client::ContainerId: Clone + Copy + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> + utoipa::PartialSchema + utoipa::ToSchema {}
const _: &str = yarn_sysfs_client::DEFAULT_DIR;
const _: () = assert!(matches!(yarn_sysfs_client::DEFAULT_DIR.as_bytes(), b"/run/yarn-sysfs"));
const _: &str = yarn_sysfs_client::DIR_VARIABLE;
const _: () = assert!(matches!(yarn_sysfs_client::DIR_VARIABLE.as_bytes(), b"YARN_SYSFS_DIR"));
fn client_Endpoint(value: &yarn_sysfs_client::Endpoint) { let yarn_sysfs_client::Endpoint { host, port } = value; let _: (&String, &u16, ) = (host, port, ); }
fn client_Endpoint_new(p0: &str, p1: u16) -> Result<yarn_sysfs_client::Endpoint, yarn_sysfs_client::ParseError> { yarn_sysfs_client::Endpoint::new(p0, p1) }
fn client_Endpoint__traits() where yarn_sysfs_client::Endpoint: Clone + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::fmt::Display + std::hash::Hash + std::net::ToSocketAddrs<Iter = std::vec::IntoIter<std::net::SocketAddr>> + std::panic::RefUnwindSafe + std::panic::UnwindSafe + std::str::FromStr<Err = yarn_sysfs_client::ParseError> {}
fn client_Host(value: &yarn_sysfs_client::Host) { let yarn_sysfs_client::Host { ip, hostname, instance } = value; let _: (&std::net::IpAddr, &String, &Option<String>, ) = (ip, hostname, instance, ); }
fn client_Host__traits() where yarn_sysfs_client::Host: Clone + Eq + Ord + PartialEq + PartialOrd + Send + Sync + Unpin + std::fmt::Debug + std::hash::Hash + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_Method(value: &yarn_sysfs_client::Method) { match value {
    yarn_sysfs_client::Method::Get => {  }
    yarn_sysfs_client::Method::Put => {  }
    yarn_sysfs_client::Method::Post => {  }
    yarn_sysfs_client::Method::Delete => {  }
} }
fn client_Method__traits() where yarn_sysfs_client::Method: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_ParseError(value: &yarn_sysfs_client::ParseError) { let yarn_sysfs_client::ParseError { .. } = value;  }
fn client_ParseError__traits() where yarn_sysfs_client::ParseError: Clone + Eq + PartialEq + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
const _: &str = yarn_sysfs_client::SOCKET_NAME;
const _: () = assert!(matches!(yarn_sysfs_client::SOCKET_NAME.as_bytes(), b"api.sock"));
const _: &str = yarn_sysfs_client::VIEW_PATH;
const _: () = assert!(matches!(yarn_sysfs_client::VIEW_PATH.as_bytes(), b"/hadoop/yarn/sysfs"));
const _: &str = yarn_sysfs_client::VIEW_VARIABLE;
const _: () = assert!(matches!(yarn_sysfs_client::VIEW_VARIABLE.as_bytes(), b"YARN_SYSFS_VIEW"));
fn client_View(value: &yarn_sysfs_client::View) { let yarn_sysfs_client::View { .. } = value;  }
fn client_View_find() -> Result<yarn_sysfs_client::View, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::find() }
fn client_View_open(p0: impl Into<std::path::PathBuf>) -> Result<yarn_sysfs_client::View, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::open(p0) }
fn client_View_path<'this>(p0: &'this yarn_sysfs_client::View) -> &'this std::path::Path { yarn_sysfs_client::View::path(p0) }
fn client_View_read(p0: &yarn_sysfs_client::View, p1: impl std::convert::AsRef<std::path::Path>) -> Result<Option<Vec<u8>>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::read(p0, p1) }
fn client_View_read_json<T: serde::de::DeserializeOwned>(p0: &yarn_sysfs_client::View, p1: &str) -> Result<Option<T>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::read_json::<T>(p0, p1) }
fn client_View_service(p0: &yarn_sysfs_client::View) -> Result<Option<yarn_sysfs_client::service::Service>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::service(p0) }
fn client_View_node(p0: &yarn_sysfs_client::View) -> Result<yarn_sysfs_client::wire::NodeInfo, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::node(p0) }
fn client_View_hosts(p0: &yarn_sysfs_client::View) -> Result<Vec<yarn_sysfs_client::Host>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::hosts(p0) }
fn client_View_ready(p0: &yarn_sysfs_client::View, p1: &str) -> Result<Vec<String>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::ready(p0, p1) }
fn client_View_members(p0: &yarn_sysfs_client::View) -> Result<Vec<yarn_sysfs_client::wire::members::Member>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::members(p0) }
fn client_View_own_instance(p0: &yarn_sysfs_client::View) -> Result<Option<String>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::own_instance(p0) }
fn client_View_addresses(p0: &yarn_sysfs_client::View) -> Result<Vec<yarn_sysfs_client::Address>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::addresses(p0) }
fn client_View_address(p0: &yarn_sysfs_client::View, p1: &str) -> Result<Option<yarn_sysfs_client::Address>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::address(p0, p1) }
fn client_View_watch(p0: &yarn_sysfs_client::View) -> Result<yarn_sysfs_client::Watcher, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::watch(p0) }
fn client_View_wait_for<T>(p0: &yarn_sysfs_client::View, p1: impl Into<Option<std::time::Instant>>, p2: impl std::ops::FnMut(&yarn_sysfs_client::View) -> Result<Option<T>, yarn_sysfs_client::ViewError>) -> Result<T, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::wait_for::<T>(p0, p1, p2) }
fn client_View_wait_ready(p0: &yarn_sysfs_client::View, p1: &str, p2: usize, p3: impl Into<Option<std::time::Instant>>) -> Result<Vec<String>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::wait_ready(p0, p1, p2, p3) }
fn client_View_get_address(p0: &yarn_sysfs_client::View, p1: &str, p2: impl Into<Option<std::time::Instant>>) -> Result<yarn_sysfs_client::Address, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::get_address(p0, p1, p2) }
fn client_View_next_address(p0: &yarn_sysfs_client::View, p1: &yarn_sysfs_client::Address, p2: impl Into<Option<std::time::Instant>>) -> Result<yarn_sysfs_client::Address, yarn_sysfs_client::ViewError> { yarn_sysfs_client::View::next_address(p0, p1, p2) }
fn client_View__traits() where yarn_sysfs_client::View: Clone + Send + Sync + Unpin + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe, yarn_sysfs_client::AsyncView: From<yarn_sysfs_client::View> {}
fn client_ViewError(value: &yarn_sysfs_client::ViewError) { match value {
    yarn_sysfs_client::ViewError::NotFound { path } => { let _: (&std::path::PathBuf, ) = (path, ); }
    yarn_sysfs_client::ViewError::Gone { path } => { let _: (&std::path::PathBuf, ) = (path, ); }
    yarn_sysfs_client::ViewError::Io { path, source } => { let _: (&std::path::PathBuf, &std::io::Error, ) = (path, source, ); }
    yarn_sysfs_client::ViewError::Parse { path, source } => { let _: (&std::path::PathBuf, &serde_json::error::Error, ) = (path, source, ); }
    yarn_sysfs_client::ViewError::TimedOut => {  }
    _ => {}
} }
fn client_ViewError__traits() where yarn_sysfs_client::ViewError: Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display {}
fn client_Watcher(value: &yarn_sysfs_client::Watcher) { let yarn_sysfs_client::Watcher { .. } = value;  }
fn client_Watcher_wait(p0: &mut yarn_sysfs_client::Watcher, p1: impl Into<Option<std::time::Instant>>) -> Result<Vec<yarn_sysfs_client::Change>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::Watcher::wait(p0, p1) }
fn client_Watcher_pending(p0: &mut yarn_sysfs_client::Watcher) -> Result<Vec<yarn_sysfs_client::Change>, yarn_sysfs_client::ViewError> { yarn_sysfs_client::Watcher::pending(p0) }
fn client_Watcher__traits() where yarn_sysfs_client::Watcher: Send + Sync + Unpin + std::fmt::Debug + std::os::fd::AsFd + std::os::fd::AsRawFd + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_encode(p0: &str) -> String { yarn_sysfs_client::encode(p0) }
fn client_lenient_Lenient(value: &yarn_sysfs_client::lenient::Lenient) { let yarn_sysfs_client::lenient::Lenient(f0) = value; let _: (&serde_json::value::Value, ) = (f0, ); }
fn client_lenient_Lenient__traits() where yarn_sysfs_client::lenient::Lenient: Clone + Send + Sync + Unpin + for<'de> serde::de::Deserializer<'de, Error = serde_json::error::Error> + serde::de::IntoDeserializer<'static, serde_json::error::Error, Deserializer = yarn_sysfs_client::lenient::Lenient> + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_service_Component(value: &yarn_sysfs_client::service::Component) { let yarn_sysfs_client::service::Component { name, state, number_of_containers, launch_command, containers, extra, .. } = value; let _: (&Option<String>, &Option<String>, &Option<u64>, &Option<String>, &Vec<yarn_sysfs_client::service::Container>, &yarn_sysfs_client::service::Extra, ) = (name, state, number_of_containers, launch_command, containers, extra, ); }
fn client_service_Component_ready<'this>(p0: &'this yarn_sysfs_client::service::Component) -> impl std::iter::Iterator<Item = &'this yarn_sysfs_client::service::Container> { yarn_sysfs_client::service::Component::ready(p0) }
fn client_service_Component__traits() where yarn_sysfs_client::service::Component: Clone + Default + From<std::collections::BTreeMap<String, Box<serde_json::value::RawValue>>> + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_service_Container(value: &yarn_sysfs_client::service::Container) { let yarn_sysfs_client::service::Container { id, component_instance_name, hostname, ip, bare_host, state, launch_time, extra, .. } = value; let _: (&Option<String>, &Option<String>, &Option<String>, &Option<String>, &Option<String>, &Option<String>, &Option<u64>, &yarn_sysfs_client::service::Extra, ) = (id, component_instance_name, hostname, ip, bare_host, state, launch_time, extra, ); }
fn client_service_Container_is_ready(p0: &yarn_sysfs_client::service::Container) -> bool { yarn_sysfs_client::service::Container::is_ready(p0) }
fn client_service_Container_ips(p0: &yarn_sysfs_client::service::Container) -> impl std::iter::Iterator<Item = std::net::IpAddr> { yarn_sysfs_client::service::Container::ips(p0) }
fn client_service_Container__traits() where yarn_sysfs_client::service::Container: Clone + Default + From<std::collections::BTreeMap<String, Box<serde_json::value::RawValue>>> + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_service_Extra(value: yarn_sysfs_client::service::Extra) -> std::collections::BTreeMap<String, Box<serde_json::value::RawValue>> { value }
fn client_service_Service(value: &yarn_sysfs_client::service::Service) { let yarn_sysfs_client::service::Service { name, id, version, description, state, lifetime, components, extra, .. } = value; let _: (&Option<String>, &Option<String>, &Option<String>, &Option<String>, &Option<String>, &Option<i64>, &Vec<yarn_sysfs_client::service::Component>, &yarn_sysfs_client::service::Extra, ) = (name, id, version, description, state, lifetime, components, extra, ); }
fn client_service_Service_component<'this>(p0: &'this yarn_sysfs_client::service::Service, p1: &str) -> Option<&'this yarn_sysfs_client::service::Component> { yarn_sysfs_client::service::Service::component(p0, p1) }
fn client_service_Service__traits() where yarn_sysfs_client::service::Service: Clone + Default + From<std::collections::BTreeMap<String, Box<serde_json::value::RawValue>>> + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_text_DecodeError(value: &yarn_sysfs_client::text::DecodeError) { let yarn_sysfs_client::text::DecodeError { encoding, line, column } = value; let _: (&&'static str, &usize, &usize, ) = (encoding, line, column, ); }
fn client_text_DecodeError__traits() where yarn_sysfs_client::text::DecodeError: Clone + Eq + PartialEq + Send + Sync + Unpin + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn client_text_decode(p0: &[u8]) -> Result<std::borrow::Cow<'_, str>, yarn_sysfs_client::text::DecodeError> { yarn_sysfs_client::text::decode(p0) }
fn client_text_explain_json_error(p0: &str, p1: &serde_json::error::Error) -> String { yarn_sysfs_client::text::explain_json_error(p0, p1) }
fn client_wire_AddressList(value: &yarn_sysfs_client::wire::AddressList) { let yarn_sysfs_client::wire::AddressList { addresses } = value; let _: (&Vec<yarn_sysfs_client::Address>, ) = (addresses, ); }
fn client_wire_AddressList__traits() where yarn_sysfs_client::wire::AddressList: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_AppInfo(value: &yarn_sysfs_client::wire::AppInfo) { let yarn_sysfs_client::wire::AppInfo { id, user, uid, origin, path, document_bytes, addresses } = value; let _: (&yarn_sysfs_client::AppId, &String, &u32, &String, &String, &Option<u64>, &Vec<yarn_sysfs_client::Address>, ) = (id, user, uid, origin, path, document_bytes, addresses, ); }
fn client_wire_AppInfo__traits() where yarn_sysfs_client::wire::AppInfo: Clone + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_AppList(value: &yarn_sysfs_client::wire::AppList) { let yarn_sysfs_client::wire::AppList { apps } = value; let _: (&Vec<yarn_sysfs_client::wire::AppInfo>, ) = (apps, ); }
fn client_wire_AppList__traits() where yarn_sysfs_client::wire::AppList: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_ErrorBody(value: &yarn_sysfs_client::wire::ErrorBody) { let yarn_sysfs_client::wire::ErrorBody { code, message, release } = value; let _: (&String, &String, &String, ) = (code, message, release, ); }
fn client_wire_ErrorBody__traits() where yarn_sysfs_client::wire::ErrorBody: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_Handshake(value: &yarn_sysfs_client::wire::Handshake) { let yarn_sysfs_client::wire::Handshake { release, api_versions, operations, state_format } = value; let _: (&String, &Vec<String>, &Vec<String>, &String, ) = (release, api_versions, operations, state_format, ); }
fn client_wire_Handshake__traits() where yarn_sysfs_client::wire::Handshake: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_NodeInfo(value: &yarn_sysfs_client::wire::NodeInfo) { let yarn_sysfs_client::wire::NodeInfo { state, host, drain_deadline } = value; let _: (&yarn_sysfs_client::wire::NodeState, &String, &Option<u64>, ) = (state, host, drain_deadline, ); }
fn client_wire_NodeInfo__traits() where yarn_sysfs_client::wire::NodeInfo: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_NodeState(value: &yarn_sysfs_client::wire::NodeState) { match value {
    yarn_sysfs_client::wire::NodeState::Running => {  }
    yarn_sysfs_client::wire::NodeState::Draining => {  }
    yarn_sysfs_client::wire::NodeState::Unknown => {  }
} }
fn client_wire_NodeState__traits() where yarn_sysfs_client::wire::NodeState: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_ProcessInfo(value: &yarn_sysfs_client::wire::ProcessInfo) { let yarn_sysfs_client::wire::ProcessInfo { role, pid, restarts } = value; let _: (&String, &u32, &u64, ) = (role, pid, restarts, ); }
fn client_wire_ProcessInfo__traits() where yarn_sysfs_client::wire::ProcessInfo: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_Published(value: &yarn_sysfs_client::wire::Published) { let yarn_sysfs_client::wire::Published { changed, warnings } = value; let _: (&bool, &Vec<String>, ) = (changed, warnings, ); }
fn client_wire_Published__traits() where yarn_sysfs_client::wire::Published: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_SetAddress(value: &yarn_sysfs_client::wire::SetAddress) { let yarn_sysfs_client::wire::SetAddress { host, port, attempt_id, timestamp } = value; let _: (&String, &u16, &Option<u32>, &Option<u64>, ) = (host, port, attempt_id, timestamp, ); }
fn client_wire_SetAddress__traits() where yarn_sysfs_client::wire::SetAddress: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_Status(value: &yarn_sysfs_client::wire::Status) { let yarn_sysfs_client::wire::Status { release, node, mount, processes, apps, containers, aux_services, yarn, cluster, problems } = value; let _: (&String, &yarn_sysfs_client::wire::NodeInfo, &String, &Vec<yarn_sysfs_client::wire::ProcessInfo>, &Vec<yarn_sysfs_client::wire::AppInfo>, &Vec<yarn_sysfs_client::wire::containers::ContainerInfo>, &yarn_sysfs_client::wire::aux_services::AuxServicesStatus, &Option<yarn_sysfs_client::wire::yarn::YarnStatus>, &Option<yarn_sysfs_client::wire::yarn::ClusterStatus>, &Vec<String>, ) = (release, node, mount, processes, apps, containers, aux_services, yarn, cluster, problems, ); }
fn client_wire_Status_sources<'this>(p0: &'this yarn_sysfs_client::wire::Status) -> impl std::iter::Iterator<Item = &'this yarn_sysfs_client::wire::yarn::SourceStatus> { yarn_sysfs_client::wire::Status::sources(p0) }
fn client_wire_Status_troubles(p0: &yarn_sysfs_client::wire::Status) -> Vec<String> { yarn_sysfs_client::wire::Status::troubles(p0) }
fn client_wire_Status__traits() where yarn_sysfs_client::wire::Status: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_aux_services_AuxServiceKind(value: &yarn_sysfs_client::wire::aux_services::AuxServiceKind) { match value {
    yarn_sysfs_client::wire::aux_services::AuxServiceKind::InProcess => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceKind::Program => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceKind::Java => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceKind::Unknown => {  }
} }
fn client_wire_aux_services_AuxServiceKind__traits() where yarn_sysfs_client::wire::aux_services::AuxServiceKind: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_aux_services_AuxServiceState(value: &yarn_sysfs_client::wire::aux_services::AuxServiceState) { match value {
    yarn_sysfs_client::wire::aux_services::AuxServiceState::Starting => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceState::Running => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceState::Draining => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceState::Failed => {  }
    yarn_sysfs_client::wire::aux_services::AuxServiceState::Unknown => {  }
} }
fn client_wire_aux_services_AuxServiceState__traits() where yarn_sysfs_client::wire::aux_services::AuxServiceState: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_aux_services_AuxServiceStatus(value: &yarn_sysfs_client::wire::aux_services::AuxServiceStatus) { let yarn_sysfs_client::wire::aux_services::AuxServiceStatus { name, version, state, kind, started_at, restarts, pid, draining_apps, drain_deadline, error, warning } = value; let _: (&String, &Option<String>, &yarn_sysfs_client::wire::aux_services::AuxServiceState, &Option<yarn_sysfs_client::wire::aux_services::AuxServiceKind>, &Option<u64>, &u64, &Option<u32>, &Option<usize>, &Option<u64>, &Option<String>, &Option<String>, ) = (name, version, state, kind, started_at, restarts, pid, draining_apps, drain_deadline, error, warning, ); }
fn client_wire_aux_services_AuxServiceStatus__traits() where yarn_sysfs_client::wire::aux_services::AuxServiceStatus: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_aux_services_AuxServicesReport(value: &yarn_sysfs_client::wire::aux_services::AuxServicesReport) { let yarn_sysfs_client::wire::aux_services::AuxServicesReport { status, unserved, .. } = value; let _: (&yarn_sysfs_client::wire::aux_services::AuxServicesStatus, &Vec<String>, ) = (status, unserved, ); }
fn client_wire_aux_services_AuxServicesReport__traits() where yarn_sysfs_client::wire::aux_services::AuxServicesReport: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_aux_services_AuxServicesStatus(value: &yarn_sysfs_client::wire::aux_services::AuxServicesStatus) { let yarn_sysfs_client::wire::aux_services::AuxServicesStatus { services, manifest, relay_error } = value; let _: (&Vec<yarn_sysfs_client::wire::aux_services::AuxServiceStatus>, &yarn_sysfs_client::wire::aux_services::ManifestStatus, &Option<String>, ) = (services, manifest, relay_error, ); }
fn client_wire_aux_services_AuxServicesStatus__traits() where yarn_sysfs_client::wire::aux_services::AuxServicesStatus: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_aux_services_ManifestStatus(value: &yarn_sysfs_client::wire::aux_services::ManifestStatus) { let yarn_sysfs_client::wire::aux_services::ManifestStatus { source, loaded_at, loads, failures, error, warning } = value; let _: (&Option<String>, &Option<u64>, &u64, &u64, &Option<String>, &Option<String>, ) = (source, loaded_at, loads, failures, error, warning, ); }
fn client_wire_aux_services_ManifestStatus__traits() where yarn_sysfs_client::wire::aux_services::ManifestStatus: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
const _: &str = yarn_sysfs_client::wire::codes::CONFLICT;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::CONFLICT.as_bytes(), b"conflict"));
const _: &str = yarn_sysfs_client::wire::codes::DRAINING;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::DRAINING.as_bytes(), b"draining"));
const _: &str = yarn_sysfs_client::wire::codes::FORBIDDEN;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::FORBIDDEN.as_bytes(), b"forbidden"));
const _: &str = yarn_sysfs_client::wire::codes::INTERNAL;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::INTERNAL.as_bytes(), b"internal"));
const _: &str = yarn_sysfs_client::wire::codes::INVALID_DOCUMENT;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::INVALID_DOCUMENT.as_bytes(), b"invalid_document"));
const _: &str = yarn_sysfs_client::wire::codes::INVALID_REQUEST;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::INVALID_REQUEST.as_bytes(), b"invalid_request"));
const _: &str = yarn_sysfs_client::wire::codes::LIMIT_EXCEEDED;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::LIMIT_EXCEEDED.as_bytes(), b"limit_exceeded"));
const _: &str = yarn_sysfs_client::wire::codes::NOT_FOUND;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::NOT_FOUND.as_bytes(), b"not_found"));
const _: &str = yarn_sysfs_client::wire::codes::PRECONDITION_FAILED;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::PRECONDITION_FAILED.as_bytes(), b"precondition_failed"));
const _: &str = yarn_sysfs_client::wire::codes::STALE_ADDRESS;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::STALE_ADDRESS.as_bytes(), b"stale_address"));
const _: &str = yarn_sysfs_client::wire::codes::STORAGE_FAILED;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::STORAGE_FAILED.as_bytes(), b"storage_failed"));
const _: &str = yarn_sysfs_client::wire::codes::UNAUTHENTICATED;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::UNAUTHENTICATED.as_bytes(), b"unauthenticated"));
const _: &str = yarn_sysfs_client::wire::codes::UNAVAILABLE;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::UNAVAILABLE.as_bytes(), b"unavailable"));
const _: &str = yarn_sysfs_client::wire::codes::UNENFORCEABLE;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::UNENFORCEABLE.as_bytes(), b"unenforceable"));
const _: &str = yarn_sysfs_client::wire::codes::UNSUPPORTED_OPERATION;
const _: () = assert!(matches!(yarn_sysfs_client::wire::codes::UNSUPPORTED_OPERATION.as_bytes(), b"unsupported_operation"));
fn client_wire_containers_ContainerInfo(value: &yarn_sysfs_client::wire::containers::ContainerInfo) { let yarn_sysfs_client::wire::containers::ContainerInfo { id, app, kind, pid, uid, state, started_at, ended_at, exit_code, oom_killed, limits, effective, usage } = value; let _: (&String, &Option<yarn_sysfs_client::AppId>, &yarn_sysfs_client::wire::containers::ContainerKind, &u32, &u32, &yarn_sysfs_client::wire::containers::ContainerState, &u64, &Option<u64>, &Option<i32>, &bool, &yarn_sysfs_client::wire::containers::Limits, &std::collections::BTreeMap<String, serde_json::value::Value>, &Option<yarn_sysfs_client::wire::containers::Usage>, ) = (id, app, kind, pid, uid, state, started_at, ended_at, exit_code, oom_killed, limits, effective, usage, ); }
fn client_wire_containers_ContainerInfo__traits() where yarn_sysfs_client::wire::containers::ContainerInfo: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_ContainerKind(value: &yarn_sysfs_client::wire::containers::ContainerKind) { match value {
    yarn_sysfs_client::wire::containers::ContainerKind::Run => {  }
    yarn_sysfs_client::wire::containers::ContainerKind::Yarn => {  }
    yarn_sysfs_client::wire::containers::ContainerKind::Service => {  }
    yarn_sysfs_client::wire::containers::ContainerKind::External => {  }
    yarn_sysfs_client::wire::containers::ContainerKind::Unknown => {  }
} }
fn client_wire_containers_ContainerKind__traits() where yarn_sysfs_client::wire::containers::ContainerKind: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_ContainerList(value: &yarn_sysfs_client::wire::containers::ContainerList) { let yarn_sysfs_client::wire::containers::ContainerList { containers } = value; let _: (&Vec<yarn_sysfs_client::wire::containers::ContainerInfo>, ) = (containers, ); }
fn client_wire_containers_ContainerList__traits() where yarn_sysfs_client::wire::containers::ContainerList: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_ContainerOptions(value: &yarn_sysfs_client::wire::containers::ContainerOptions) { let yarn_sysfs_client::wire::containers::ContainerOptions { logger_pid, linger_ms, may_share_limits, hadoop_cgroups, .. } = value; let _: (&Option<u32>, &Option<u64>, &bool, &Vec<String>, ) = (logger_pid, linger_ms, may_share_limits, hadoop_cgroups, ); }
fn client_wire_containers_ContainerOptions__traits() where yarn_sysfs_client::wire::containers::ContainerOptions: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_ContainerRequest(value: &yarn_sysfs_client::wire::containers::ContainerRequest) { let yarn_sysfs_client::wire::containers::ContainerRequest { container, options, .. } = value; let _: (&yarn_sysfs_client::wire::containers::NewContainer, &yarn_sysfs_client::wire::containers::ContainerOptions, ) = (container, options, ); }
fn client_wire_containers_ContainerRequest__traits() where yarn_sysfs_client::wire::containers::ContainerRequest: Clone + Default + From<yarn_sysfs_client::wire::containers::NewContainer> + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_ContainerState(value: &yarn_sysfs_client::wire::containers::ContainerState) { match value {
    yarn_sysfs_client::wire::containers::ContainerState::Running => {  }
    yarn_sysfs_client::wire::containers::ContainerState::Exited => {  }
    yarn_sysfs_client::wire::containers::ContainerState::Unknown => {  }
} }
fn client_wire_containers_ContainerState__traits() where yarn_sysfs_client::wire::containers::ContainerState: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_DrainStatus(value: &yarn_sysfs_client::wire::containers::DrainStatus) { let yarn_sysfs_client::wire::containers::DrainStatus { draining, deadline, remaining, yarn_containers, empty, warning } = value; let _: (&bool, &Option<u64>, &Vec<String>, &Option<u32>, &bool, &Option<String>, ) = (draining, deadline, remaining, yarn_containers, empty, warning, ); }
fn client_wire_containers_DrainStatus__traits() where yarn_sysfs_client::wire::containers::DrainStatus: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_ExitReport(value: &yarn_sysfs_client::wire::containers::ExitReport) { let yarn_sysfs_client::wire::containers::ExitReport { pid, exit_code } = value; let _: (&u32, &i32, ) = (pid, exit_code, ); }
fn client_wire_containers_ExitReport__traits() where yarn_sysfs_client::wire::containers::ExitReport: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_Limits(value: &yarn_sysfs_client::wire::containers::Limits) { let yarn_sysfs_client::wire::containers::Limits { cpus, cpu_weight, vcores, opportunistic, memory_bytes, memory_soft_bytes, swap_bytes, pids, disk_weight, disk_read_bps, disk_write_bps, disk_read_iops, disk_write_iops, disk_devices, egress_bits_per_second, custom, unknown } = value; let _: (&Option<f64>, &Option<u32>, &Option<u32>, &Option<bool>, &Option<yarn_sysfs_client::ByteSize>, &Option<yarn_sysfs_client::ByteSize>, &Option<yarn_sysfs_client::ByteSize>, &Option<u32>, &Option<u32>, &Option<yarn_sysfs_client::ByteSize>, &Option<yarn_sysfs_client::ByteSize>, &Option<u32>, &Option<u32>, &Vec<String>, &Option<u64>, &std::collections::BTreeMap<String, String>, &std::collections::BTreeMap<String, serde_json::value::Value>, ) = (cpus, cpu_weight, vcores, opportunistic, memory_bytes, memory_soft_bytes, swap_bytes, pids, disk_weight, disk_read_bps, disk_write_bps, disk_read_iops, disk_write_iops, disk_devices, egress_bits_per_second, custom, unknown, ); }
fn client_wire_containers_Limits_updated(p0: &yarn_sysfs_client::wire::containers::Limits, p1: yarn_sysfs_client::wire::containers::Limits) -> yarn_sysfs_client::wire::containers::Limits { yarn_sysfs_client::wire::containers::Limits::updated(p0, p1) }
fn client_wire_containers_Limits__traits() where yarn_sysfs_client::wire::containers::Limits: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_NewContainer(value: &yarn_sysfs_client::wire::containers::NewContainer) { let yarn_sysfs_client::wire::containers::NewContainer { pid, id, app, temporary_app, kind, user, owner, granted, limits, monitored, take_operations } = value; let _: (&u32, &Option<String>, &Option<yarn_sysfs_client::AppId>, &bool, &yarn_sysfs_client::wire::containers::ContainerKind, &Option<String>, &Option<String>, &bool, &yarn_sysfs_client::wire::containers::Limits, &bool, &bool, ) = (pid, id, app, temporary_app, kind, user, owner, granted, limits, monitored, take_operations, ); }
fn client_wire_containers_NewContainer__traits() where yarn_sysfs_client::wire::containers::NewContainer: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema, yarn_sysfs_client::wire::containers::ContainerRequest: From<yarn_sysfs_client::wire::containers::NewContainer> {}
fn client_wire_containers_SignalContainer(value: &yarn_sysfs_client::wire::containers::SignalContainer) { let yarn_sysfs_client::wire::containers::SignalContainer { signal } = value; let _: (&i32, ) = (signal, ); }
fn client_wire_containers_SignalContainer__traits() where yarn_sysfs_client::wire::containers::SignalContainer: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_StartDrain(value: &yarn_sysfs_client::wire::containers::StartDrain) { let yarn_sysfs_client::wire::containers::StartDrain { timeout_seconds } = value; let _: (&Option<u64>, ) = (timeout_seconds, ); }
fn client_wire_containers_StartDrain__traits() where yarn_sysfs_client::wire::containers::StartDrain: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_Started(value: &yarn_sysfs_client::wire::containers::Started) { let yarn_sysfs_client::wire::containers::Started { container, view, hide, operations, executor } = value; let _: (&yarn_sysfs_client::wire::containers::ContainerInfo, &Option<String>, &Vec<String>, &Vec<serde_json::value::Value>, &Option<String>, ) = (container, view, hide, operations, executor, ); }
fn client_wire_containers_Started__traits() where yarn_sysfs_client::wire::containers::Started: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_StopContainer(value: &yarn_sysfs_client::wire::containers::StopContainer) { let yarn_sysfs_client::wire::containers::StopContainer { grace_seconds } = value; let _: (&Option<u64>, ) = (grace_seconds, ); }
fn client_wire_containers_StopContainer__traits() where yarn_sysfs_client::wire::containers::StopContainer: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_containers_Usage(value: &yarn_sysfs_client::wire::containers::Usage) { let yarn_sysfs_client::wire::containers::Usage { sampled_at, cpu_usec, cpu_throttled_usec, cpu_throttled_periods, memory_bytes, memory_peak_bytes, oom_kills, pids, forks_refused, io_read_bytes, io_write_bytes, io_reads, io_writes } = value; let _: (&u64, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, &Option<u64>, ) = (sampled_at, cpu_usec, cpu_throttled_usec, cpu_throttled_periods, memory_bytes, memory_peak_bytes, oom_kills, pids, forks_refused, io_read_bytes, io_write_bytes, io_reads, io_writes, ); }
fn client_wire_containers_Usage__traits() where yarn_sysfs_client::wire::containers::Usage: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_drain_DrainReport(value: &yarn_sysfs_client::wire::drain::DrainReport) { let yarn_sysfs_client::wire::drain::DrainReport { status, yarn_answered, application_count, applications, notices, .. } = value; let _: (&yarn_sysfs_client::wire::containers::DrainStatus, &Option<bool>, &Option<u64>, &Vec<yarn_sysfs_client::AppId>, &Vec<String>, ) = (status, yarn_answered, application_count, applications, notices, ); }
fn client_wire_drain_DrainReport__traits() where yarn_sysfs_client::wire::drain::DrainReport: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_drain_DrainRequest(value: &yarn_sysfs_client::wire::drain::DrainRequest) { let yarn_sysfs_client::wire::drain::DrainRequest { timeout_seconds, force, .. } = value; let _: (&Option<u64>, &bool, ) = (timeout_seconds, force, ); }
fn client_wire_drain_DrainRequest__traits() where yarn_sysfs_client::wire::drain::DrainRequest: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_health_Check(value: &yarn_sysfs_client::wire::health::Check) { let yarn_sysfs_client::wire::health::Check { name, verdict, finding, fix } = value; let _: (&String, &yarn_sysfs_client::wire::health::Verdict, &String, &Option<String>, ) = (name, verdict, finding, fix, ); }
fn client_wire_health_Check__traits() where yarn_sysfs_client::wire::health::Check: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_health_CheckList(value: &yarn_sysfs_client::wire::health::CheckList) { let yarn_sysfs_client::wire::health::CheckList { checks } = value; let _: (&Vec<yarn_sysfs_client::wire::health::Check>, ) = (checks, ); }
fn client_wire_health_CheckList__traits() where yarn_sysfs_client::wire::health::CheckList: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_health_Health(value: &yarn_sysfs_client::wire::health::Health) { let yarn_sysfs_client::wire::health::Health { release, follows_yarn } = value; let _: (&String, &bool, ) = (release, follows_yarn, ); }
fn client_wire_health_Health__traits() where yarn_sysfs_client::wire::health::Health: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_health_Verdict(value: &yarn_sysfs_client::wire::health::Verdict) { match value {
    yarn_sysfs_client::wire::health::Verdict::Ok => {  }
    yarn_sysfs_client::wire::health::Verdict::Skipped => {  }
    yarn_sysfs_client::wire::health::Verdict::Warning => {  }
    yarn_sysfs_client::wire::health::Verdict::Failed => {  }
    yarn_sysfs_client::wire::health::Verdict::Unknown => {  }
} }
fn client_wire_health_Verdict__traits() where yarn_sysfs_client::wire::health::Verdict: Clone + Copy + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_members_AddressOptions(value: &yarn_sysfs_client::wire::members::AddressOptions) { let yarn_sysfs_client::wire::members::AddressOptions { ephemeral, container, if_absent, .. } = value; let _: (&Option<bool>, &Option<String>, &Option<bool>, ) = (ephemeral, container, if_absent, ); }
fn client_wire_members_AddressOptions__traits() where yarn_sysfs_client::wire::members::AddressOptions: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::IntoParams {}
fn client_wire_members_Join(value: &yarn_sysfs_client::wire::members::Join) { let yarn_sysfs_client::wire::members::Join { component, index, hostname, ip, ports, unready, container, pid, parent, .. } = value; let _: (&String, &Option<u32>, &Option<String>, &Option<String>, &std::collections::BTreeMap<String, u16>, &bool, &Option<String>, &Option<u32>, &bool, ) = (component, index, hostname, ip, ports, unready, container, pid, parent, ); }
fn client_wire_members_Join__traits() where yarn_sysfs_client::wire::members::Join: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_members_Member(value: &yarn_sysfs_client::wire::members::Member) { let yarn_sysfs_client::wire::members::Member { component, index, instance, hostname, ip, state, ports, .. } = value; let _: (&String, &Option<u32>, &Option<String>, &Option<String>, &Option<String>, &String, &std::collections::BTreeMap<String, u16>, ) = (component, index, instance, hostname, ip, state, ports, ); }
fn client_wire_members_Member_is_ready(p0: &yarn_sysfs_client::wire::members::Member) -> bool { yarn_sysfs_client::wire::members::Member::is_ready(p0) }
fn client_wire_members_Member_from_line(p0: &str) -> Option<yarn_sysfs_client::wire::members::Member> { yarn_sysfs_client::wire::members::Member::from_line(p0) }
fn client_wire_members_Member__traits() where yarn_sysfs_client::wire::members::Member: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
const _: &str = yarn_sysfs_client::wire::members::READY;
const _: () = assert!(matches!(yarn_sysfs_client::wire::members::READY.as_bytes(), b"READY"));
fn client_wire_members_Readiness(value: &yarn_sysfs_client::wire::members::Readiness) { let yarn_sysfs_client::wire::members::Readiness { ready, .. } = value; let _: (&bool, ) = (ready, ); }
fn client_wire_members_Readiness__traits() where yarn_sysfs_client::wire::members::Readiness: Clone + Copy + Default + Eq + From<bool> + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
const _: &str = yarn_sysfs_client::wire::members::UNREADY;
const _: () = assert!(matches!(yarn_sysfs_client::wire::members::UNREADY.as_bytes(), b"RUNNING_BUT_UNREADY"));
fn client_wire_summary_NodeSummary(value: &yarn_sysfs_client::wire::summary::NodeSummary) { let yarn_sysfs_client::wire::summary::NodeSummary { status, application_count, container_count, fault, unserved, manifest_id, wanted_versions, stage_selectors, unapplied_edits, node_manager_started_at, .. } = value; let _: (&yarn_sysfs_client::wire::Status, &u64, &u64, &Option<String>, &Vec<String>, &Option<String>, &Option<std::collections::BTreeMap<String, Option<String>>>, &std::collections::BTreeMap<String, bool>, &std::collections::BTreeMap<String, yarn_sysfs_client::wire::summary::UnappliedEdit>, &Option<u64>, ) = (status, application_count, container_count, fault, unserved, manifest_id, wanted_versions, stage_selectors, unapplied_edits, node_manager_started_at, ); }
fn client_wire_summary_NodeSummary_failures(p0: &yarn_sysfs_client::wire::summary::NodeSummary) -> Vec<String> { yarn_sysfs_client::wire::summary::NodeSummary::failures(p0) }
fn client_wire_summary_NodeSummary_troubles(p0: &yarn_sysfs_client::wire::summary::NodeSummary) -> Vec<String> { yarn_sysfs_client::wire::summary::NodeSummary::troubles(p0) }
fn client_wire_summary_NodeSummary__traits() where yarn_sysfs_client::wire::summary::NodeSummary: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_summary_UnappliedEdit(value: &yarn_sysfs_client::wire::summary::UnappliedEdit) { match value {
    yarn_sysfs_client::wire::summary::UnappliedEdit::SameVersion => {  }
    yarn_sysfs_client::wire::summary::UnappliedEdit::Pending => {  }
    _ => {}
} }
fn client_wire_summary_UnappliedEdit__traits() where yarn_sysfs_client::wire::summary::UnappliedEdit: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_yarn_ClusterStatus(value: &yarn_sysfs_client::wire::yarn::ClusterStatus) { let yarn_sysfs_client::wire::yarn::ClusterStatus { listen, tls, key_ids, key_error, peers } = value; let _: (&Option<String>, &bool, &Vec<u32>, &Option<String>, &Vec<yarn_sysfs_client::wire::yarn::SourceStatus>, ) = (listen, tls, key_ids, key_error, peers, ); }
fn client_wire_yarn_ClusterStatus__traits() where yarn_sysfs_client::wire::yarn::ClusterStatus: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_yarn_Placement(value: &yarn_sysfs_client::wire::yarn::Placement) { let yarn_sysfs_client::wire::yarn::Placement { stopped, containers, error } = value; let _: (&bool, &Option<u32>, &Option<String>, ) = (stopped, containers, error, ); }
fn client_wire_yarn_Placement__traits() where yarn_sysfs_client::wire::yarn::Placement: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_yarn_SourceStatus(value: &yarn_sysfs_client::wire::yarn::SourceStatus) { let yarn_sysfs_client::wire::yarn::SourceStatus { name, url, ok, stale_seconds, error, requests } = value; let _: (&String, &String, &bool, &Option<u64>, &Option<String>, &u64, ) = (name, url, ok, stale_seconds, error, requests, ); }
fn client_wire_yarn_SourceStatus__traits() where yarn_sysfs_client::wire::yarn::SourceStatus: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn client_wire_yarn_YarnStatus(value: &yarn_sysfs_client::wire::yarn::YarnStatus) { let yarn_sysfs_client::wire::yarn::YarnStatus { node_id, hadoop_version, sources, placement } = value; let _: (&Option<String>, &Option<String>, &Vec<yarn_sysfs_client::wire::yarn::SourceStatus>, &Option<yarn_sysfs_client::wire::yarn::Placement>, ) = (node_id, hadoop_version, sources, placement, ); }
fn client_wire_yarn_YarnStatus__traits() where yarn_sysfs_client::wire::yarn::YarnStatus: Clone + Default + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe + utoipa::ToSchema {}
fn executor_Authority(value: &yarn_sysfs_executor::Authority) { let yarn_sysfs_executor::Authority { .. } = value;  }
fn executor_Authority_own() -> yarn_sysfs_executor::Authority { yarn_sysfs_executor::Authority::own() }
fn executor_Authority_delegated() -> Result<yarn_sysfs_executor::Authority, yarn_sysfs_executor::Error> { yarn_sysfs_executor::Authority::delegated() }
fn executor_Authority_on_behalf_of(p0: &yarn_sysfs_executor::Credentials) -> Result<yarn_sysfs_executor::Authority, yarn_sysfs_executor::Error> { yarn_sysfs_executor::Authority::on_behalf_of(p0) }
fn executor_Authority__traits() where yarn_sysfs_executor::Authority: Send + Sync + Unpin + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Credentials(value: &yarn_sysfs_executor::Credentials) { let yarn_sysfs_executor::Credentials { uid, groups, .. } = value; let _: (&u32, &Vec<u32>, ) = (uid, groups, ); }
fn executor_Credentials_of_peer(p0: &std::os::unix::net::UnixStream) -> std::io::Result<yarn_sysfs_executor::Credentials> { yarn_sysfs_executor::Credentials::of_peer(p0) }
fn executor_Credentials__traits() where yarn_sysfs_executor::Credentials: Clone + Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Error(value: &yarn_sysfs_executor::Error) { match value {
    yarn_sysfs_executor::Error::Setup(f0) => { let _: (&String, ) = (f0, ); }
    yarn_sysfs_executor::Error::Refused { step, reason } => { let _: (&String, &String, ) = (step, reason, ); }
    yarn_sysfs_executor::Error::Failed { step, cause } => { let _: (&String, &String, ) = (step, cause, ); }
    yarn_sysfs_executor::Error::Exec { program, cause, not_found } => { let _: (&String, &String, &bool, ) = (program, cause, not_found, ); }
} }
fn executor_Error__traits() where yarn_sysfs_executor::Error: Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::error::Error + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Launch(value: &yarn_sysfs_executor::Launch) { let yarn_sysfs_executor::Launch { user, command, env, workdir, view, hide } = value; let _: (&Option<String>, &Vec<std::ffi::OsString>, &Vec<(std::ffi::OsString, std::ffi::OsString)>, &Option<std::path::PathBuf>, &Option<std::path::PathBuf>, &Vec<std::path::PathBuf>, ) = (user, command, env, workdir, view, hide, ); }
fn executor_Launch__traits() where yarn_sysfs_executor::Launch: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Op(value: &yarn_sysfs_executor::Op) { match value {
    yarn_sysfs_executor::Op::MountCgroup { controller, target } => { let _: (&String, &std::path::PathBuf, ) = (controller, target, ); }
    yarn_sysfs_executor::Op::CreateCgroup { parent, name } => { let _: (&std::path::PathBuf, &String, ) = (parent, name, ); }
    yarn_sysfs_executor::Op::WriteCgroup { cgroup, file, value, expect } => { let _: (&std::path::PathBuf, &String, &String, &Option<String>, ) = (cgroup, file, value, expect, ); }
    yarn_sysfs_executor::Op::JoinCgroup { cgroup, process } => { let _: (&std::path::PathBuf, &Option<yarn_sysfs_executor::Process>, ) = (cgroup, process, ); }
    yarn_sysfs_executor::Op::KillCgroup { cgroup } => { let _: (&std::path::PathBuf, ) = (cgroup, ); }
    yarn_sysfs_executor::Op::RemoveCgroup { cgroup } => { let _: (&std::path::PathBuf, ) = (cgroup, ); }
    yarn_sysfs_executor::Op::PruneCgroup { cgroup } => { let _: (&std::path::PathBuf, ) = (cgroup, ); }
    yarn_sysfs_executor::Op::AddQdisc { qdisc, total_rate, containers_rate } => { let _: (&yarn_sysfs_executor::Qdisc, &u64, &u64, ) = (qdisc, total_rate, containers_rate, ); }
    yarn_sysfs_executor::Op::SetClass { qdisc, class, rate, ceiling, packets } => { let _: (&yarn_sysfs_executor::Qdisc, &u16, &u64, &u64, &yarn_sysfs_executor::Packets, ) = (qdisc, class, rate, ceiling, packets, ); }
    yarn_sysfs_executor::Op::RemoveClass { qdisc, class } => { let _: (&yarn_sysfs_executor::Qdisc, &u16, ) = (qdisc, class, ); }
    yarn_sysfs_executor::Op::RemoveQdisc { qdisc } => { let _: (&yarn_sysfs_executor::Qdisc, ) = (qdisc, ); }
    yarn_sysfs_executor::Op::Signal { process, signal } => { let _: (&yarn_sysfs_executor::Process, &i32, ) = (process, signal, ); }
    yarn_sysfs_executor::Op::Terminate { process, cgroup } => { let _: (&yarn_sysfs_executor::Process, &std::path::PathBuf, ) = (process, cgroup, ); }
    yarn_sysfs_executor::Op::MountFuse { target } => { let _: (&std::path::PathBuf, ) = (target, ); }
    yarn_sysfs_executor::Op::UnmountFuse { target } => { let _: (&std::path::PathBuf, ) = (target, ); }
    yarn_sysfs_executor::Op::RenewView { process, view } => { let _: (&yarn_sysfs_executor::Process, &std::path::PathBuf, ) = (process, view, ); }
    yarn_sysfs_executor::Op::Launch(f0) => { let _: (&yarn_sysfs_executor::Launch, ) = (f0, ); }
} }
fn executor_Op__traits() where yarn_sysfs_executor::Op: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
const _: &str = yarn_sysfs_executor::POLICY_FILE;
const _: () = assert!(matches!(yarn_sysfs_executor::POLICY_FILE.as_bytes(), b"/etc/yarn-sysfs/executor.toml"));
fn executor_Packets(value: &yarn_sysfs_executor::Packets) { match value {
    yarn_sysfs_executor::Packets::NetCls => {  }
    yarn_sysfs_executor::Packets::Cgroup { cgroup, level } => { let _: (&std::path::PathBuf, &u32, ) = (cgroup, level, ); }
} }
fn executor_Packets__traits() where yarn_sysfs_executor::Packets: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Policy(value: &yarn_sysfs_executor::Policy) { let yarn_sysfs_executor::Policy { group, min_uid, banned_users, allowed_system_users, roots, cgroup_roots, interfaces, mount_controllers, stop_other_runtimes, log_file } = value; let _: (&String, &u32, &Vec<String>, &Vec<String>, &Vec<std::path::PathBuf>, &Vec<std::path::PathBuf>, &Vec<String>, &Vec<String>, &bool, &std::path::PathBuf, ) = (group, min_uid, banned_users, allowed_system_users, roots, cgroup_roots, interfaces, mount_controllers, stop_other_runtimes, log_file, ); }
fn executor_Policy_load() -> Result<yarn_sysfs_executor::Policy, yarn_sysfs_executor::Error> { yarn_sysfs_executor::Policy::load() }
fn executor_Policy_admit(p0: &yarn_sysfs_executor::Policy, p1: nix::unistd::Uid) -> Result<(), yarn_sysfs_executor::Error> { yarn_sysfs_executor::Policy::admit(p0, p1) }
fn executor_Policy__traits() where yarn_sysfs_executor::Policy: Default + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Process(value: &yarn_sysfs_executor::Process) { let yarn_sysfs_executor::Process { pid, started } = value; let _: (&u32, &u64, ) = (pid, started, ); }
fn executor_Process_find(p0: u32) -> std::io::Result<yarn_sysfs_executor::Process> { yarn_sysfs_executor::Process::find(p0) }
fn executor_Process_look_up(p0: u32) -> std::io::Result<Option<yarn_sysfs_executor::Process>> { yarn_sysfs_executor::Process::look_up(p0) }
fn executor_Process_open(p0: &yarn_sysfs_executor::Process) -> std::io::Result<Option<std::os::fd::OwnedFd>> { yarn_sysfs_executor::Process::open(p0) }
fn executor_Process_has_ended(p0: &yarn_sysfs_executor::Process) -> std::io::Result<bool> { yarn_sysfs_executor::Process::has_ended(p0) }
fn executor_Process_is_running(p0: &yarn_sysfs_executor::Process) -> bool { yarn_sysfs_executor::Process::is_running(p0) }
fn executor_Process_parent(p0: &yarn_sysfs_executor::Process) -> std::io::Result<u32> { yarn_sysfs_executor::Process::parent(p0) }
fn executor_Process_uid(p0: &yarn_sysfs_executor::Process) -> std::io::Result<u32> { yarn_sysfs_executor::Process::uid(p0) }
fn executor_Process__traits() where yarn_sysfs_executor::Process: Clone + Copy + Eq + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Qdisc(value: &yarn_sysfs_executor::Qdisc) { let yarn_sysfs_executor::Qdisc { interface, tag } = value; let _: (&String, &u8, ) = (interface, tag, ); }
const _: u16 = yarn_sysfs_executor::Qdisc::FIRST_CLASS;
const _: () = assert!(yarn_sysfs_executor::Qdisc::FIRST_CLASS == 4);
fn executor_Qdisc_major(p0: &yarn_sysfs_executor::Qdisc) -> u16 { yarn_sysfs_executor::Qdisc::major(p0) }
fn executor_Qdisc_class_id(p0: &yarn_sysfs_executor::Qdisc, p1: u16) -> u32 { yarn_sysfs_executor::Qdisc::class_id(p0, p1) }
fn executor_Qdisc__traits() where yarn_sysfs_executor::Qdisc: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_Step(value: &yarn_sysfs_executor::Step) { match value {
    yarn_sysfs_executor::Step::StartLauncher(f0) => { let _: (&yarn_sysfs_executor::Launch, ) = (f0, ); }
    yarn_sysfs_executor::Step::WithView(f0) => { let _: (&yarn_sysfs_executor::ViewOptions, ) = (f0, ); }
    yarn_sysfs_executor::Step::Op(f0) => { let _: (&yarn_sysfs_executor::Op, ) = (f0, ); }
    _ => {}
} }
fn executor_Step__traits() where yarn_sysfs_executor::Step: Clone + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::fmt::Display + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_ViewOptions(value: &yarn_sysfs_executor::ViewOptions) { let yarn_sysfs_executor::ViewOptions { container, etc_hosts, .. } = value; let _: (&Option<String>, &bool, ) = (container, etc_hosts, ); }
fn executor_ViewOptions__traits() where yarn_sysfs_executor::ViewOptions: Clone + Default + PartialEq + Send + Sync + Unpin + for<'de> serde::de::Deserialize<'de> + serde::ser::Serialize + std::fmt::Debug + std::panic::RefUnwindSafe + std::panic::UnwindSafe {}
fn executor_command(p0: &std::path::Path, p1: std::os::unix::net::UnixStream) -> std::process::Command { yarn_sysfs_executor::command(p0, p1) }
fn executor_enter_mount_namespace() -> std::io::Result<()> { yarn_sysfs_executor::enter_mount_namespace() }
fn executor_enter_user_namespace(p0: u32, p1: u32) -> std::io::Result<()> { yarn_sysfs_executor::enter_user_namespace(p0, p1) }
fn executor_execute(p0: &[yarn_sysfs_executor::Op], p1: &yarn_sysfs_executor::Authority) -> Result<Vec<std::os::fd::OwnedFd>, yarn_sysfs_executor::Error> { yarn_sysfs_executor::execute(p0, p1) }
fn executor_find_user(p0: &str) -> std::io::Result<nix::unistd::User> { yarn_sysfs_executor::find_user(p0) }
const _: &str = yarn_sysfs_executor::fuse_mount::SUBTYPE;
const _: () = assert!(matches!(yarn_sysfs_executor::fuse_mount::SUBTYPE.as_bytes(), b"yarn-sysfs"));
fn executor_fuse_mount_mount(p0: std::os::fd::BorrowedFd<'_>, p1: std::os::fd::BorrowedFd<'_>, p2: u32, p3: u32) -> std::io::Result<std::os::fd::OwnedFd> { yarn_sysfs_executor::fuse_mount::mount(p0, p1, p2, p3) }
fn executor_has_dead_view(p0: &yarn_sysfs_executor::Process, p1: &std::path::Path) -> bool { yarn_sysfs_executor::has_dead_view(p0, p1) }
fn executor_installed_launcher() -> Result<Option<std::path::PathBuf>, yarn_sysfs_executor::Error> { yarn_sysfs_executor::installed_launcher() }
fn executor_invoke(p0: &std::path::Path, p1: &[yarn_sysfs_executor::Op]) -> Result<Vec<std::os::fd::OwnedFd>, yarn_sysfs_executor::Error> { yarn_sysfs_executor::invoke(p0, p1) }
fn executor_is_beneath(p0: &std::path::Path, p1: &std::path::Path) -> bool { yarn_sysfs_executor::is_beneath(p0, p1) }
fn executor_is_view_dead(p0: &yarn_sysfs_executor::Process, p1: &std::path::Path) -> std::io::Result<bool> { yarn_sysfs_executor::is_view_dead(p0, p1) }
fn executor_request(p0: &std::os::unix::net::UnixStream, p1: &[yarn_sysfs_executor::Op]) -> Result<Vec<std::os::fd::OwnedFd>, yarn_sysfs_executor::Error> { yarn_sysfs_executor::request(p0, p1) }
fn executor_request_steps(p0: &std::os::unix::net::UnixStream, p1: &[yarn_sysfs_executor::Step]) -> Result<Vec<std::os::fd::OwnedFd>, yarn_sysfs_executor::Error> { yarn_sysfs_executor::request_steps(p0, p1) }
fn executor_serve(p0: &std::os::unix::net::UnixStream, p1: Result<yarn_sysfs_executor::Authority, yarn_sysfs_executor::Error>) -> bool { yarn_sysfs_executor::serve(p0, p1) }
fn executor_shed_inheritance() -> std::io::Result<Option<std::os::unix::net::UnixStream>> { yarn_sysfs_executor::shed_inheritance() }
