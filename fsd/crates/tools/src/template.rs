//! A Jinja template, and what it gets from a view.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use minijinja::value::{Object, Value};
use minijinja::{AutoEscape, Environment, UndefinedBehavior, context};
use yarn_sysfs_client::{Address, View, text};

pub(crate) struct Template {
    name: String,
    source: String,
}

/// Prints as `HOST:PORT`, and has the fields of `addresses.json`.
#[derive(Debug)]
struct AddressValue(Address);

impl Object for AddressValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Value::from_serialize(&self.0)
            .get_item(key)
            .ok()
            .filter(|value| !value.is_undefined())
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.endpoint())
    }
}

impl Template {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let source = text::decode(&bytes)
            .with_context(|| name.clone())?
            .replace("\r\n", "\n");
        Ok(Self { name, source })
    }

    pub fn render(&self, view: &View) -> Result<String> {
        let members = view.members()?;
        let own = view.own_instance()?;
        let me = members
            .iter()
            .find(|member| own.is_some() && member.instance == own);
        let by_name = |address: Address| {
            (
                address.name.to_string(),
                Value::from_object(AddressValue(address)),
            )
        };
        let addresses: BTreeMap<_, _> = view.addresses()?.into_iter().map(by_name).collect();
        let service = view.read_json::<serde_json::Value>("service.json")?;
        let node = view.read_json::<serde_json::Value>("node.json")?;

        let mut environment = Environment::new();
        // A misspelt name must not become an empty word in a program's configuration.
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_keep_trailing_newline(true);
        let rendered = environment.render_named_str(
            &self.name,
            &self.source,
            context!(members, me, addresses, service, node),
        );
        rendered.map_err(|error| {
            let detail = error
                .detail()
                .map(|detail| format!(": {detail}"))
                .unwrap_or_default();
            anyhow!(
                "{}, line {}: {}{detail}",
                self.name,
                error.line().unwrap_or(1),
                error.kind()
            )
        })
    }
}
