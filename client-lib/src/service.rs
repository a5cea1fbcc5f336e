//! The service document, typed.
//!
//! Any JSON object is a service. A field that is unknown, or that has a type which cannot be
//! converted, stays in `extra` exactly as written, and is written back from there.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::lenient::Lenient;

/// Fields without a typed counterpart, as JSON text.
pub type Extra = BTreeMap<String, Box<RawValue>>;

macro_rules! lenient_record {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ } $(+ $list:ident: $item:ty)?) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        #[serde(from = "Extra")]
        pub struct $name {
            $($(#[$field_doc])* #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$type>,)+
            $(#[serde(skip_serializing_if = "Vec::is_empty")] pub $list: Vec<$item>,)?
            #[serde(flatten)]
            pub extra: Extra,
        }

        impl From<Extra> for $name {
            fn from(mut extra: Extra) -> Self {
                Self {
                    $($field: take(&mut extra, stringify!($field), scalar),)+
                    $($list: take(&mut extra, stringify!($list), objects).unwrap_or_default(),)?
                    extra,
                }
            }
        }
    };
}

lenient_record!(
    /// A YARN service, or any application that describes itself in the same shape.
    Service {
        name: String,
        id: String,
        version: String,
        description: String,
        state: String,
        /// Seconds left; -1 is unlimited.
        lifetime: i64,
    } + components: Component
);

lenient_record!(
    /// A group of like containers.
    Component {
        name: String,
        state: String,
        /// How many are wanted, which may differ from how many are listed.
        number_of_containers: u64,
        launch_command: String,
    } + containers: Container
);

lenient_record!(
    /// One instance of a component.
    Container {
        id: String,
        component_instance_name: String,
        hostname: String,
        /// One address, or several joined by commas; see [`Container::ips`].
        ip: String,
        /// The node that it runs on.
        bare_host: String,
        state: String,
        /// Milliseconds since the epoch.
        launch_time: u64,
    }
);

fn take<T>(extra: &mut Extra, key: &str, convert: fn(&RawValue) -> Option<T>) -> Option<T> {
    let value = convert(extra.get(key)?)?;
    extra.remove(key);
    Some(value)
}

fn scalar<T: DeserializeOwned>(raw: &RawValue) -> Option<T> {
    T::deserialize(Lenient(serde_json::from_str(raw.get()).ok()?)).ok()
}

/// The objects in a list, if it has any.
fn objects<T: DeserializeOwned>(raw: &RawValue) -> Option<Vec<T>> {
    let items: Vec<&RawValue> = serde_json::from_str(raw.get()).ok()?;
    let objects: Vec<T> = items
        .iter()
        .filter_map(|item| serde_json::from_str(item.get()).ok())
        .collect();
    (!objects.is_empty()).then_some(objects)
}

impl Service {
    pub fn component(&self, name: &str) -> Option<&Component> {
        self.components
            .iter()
            .find(|component| component.name.as_deref() == Some(name))
    }
}

impl Component {
    /// The instances that have passed their readiness check.
    pub fn ready(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| container.is_ready())
    }
}

impl Container {
    pub fn is_ready(&self) -> bool {
        self.state
            .as_deref()
            .is_some_and(|state| state.trim().eq_ignore_ascii_case("READY"))
    }

    pub fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.ip
            .iter()
            .flat_map(|list| list.split(','))
            .filter_map(|ip| ip.trim().parse().ok())
    }
}
