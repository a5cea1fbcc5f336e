use std::fs;
use std::path::Path;

use proptest::prelude::*;

use super::properties::HadoopConf;
use super::substitute::Variables;

fn site(body: &str) -> String {
    format!("<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">\n{body}\n</configuration>\n")
}

fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>\n")
}

fn parse(bytes: impl AsRef<[u8]>) -> Result<HadoopConf, String> {
    HadoopConf::parse(bytes.as_ref(), Path::new("site.xml")).map_err(|error| error.to_string())
}

fn conf(pairs: &[(&str, &str)]) -> HadoopConf {
    parse(site(
        &pairs
            .iter()
            .map(|(name, value)| property(name, value))
            .collect::<String>(),
    ))
    .unwrap()
}

fn load(files: &[(&str, String)]) -> Result<HadoopConf, String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let prefix = format!("{}/", dir.path().display());
    HadoopConf::load_dir(dir.path()).map_err(|error| error.to_string().replace(&prefix, ""))
}

#[test]
fn substitutes_as_hadoop_does() {
    let environment = [
        ("SET", "set"),
        ("EMPTY", ""),
        ("HADOOP_OPTS", "-Xmx1g -Dshadowed=system"),
    ];
    for (case, written, expected) in [
        ("another key", "<![CDATA[${a}/${a}]]>", "A/A"),
        ("a name built from a variable", "${x.${a}}", "nested"),
        ("the environment", "${env.SET}", "set"),
        ("default when empty", "${env.EMPTY:-d}", "d"),
        ("default only when unset", "${env.EMPTY-d}|${env.UNSET-d}", "|d"),
        ("system properties come first", "${shadowed}", "system"),
        (
            "stops at the first unknown",
            "${a} ${unknown} ${a}",
            "A ${unknown} ${a}",
        ),
        ("not references", "$a ${} ${a b} ${a", "$a ${} ${a b} ${a"),
        ("itself", "x${it}", "x${it}"),
        ("a cycle", "${ping}", "${ping}"),
        (
            "a built-in default",
            "${yarn.nodemanager.hostname}:1",
            "0.0.0.0:1",
        ),
    ] {
        let others = [
            ("a", "A"),
            ("x.A", "nested"),
            ("shadowed", "file"),
            ("ping", "${it}${it}"),
        ];
        let mut conf = conf(&[&others[..], &[("it", written)]].concat());
        conf.variables = Variables::new(environment.map(|(k, v)| (k.into(), v.into())).into(), None);
        assert_eq!(conf.get("it").unwrap(), expected, "{case}");
    }
}

#[test]
fn later_values_win_unless_final_or_empty() {
    let core = r#"<property name="locked" value="core" final="true"/>"#.to_owned()
        + &property("open", "core")
        + &property("kept", "core");
    let yarn = property("locked", "yarn") + &property(" open\n", "${from.hdfs}") + &property("kept", "");
    let hdfs = property("from.hdfs", "first</value><value>sec<!-- x -->ond");
    let files = [
        ("core-site.xml", core),
        ("yarn-site.xml", yarn),
        ("hdfs-site.xml", hdfs),
    ];
    let conf = load(&files.map(|(name, body)| (name, site(&body)))).unwrap();
    assert_eq!(
        ["locked", "open", "kept"].map(|key| conf.get(key).unwrap()),
        ["core", "second", "core"]
    );
}

