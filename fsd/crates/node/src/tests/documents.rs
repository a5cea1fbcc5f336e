//! Documents of any shape.

use proptest::prelude::*;
use serde_json::Value;

use crate::document::is_deeper_than;
use crate::membership::Membership;

fn any_json() -> impl Strategy<Value = Value> {
    let key = "components|containers|name|hostname|ip|state|component_instance_name|[\\[{\"\\\\]{0,2}";
    let text = "READY|192\\.0\\.2\\.1|[a\\]}{\"\\\\/. \n]{0,4}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i8>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(6, 60, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

proptest! {
    #[test]
    fn the_depth_is_the_one_that_a_full_parse_finds(value in any_json(), limit in 0..6usize) {
        prop_assert_eq!(is_deeper_than(value.to_string().as_bytes(), limit), depth(&value) > limit);
    }

    #[test]
    fn exactly_the_objects_are_accepted(value in any_json(), at: prop::sample::Index, noise in "[\\[\\]{}\",:\\\\]?") {
        let mut text = value.to_string();
        text.insert_str(at.index(text.len()), &noise);
        let is_object = serde_json::from_str(&text).is_ok_and(|value: Value| value.is_object());
        prop_assert_eq!(Membership::of_stored(Some(text.as_bytes()), &Default::default()).is_ok(), is_object);
    }

    #[test]
    fn no_container_hides_its_neighbour_or_adds_more_than_a_line(container in any_json(), name in any_json()) {
        let good = serde_json::json!({"ip": "192.0.2.9", "hostname": "good"});
        let text = serde_json::json!({"components": [{"name": name, "containers": [container, good]}]}).to_string();
        let membership = Membership::of_stored(Some(text.as_bytes()), &Default::default()).unwrap();
        let hosts = membership.hosts();
        prop_assert!(hosts.ends_with("192.0.2.9 good\n") && hosts.lines().count() <= 2);
        prop_assert!(membership.components().all(|(name, _)| !name.contains(['/', '\n', ' ']) && !name.contains("..")));
    }
}

#[test]
fn the_order_of_keys_makes_no_difference_and_the_last_of_two_wins() {
    let member = |name| format!(r#"[{{"hostname":"{name}","state":"READY"}}]"#);
    let (wanted, other) = (member("wanted"), member("other"));
    for component in [
        format!(r#""name":"web","containers":{wanted}"#),
        format!(r#""containers":{wanted},"name":"web""#),
        format!(r#""name":"web","containers":{other},"containers":{wanted}"#),
        format!(r#""name":"db","containers":{wanted},"name":"web""#),
    ] {
        let document = format!(r#"{{"components":[7,{{{component}}}]}}"#);
        for document in [document.replace("7,", ""), document] {
            let membership = Membership::of_stored(Some(document.as_bytes()), &Default::default()).unwrap();
            assert_eq!(
                Vec::from_iter(membership.components()),
                [("web", "wanted\n".into())],
                "{document}"
            );
        }
    }
}
