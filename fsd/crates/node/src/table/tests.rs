use yarn_sysfs_client::Member;
use yarn_sysfs_client::wire::members::UnreadyCause;

use super::*;

fn holder(pid: u32) -> Holder {
    Holder {
        pid,
        started: 1,
        boot: "boot".into(),
    }
}

fn joiner(pid: u32, index: Option<u32>, keep: bool) -> Change {
    let member = Member {
        component: "my_web".into(),
        index,
        ..Member::default()
    };
    let row = Row {
        key: pid.to_string().into(),
        holder: Some(holder(pid)),
        member: Some(member),
        keep,
        ..Row::default()
    };
    Change::Join {
        row: row.into(),
        keep_readiness: false,
    }
}

fn make(table: &mut Table, node: &str, change: Change) -> Result<Outcome, RefusalKind> {
    let (app, listed) = ("shop".parse().unwrap(), Listed::default());
    let rules = Rules {
        app: &app,
        now: 100,
        max_members: 4,
        max_addresses: 2,
        listed: &listed,
    };
    let (outcome, edits) = table
        .decide(&node.into(), &change, &rules)
        .map_err(|refusal| refusal.kind)?;
    edits.iter().for_each(|edit| table.apply(edit));
    Ok(outcome)
}

fn index(outcome: Result<Outcome, RefusalKind>) -> Result<u32, RefusalKind> {
    match outcome? {
        Outcome::Joined(member) => Ok(member.index.unwrap()),
        other => panic!("{other:?}"),
    }
}

fn state(table: &Table, instance: &str) -> String {
    table.member(instance).unwrap().1.member.clone().unwrap().state
}

fn address(name: &str, host: &str, timestamp: Option<u64>, owner: Option<u32>) -> Change {
    let owner = owner.map(|pid| Row {
        key: "owner".into(),
        holder: Some(holder(pid)),
        ..Row::default()
    });
    let (name, host) = (name.parse().unwrap(), host.into());
    Change::SetAddress(
        NewAddress {
            name,
            host,
            port: 1,
            attempt: None,
            timestamp,
            if_absent: false,
            owner,
        }
        .into(),
    )
}

#[test]
fn an_index_is_the_lowest_free_one_and_never_changes() {
    let table = &mut Table::default();
    assert_eq!(index(make(table, "a", joiner(1, Some(1), false))), Ok(1));
    assert_eq!(index(make(table, "b", joiner(1, None, false))), Ok(0));
    assert_eq!(index(make(table, "b", joiner(1, None, false))), Ok(0));
    assert_eq!(
        index(make(table, "b", joiner(1, Some(5), false))),
        Err(RefusalKind::Taken)
    );
    assert_eq!(
        index(make(table, "b", joiner(2, Some(1), false))),
        Err(RefusalKind::Taken)
    );
    assert_eq!(index(make(table, "b", joiner(2, None, false))), Ok(2));
    assert_eq!(index(make(table, "b", joiner(3, None, false))), Ok(3));
    assert_eq!(
        index(make(table, "b", joiner(4, None, false))),
        Err(RefusalKind::Limit)
    );
    let hostname = table
        .member("my_web-3")
        .unwrap()
        .1
        .member
        .clone()
        .unwrap()
        .hostname;
    assert_eq!(hostname.as_deref(), Some("my-web-3"));
}

#[test]
fn a_kept_member_stays_until_another_that_is_kept_takes_its_place() {
    let table = &mut Table::default();
    make(table, "a", joiner(1, None, true)).unwrap();
    make(table, "a", Change::End(vec![holder(1)])).unwrap();
    assert_eq!(state(table, "my_web-0"), "STOPPED");
    assert_eq!(
        index(make(table, "b", joiner(2, Some(0), false))),
        Err(RefusalKind::Taken)
    );
    assert_eq!(index(make(table, "b", joiner(2, None, false))), Ok(1));
    assert_eq!(index(make(table, "b", joiner(3, None, true))), Ok(0));
    assert_eq!(
        (table.rows().len(), state(table, "my_web-0").as_str()),
        (2, "READY")
    );
    let remove = || Change::RemoveStopped("my_web-0".into());
    assert_eq!(make(table, "a", remove()), Err(RefusalKind::NotFound));
    make(table, "b", Change::End(vec![holder(3)])).unwrap();
    assert_eq!(make(table, "a", remove()), Ok(Outcome::Done));
}

#[test]
fn a_member_is_ready_only_when_every_cause_has_gone() {
    let table = &mut Table::default();
    make(table, "a", joiner(1, None, false)).unwrap();
    let set = |cause, detail: Option<&str>| Change::SetUnready {
        key: "1".into(),
        holder: Some(holder(1)),
        cause,
        detail: detail.map(Into::into),
    };
    make(table, "a", set(UnreadyCause::Paused, Some(""))).unwrap();
    make(table, "a", set(UnreadyCause::Own, None)).unwrap();
    make(table, "a", joiner(1, None, false)).unwrap();
    assert_eq!(state(table, "my_web-0"), "RUNNING_BUT_UNREADY");
    make(table, "a", set(UnreadyCause::Paused, None)).unwrap();
    assert_eq!(state(table, "my_web-0"), "READY");
}

#[test]
fn a_later_address_wins_whatever_the_clock_says_and_goes_only_with_its_own_owner() {
    let table = &mut Table::default();
    make(table, "a", address("db", "future", Some(9000), None)).unwrap();
    assert_eq!(
        make(table, "a", address("db", "old", Some(5), None)),
        Err(RefusalKind::StaleAddress)
    );
    make(table, "a", address("db", "later", None, Some(7))).unwrap();
    make(table, "b", address("ui", "other", None, Some(7))).unwrap();
    assert_eq!(
        make(table, "b", address("third", "h", None, None)),
        Err(RefusalKind::Limit)
    );
    assert_eq!(
        make(table, "b", address("ui", "two\nlines", None, None)),
        Err(RefusalKind::Invalid)
    );

    let stored: Table =
        serde_json::from_value(serde_json::to_value(table.renamed("a".into())).unwrap()).unwrap();
    assert_eq!(stored.edits(), table.edits());

    make(table, "b", Change::End(vec![holder(7)])).unwrap();
    let hosts: Vec<_> = table.addresses().map(|it| it.address.host.as_str()).collect();
    assert_eq!(hosts, ["later"]);
}
