//! Any JSON object reads as a service, and nothing in it is lost.

use serde_json::{Value, json};
use yarn_sysfs_client::Service;

fn read(document: &Value) -> Service {
    serde_json::from_str(&document.to_string()).unwrap()
}

fn written(service: &Service) -> Value {
    serde_json::from_str(&serde_json::to_string(service).unwrap()).unwrap()
}

#[test]
fn a_number_in_quotes_and_a_bare_one_read_alike() {
    let container = json!({"ip": "192.0.2.1, 2001:db8::1", "state": "ready"});
    let component = json!({"name": "web", "number_of_containers": " 2", "containers": [container, {}]});
    let service = read(&json!({"version": 3, "lifetime": "-1", "components": [component]}));
    let web = service.component("web").unwrap();
    assert_eq!(
        (
            service.version.as_deref(),
            service.lifetime,
            web.number_of_containers
        ),
        (Some("3"), Some(-1), Some(2))
    );
    assert_eq!(
        web.ready().map(|ready| ready.ips().count()).collect::<Vec<_>>(),
        [2]
    );
}

#[test]
fn unknown_and_oddly_typed_fields_are_written_back() {
    let component =
        json!({"name": "web", "number_of_containers": "many", "containers": {}, "quicklinks": []});
    let document = json!({"name": ["odd"], "": 1, "quicklinks": {"ui": "x"}, "components": [component]});
    let service = read(&document);
    assert_eq!(
        (&service.name, service.components[0].number_of_containers),
        (&None, None)
    );
    assert_eq!(written(&service), document);
}

#[test]
fn every_sample_has_a_name_and_components() {
    let corpus = std::env::var("YARN_SYSFS_CORPUS").map(|corpus| format!("{corpus}/services"));
    let samples = std::fs::read_dir(corpus.unwrap_or_else(|_| "../examples".into())).unwrap();
    let samples = samples
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some("json".as_ref()));
    let services: Vec<Service> = samples
        .map(|path| serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap())
        .collect();
    assert!(!services.is_empty());
    for service in services {
        assert!(service.name.is_some() && !service.components.is_empty());
        assert!(
            service
                .components
                .iter()
                .all(|component| component.number_of_containers.is_some())
        );
    }
}
