use proptest::prelude::*;
use serde_json::Value;
use serde_json::json;
use yarn_sysfs_hadoop::conf::HadoopConf;

use super::model::ManifestError;
use super::*;

const CLEAN: &str = r#"{"services": [
  {"name": "a", "version": "1.10", "launch_command": "run",
   "readiness_check": {"type": "PORT", "properties": {"port": "80"}},
   "configuration": {"properties": {"k": "5"}, "files": [{"src_file": "/x/é.tgz", "type": "ARCHIVE"}]}}
]}"#;

fn read(text: &str) -> Result<Manifest, ManifestError> {
    parse(text.as_bytes(), 3)
}

fn site(properties: &[(&str, &str)]) -> Manifest {
    let row = |(key, value): &(&str, &str)| {
        format!("<property><name>yarn.nodemanager.aux-services{key}</name><value>{value}</value></property>")
    };
    let xml = format!(
        "<configuration>{}</configuration>",
        properties.iter().map(row).collect::<String>()
    );
    from_site(&HadoopConf::parse(xml.as_bytes(), "yarn-site.xml".as_ref()).unwrap())
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_typed() {
    let clean = read(CLEAN).unwrap();
    assert_eq!(clean.services[0].version.as_deref(), Some("1.10"));
    let utf16 = format!("\u{feff}{CLEAN}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let bare_numbers = CLEAN
        .replace(r#""1.10""#, "1.10")
        .replace(r#""80""#, "80.0")
        .replace(r#""5""#, "5");
    let rows: [(&str, Vec<u8>); 7] = [
        ("BOM", format!("\u{feff}{CLEAN}").into()),
        ("CRLF", CLEAN.replace('\n', "\r\n").into()),
        ("UTF-16", utf16),
        ("bare numbers", bare_numbers.into()),
        (
            "spaces",
            CLEAN
                .replace(r#""a""#, r#"" a ""#)
                .replace(r#""80""#, r#"" 80""#)
                .into(),
        ),
        (
            "lower case",
            CLEAN.replace("ARCHIVE", "archive").replace("PORT", "port").into(),
        ),
        (
            "dest_file",
            CLEAN
                .replace(
                    r#""type": "ARCHIVE""#,
                    r#""type": "ARCHIVE", "dest_file": "../y""#,
                )
                .into(),
        ),
    ];
    for (case, bytes) in rows {
        assert_eq!(parse(&bytes, 3).as_ref(), Ok(&clean), "{case}");
    }
}

#[test]
fn only_an_explicit_list_is_a_manifest() {
    assert_eq!(read(r#"{"services": []}"#), Ok(Manifest::default()));
    let rows = [
        (" \n", "it is empty"),
        ("{}", "no \"services\" list"),
        ("[]", "no \"services\" list"),
        (r#"{"services": null}"#, "no \"services\" list"),
        (r#"{"services": {}}"#, "no \"services\" list"),
        (r#"{"services": {"service": [{"name": "a"}]}}"#, "status reply"),
        (&CLEAN[..40], "line 2"),
        (
            "{\n  // é\n\"services\": []}",
            "line 2 column 3; JSON has no comments",
        ),
        ("{\"services\": [],\r\n}", "line 2 column 1; remove the comma"),
        (r#"{"services": [{"name": "é"}, ]}"#, "remove the comma"),
        (r#"{"services": [1, 2, 3, 4]}"#, "max_services is 3"),
    ];
    for (text, cause) in rows {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_bad_entry_is_refused_alone_with_its_place_and_cause() {
    let rows = [
        (
            json!({"name": "mapreduce.shuffle"}),
            "invalid name \"mapreduce.shuffle\"",
        ),
        (json!({"name": "9lives"}), "invalid name"),
        (json!({"launch_command": "x"}), "no \"name\""),
        (json!({"name": "b"}), "give launch_command"),
        (
            json!({"name": "b", "configuration": {"env": "secret"}}),
            "configuration.env: expected an object",
        ),
        (
            json!({"name": "b", "configuration": {"files": [{"src_file": "f", "type": "XML"}]}}),
            "not STATIC or ARCHIVE",
        ),
        (
            json!({"name": "b", "readiness_check": {"type": "PORT"}}),
            "needs the property port",
        ),
        (
            json!({"name": "b", "launch_command": "x", "limits": {"memory": "lots"}}),
            "limits.memory",
        ),
        (
            json!({"name": "b", "launch_command": "x", "limits": {"memry": 1}}),
            "no limit named",
        ),
        (json!(7), "expected an object"),
    ];
    for (entry, cause) in rows {
        let manifest = read(&format!(
            "{{\"services\": [{{\"name\": \"a\", \"launch_command\": \"x\"}},\n{entry}]}}"
        ))
        .unwrap();
        let error = manifest.faults().unwrap_or_default();
        assert!(
            error.starts_with("services[1] (line 2): ") && error.contains(cause),
            "{entry}: {error}"
        );
        assert!(!error.contains("secret"));
        assert_eq!(manifest.services.len(), 1);
    }
}

#[test]
fn an_unknown_field_is_named_and_the_entry_runs() {
    let entry = json!({"name": "a", "launch_command": "x", "description": "d", "partition": ["gpu"]});
    let manifest = read(&json!({"services": [entry]}).to_string()).unwrap();
    assert_eq!(
        manifest.ignored,
        ["services[0] (line 1): \"partition\" is not a known field"]
    );
    assert_eq!(manifest.services.len(), 1);
}

#[test]
fn duplicates_are_both_named_and_neither_runs() {
    let entry = r#"{"name": "a", "launch_command": "x"}"#;
    let manifest = read(&format!("{{\"services\": [{entry},\n{entry}]}}")).unwrap();
    assert_eq!(manifest.services, []);
    assert_eq!(
        manifest.faults().unwrap(),
        "services[0] (line 1) and services[1] (line 2) have the same name, \"a\""
    );
}

#[test]
fn site_keys_give_classpaths_and_files() {
    let manifest = site(&[
        ("", " a ,\n b, a, both, odd"),
        (".a.class", " x.A "),
        (".a.classpath", "/one.jar: /lib/*"),
        (".a.system-classes", "java., org.x."),
        (".b.class", "x.B"),
        (".b.remote-classpath", "hdfs:///b.tar.gz"),
        (".both.class", "x.C"),
        (".both.classpath", "/c"),
        (".both.remote-classpath", "/c.jar"),
        (".odd.class", "x.D"),
        (".odd.remote-classpath", "/d.rar"),
    ]);
    let [a, b] = &manifest.services[..] else {
        panic!("{manifest:?}")
    };
    assert_eq!(
        (a.class(), &a.classpath[..]),
        (Some("x.A"), &["/one.jar".into(), "/lib/*".into()][..])
    );
    assert_eq!(a.properties["system.classes"], "java.,org.x.");
    assert_eq!(
        b.files,
        [ServiceFile {
            source: "hdfs:///b.tar.gz".into(),
            kind: FileKind::Archive
        }]
    );
    assert!(
        manifest.refused[0].error.contains("not both") && manifest.refused[1].error.contains("must end in")
    );
}

/// Well-formed JSON of the wrong shape, built from the words that the parser looks for.
fn any_json() -> impl Strategy<Value = Value> {
    let key = "name|version|configuration|properties|env|files|src_file|type|class\\.name|launch_command|\
               readiness_check|port|url|partitions|applications|limits|memory|cpus";
    let word = "STATIC|ARCHIVE|PORT|HTTP|named|http://a|a|1g|[./ 1]{0,3}|\\PC{0,3}";
    let leaf = prop_oneof![
        6 => word.prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        1 => any::<f64>().prop_map(Value::from),
        1 => any::<Option<bool>>().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn an_entry_of_any_shape_runs_or_is_refused_alone(mut entry in any_json(), has_basics: bool) {
        if let Some(fields) = entry.as_object_mut().filter(|_| has_basics) {
            fields.extend([("name".into(), "b".into()), ("launch_command".into(), "x".into())]);
        }
        let text = json!({"services": [{"name": "the_good_one", "launch_command": "x"}, entry]}).to_string();
        let manifest = read(&text).unwrap();
        prop_assert_eq!(manifest.services[0].name.as_str(), "the_good_one");
        prop_assert_eq!(manifest.services.len() + manifest.refused.len(), 2);
        let stored = serde_json::to_vec(&manifest).unwrap();
        prop_assert_eq!(serde_json::from_slice::<Manifest>(&stored).unwrap().services.len(), manifest.services.len());
    }

    #[test]
    fn damage_never_panics_or_reads_as_no_services(at in 0..CLEAN.len(), cut in 0..20_usize, junk: Vec<u8>) {
        let mut bytes = CLEAN.as_bytes().to_vec();
        bytes.splice(at..(at + cut).min(CLEAN.len()), junk.into_iter().take(3));
        if let Ok(manifest) = parse(&bytes, 3) {
            prop_assert_ne!(&manifest, &Manifest::default());
            let stored = serde_json::to_vec(&manifest).unwrap();
            prop_assert_eq!(serde_json::from_slice::<Manifest>(&stored).unwrap(), manifest);
        }
    }
}
