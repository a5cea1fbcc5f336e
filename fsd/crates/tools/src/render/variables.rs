//! What a template gets from a view.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use minijinja::context;
use minijinja::value::{Enumerator, Object, Value};
use serde_json::Value as Json;
use yarn_sysfs_client::{Address, Member, View};

pub(super) struct Variables {
    members: Vec<Arc<Member>>,
    me: Option<Arc<Member>>,
    addresses: Value,
    service: Json,
    node: Json,
}

/// Prints as `HOST:PORT`, and has the fields of `addresses.json`.
#[derive(Debug)]
struct AddressValue(Address);

impl Object for AddressValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let field = Value::from_serialize(&self.0).get_item(key).ok()?;
        (!field.is_undefined()).then_some(field)
    }

    fn is_true(self: &Arc<Self>) -> bool {
        true
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.endpoint())
    }
}

/// Its fields become values only when a template asks for them, since there may be many thousands.
#[derive(Debug)]
struct MemberValue {
    member: Arc<Member>,
    unknown: Value,
}

impl Object for MemberValue {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let Member {
            component,
            index,
            instance,
            hostname,
            ip,
            state,
            ports,
        } = &*self.member;
        let known = match key.as_str()? {
            "component" => Some(component.into()),
            "index" => index.map(Value::from),
            "instance" => instance.as_ref().map(Value::from),
            "hostname" => hostname.as_ref().map(Value::from),
            "ip" => ip.as_ref().map(Value::from),
            "state" => Some(state.into()),
            "ports" => Some(ports.iter().map(|(name, port)| (name.as_str(), *port)).collect()),
            _ => return None,
        };
        Some(known.unwrap_or_else(|| self.unknown.clone()))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Str(&[
            "component",
            "hostname",
            "index",
            "instance",
            "ip",
            "ports",
            "state",
        ])
    }
}

impl Variables {
    pub fn read(view: &View) -> Result<Self> {
        let members: Vec<_> = view.members()?.into_iter().map(Arc::new).collect();
        let own = view.own_instance()?;
        let me = members
            .iter()
            .find(|member| own.is_some() && member.instance == own);
        let mut addresses = BTreeMap::new();
        for address in view.addresses()? {
            addresses.insert(
                address.name.to_string(),
                Value::from_object(AddressValue(address)),
            );
        }
        Ok(Self {
            me: me.cloned(),
            members,
            addresses: addresses.into(),
            service: view.read_json("service.json")?.unwrap_or_default(),
            node: view.read_json("node.json")?.unwrap_or_default(),
        })
    }

    /// `unknown` stands for each value that the view does not know.
    pub fn to_context(&self, unknown: &Value) -> Value {
        let env: BTreeMap<String, String> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let member = |member: &Arc<Member>| {
            let (member, unknown) = (member.clone(), unknown.clone());
            Value::from_object(MemberValue { member, unknown })
        };
        context! {
            members => self.members.iter().map(member).collect::<Value>(),
            me => self.me.as_ref().map_or_else(|| unknown.clone(), member),
            addresses => self.addresses,
            service => convert(&self.service, unknown),
            node => convert(&self.node, unknown),
            env,
        }
    }
}

fn convert(json: &Json, unknown: &Value) -> Value {
    match json {
        Json::Null => unknown.clone(),
        Json::Array(items) => items.iter().map(|item| convert(item, unknown)).collect(),
        Json::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.as_str(), convert(field, unknown)))
            .collect(),
        scalar => Value::from_serialize(scalar),
    }
}