#[test]
fn includes_are_read_in_place_and_relative_to_the_outermost_file() {
    let main = property("a", "main")
        + r#"<xi:include href="sub/one.xml"/><xi:include href="absent.xml"><xi:fallback>"#
        + &property("c", "fallback")
        + "</xi:fallback></xi:include>"
        + &property("b", "main");
    let one = site(&(property("b", "one") + r#"<xi:include href="sub/two.xml"/>"#));
    let files = [
        ("yarn-site.xml", site(&main)),
        ("sub/one.xml", one),
        ("sub/two.xml", property("a", "two")),
    ];
    let conf = load(&files).unwrap();
    assert_eq!(
        ["a", "b", "c"].map(|key| conf.get(key).unwrap()),
        ["two", "main", "fallback"]
    );
}

#[test]
fn entities_are_replaced_wherever_they_stand() {
    let with_entities = |body: &str| {
        let entities = r#"<!ENTITY part SYSTEM 'part.ent'> <!ENTITY word "it's"> <!ENTITY loop '&loop;'>"#;
        let part = "\n\n<property name='a' value='&word; &lt;'/>".to_owned()
            + &property("b", r#"x&amp;"&word;"<![CDATA[&word;]]><!-- &loop; -->"#);
        let main = format!("<!DOCTYPE configuration [{entities}]>\n{}", site(body));
        load(&[("yarn-site.xml", main), ("part.ent", part)])
    };
    let conf = with_entities("&part;").unwrap();
    assert_eq!(conf.get("a").unwrap(), "it's <");
    assert_eq!(conf.get("b").unwrap(), r#"x&"it's"&word;"#);
    for (body, expected) in [
        ("<property name='a' value='&part;'/>", ":3: malformed XML"),
        ("&part;\n&absent;", ":4: malformed XML: unknown entity"),
        ("&part;\n&loop;", ":4: its entities refer to themselves"),
    ] {
        let error = with_entities(body).err().unwrap();
        assert!(error.starts_with(&format!("yarn-site.xml{expected}")), "{error}");
    }
}

#[test]
fn errors_name_file_line_and_cause() {
    let include = |href: &str| site(&format!("<xi:include href=\"{href}\"/>"));
    for (text, expected) in [
        (
            include("absent.xml"),
            "yarn-site.xml:2: cannot include \"absent.xml\": cannot read absent.xml",
        ),
        (
            include("./yarn-site.xml"),
            "yarn-site.xml:2: cannot include \"./yarn-site.xml\": it includes itself",
        ),
        (
            include("http://127.0.0.1:1/"),
            "yarn-site.xml:2: cannot include \"http://127.0.0.1:1/\": no answer from",
        ),
        (
            site("\n<property></name>"),
            "yarn-site.xml:3: malformed XML: expected 'property' tag",
        ),
        (
            "\n\n<configuration>\n<property>".into(),
            "yarn-site.xml:4: malformed XML: it ends before",
        ),
        (
            "<configuration>\r\n\r</name>".into(),
            "yarn-site.xml:3: malformed XML",
        ),
        (
            String::new(),
            "yarn-site.xml:1: malformed XML: it holds no <configuration>",
        ),
    ] {
        let error = load(&[("yarn-site.xml", text)]).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
    let warnings = load(&[("yarn-site.xml", "\n<project/>".into())])
        .unwrap()
        .load_warnings;
    assert!(
        warnings[0].ends_with("yarn-site.xml:2: expected <configuration>, found <project>"),
        "{warnings:?}"
    );
    assert!(load(&[]).unwrap_err().contains("holds none of core-site.xml"));
    let error = conf(&[("a", "TRUE "), ("b", "yes")]).get_bool("b").unwrap_err();
    assert_eq!(error.to_string(), "site.xml:3: b is \"yes\": write true or false");
}

#[test]
fn every_encoding_reads_the_same() {
    let text = |label| {
        format!(
            "<?xml version='1.0' encoding='{label}'?>\r\n{}",
            site(&property("k", "é"))
        )
    };
    let little = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let big = |text: String| text.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>();
    let latin = |text: String| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    for (case, bytes) in [
        (
            "UTF-8 with a mark",
            format!("\u{feff}{}", text("UTF-8")).into_bytes(),
        ),
        ("a blank line first", format!("\n {}", text("UTF-8")).into_bytes()),
        (
            "UTF-16 that claims UTF-8",
            little(format!("\u{feff}{}", text("UTF-8"))),
        ),
        ("UTF-16 with no mark", big(text("UTF-16"))),
        ("UTF-8 that claims UTF-16", text("UTF-16").into_bytes()),
        ("Latin-1", latin(text("ISO-8859-1"))),
    ] {
        assert_eq!(parse(bytes).unwrap().get("k").unwrap(), "é", "{case}");
    }
    assert!(
        parse(latin(text("UTF-8")))
            .unwrap_err()
            .starts_with("site.xml:3: this is not UTF-8")
    );
    let undeclared = parse(little(site(""))).unwrap_err();
    assert!(
        undeclared.contains("UTF-16 with no byte order mark"),
        "{undeclared}"
    );
    let warnings = parse(latin(text("GBK"))).unwrap().load_warnings;
    assert!(
        warnings[0].starts_with("site.xml:3: some characters cannot be decoded"),
        "{warnings:?}"
    );
    let in_a_comment = latin(text("GBK").replace('é', "v<!-- é -->"));
    assert_eq!(parse(in_a_comment).unwrap().get("k").unwrap(), "v");
}

#[test]
fn finds_the_web_servers() {
    let (host, address) = ("yarn.nodemanager.hostname", "yarn.nodemanager.webapp.address");
    for (pairs, expected) in [
        (&[][..], "http://127.0.0.1:8042/"),
        (&[(host, "node1")], "http://node1:8042/"),
        (&[(host, "::1")], "http://[::1]:8042/"),
        (&[(host, "node1"), (address, " 0.0.0.0:9 ")], "http://node1:9/"),
        (
            &[(host, "node1"), ("yarn.http.policy", "HTTPS_ONLY")],
            "https://node1:8044/",
        ),
        (
            &[(address, "${nowhere}:1")],
            "names a variable that is not defined",
        ),
        (&[(address, "node1:0")], "http://node1:0/"),
        (&[(address, "node1:port")], "write HOST:PORT"),
    ] {
        let found = conf(pairs)
            .node_manager_url()
            .map_or_else(|error| error.to_string(), String::from);
        assert!(found.ends_with(expected), "{found}");
    }
    let mut pairs = vec![
        ("yarn.resourcemanager.ha.enabled", "true"),
        ("yarn.resourcemanager.ha.rm-ids", "a,\n b"),
        ("yarn.resourcemanager.hostname.a", "one"),
    ];
    assert_eq!(conf(&pairs).resource_manager_urls().unwrap().len(), 1);
    let error = conf(&pairs).resource_managers().1.remove(0);
    assert!(
        error
            .to_string()
            .contains("lacks yarn.resourcemanager.hostname.b"),
        "{error}"
    );
    pairs.push(("yarn.resourcemanager.webapp.address.b", "two:80"));
    let urls = conf(&pairs).resource_manager_urls().unwrap();
    assert_eq!(
        urls.iter().map(|url| url.as_str()).collect::<Vec<_>>(),
        ["http://one:8088/", "http://two/"]
    );
}

/// Real clusters' files, where `YARN_SYSFS_CORPUS` names a folder of them. They are only parsed.
#[test]
fn reads_the_corpus() {
    let Some(corpus) = std::env::var_os("YARN_SYSFS_CORPUS") else {
        return eprintln!("skipped: YARN_SYSFS_CORPUS is not set");
    };
    let load =
        |name: &str| parse(fs::read(Path::new(&corpus).join("yarn-site").join(name)).unwrap()).unwrap();
    for (name, services) in [
        ("submarine-mini.xml", "mapreduce_shuffle"),
        (
            "submarine-secure.xml",
            "mapreduce_shuffle spark_shuffle timeline_collector",
        ),
        (
            "myriad-sample.xml",
            "myriad_executor mapreduce_shuffle mapr_direct_shuffle",
        ),
        ("bigtop-pseudo.xml", "mapreduce_shuffle"),
        ("ambari-hdp-2.0.1.xml", "mapreduce.shuffle"),
    ] {
        let conf = load(name);
        assert_eq!(
            conf.get_list("yarn.nodemanager.aux-services").join(" "),
            services,
            "{name}"
        );
        assert!(conf.keys().all(|key| conf.get(key).is_some()), "{name}");
    }
    assert_eq!(
        load("bigtop-pseudo.xml")
            .get_list("yarn.application.classpath")
            .len(),
        9
    );
    let myriad = load("myriad-sample.xml");
    assert_eq!(
        myriad
            .keys()
            .filter(|key| myriad.get(key) == Some(format!("${{{key}}}")))
            .count(),
        6
    );
}

proptest! {
    #[test]
    fn damaged_files_never_panic(at in 0usize..120, junk in proptest::collection::vec(any::<u8>(), 0..8)) {
        let mut bytes = format!("<?xml version='1.0' encoding='UTF-8'?>{}", site(&property("k", "v"))).into_bytes();
        bytes.splice(at..at + 1, junk);
        if let Err(error) = parse(bytes) {
            prop_assert!(error.starts_with("site.xml:"));
        }
    }

    #[test]
    fn substitution_ends(a in "[ab${}é -]{1,24}", b in "(\\$\\{[ab]\\}|x){1,8}") {
        let longest = a.len().max(b.len());
        prop_assert!(conf(&[("a", &a), ("b", &b)]).get("b").unwrap().len() <= 21 * longest);
    }

    #[test]
    fn values_round_trip(value in "[ -#%-~é\n]{1,40}") {
        let escaped = value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        prop_assert_eq!(conf(&[("k", &escaped)]).get("k"), Some(value));
    }
}
