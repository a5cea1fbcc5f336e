//! The rules of members and addresses: which edits a change makes, or why it is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use imbl::OrdMap;
use yarn_sysfs_client::wire::members::UnreadyCause;
use yarn_sysfs_client::{Address, AppId, Endpoint};

use super::change::{Change, NewAddress, Outcome, Refusal, RefusalKind};
use super::data::{Edit, Table};
use super::row::{NodeName, Row, RowId, TableAddress};

pub struct Rules<'a> {
    pub app: &'a AppId,
    /// Milliseconds since the epoch.
    pub now: u64,
    pub max_members: usize,
    pub max_addresses: usize,
    pub listed: &'a Listed,
}

/// The instances that the published document lists, by component and index, each with its container.
#[derive(Debug, Default)]
pub struct Listed(pub BTreeMap<String, BTreeMap<u32, Option<String>>>);

type Decision = Result<(Outcome, Vec<Edit>), Refusal>;

impl Table {
    /// `node` is the one that asks. Whatever it sent, the edits are safe to show.
    pub fn decide(&self, node: &NodeName, change: &Change, rules: &Rules<'_>) -> Decision {
        let (outcome, edits) = match change {
            Change::Join { row, keep_readiness } => self.join(node, row, *keep_readiness, rules)?,
            Change::RemoveStopped(instance) => self.remove_stopped(instance, rules)?,
            Change::SetAddress(new) => self.set_address(node, new, rules)?,
            Change::RemoveAddress(name) if self.address(name).is_none() => {
                let absent = format!("{} has no address called {name}", rules.app);
                return Err(RefusalKind::NotFound.because(absent));
            }
            Change::RemoveAddress(name) => (Outcome::Done, vec![Edit::RemoveAddress(name.clone())]),
            fact => (Outcome::Done, self.edits_of_fact(node, fact)),
        };
        for edit in &edits {
            edit.check(rules.app)
                .map_err(|fault| RefusalKind::Invalid.because(fault))?;
        }
        Ok((outcome, edits))
    }

    /// The edits that show `fact`. Empty if the change is not a fact, or if the table already shows it.
    pub fn edits_of_fact(&self, node: &NodeName, fact: &Change) -> Vec<Edit> {
        let find = |key| self.row(&row_id(node, key));
        match fact {
            Change::End(holders) => {
                let holders: BTreeSet<_> = holders.iter().collect();
                self.edits_to_end(node, |row| {
                    row.holder.as_ref().is_some_and(|it| holders.contains(it))
                })
            }
            Change::Leave(key) => Vec::from_iter(find(key).map(|_| Edit::RemoveRow(row_id(node, key)))),
            Change::SetUnready {
                key,
                holder,
                cause,
                detail,
            } => {
                let Some(row) = find(key).filter(|row| row.holder == *holder && !row.is_stopped()) else {
                    return Vec::new();
                };
                let mut new = Row::clone(row);
                new.set_unready(*cause, detail.as_deref());
                Vec::from_iter((new != **row).then(|| Edit::PutRow(node.clone(), new.into())))
            }
            Change::MasterAddress(address) => {
                let present = self.address(&address.name);
                let is_news = present.is_none_or(|present| address.is_newer_than(&present.address));
                Vec::from_iter(is_news.then(|| put_address((**address).clone(), None, present)))
            }
            _ => Vec::new(),
        }
    }

    /// Takes away the rows of `node` whose processes have ended, or stops those that are kept.
    pub fn edits_to_end(&self, node: &NodeName, has_ended: impl Fn(&Row) -> bool) -> Vec<Edit> {
        let ended = self
            .rows_of(node)
            .filter(|(_, row)| has_ended(row) && !row.is_stopped());
        let end = |(id, row): (&RowId, &Arc<Row>)| match row.remains() {
            Some(stopped) => Edit::PutRow(node.clone(), stopped.into()),
            None => Edit::RemoveRow(id.clone()),
        };
        ended.map(end).collect()
    }

    fn join(&self, node: &NodeName, row: &Row, keep_readiness: bool, rules: &Rules<'_>) -> Decision {
        let mut row = row.clone();
        let id = row_id(node, &row.key);
        let earlier = self.row(&id);
        let index = self.index_for(&id, &row, rules)?;
        let Some(member) = &mut row.member else {
            return Err(RefusalKind::Invalid.because("a join names no member"));
        };
        let instance = format!("{}-{index}", member.component);
        if earlier.is_none() && self.member(&instance).is_none() {
            self.check_room_for_row(rules)?;
        }
        member.index = Some(index);
        member.hostname.get_or_insert_with(|| host_name_of(&instance));
        member.instance = Some(instance);
        if let Some(earlier) = earlier.filter(|earlier| earlier.holder == row.holder) {
            let mut causes = earlier.unready.clone();
            if !keep_readiness {
                causes.remove(&UnreadyCause::Own);
                causes.append(&mut row.unready);
            }
            row.unready = causes;
        }
        row.update_state();
        let joined = row.member.clone().unwrap_or_default();
        Ok((
            Outcome::Joined(joined.into()),
            vec![Edit::PutRow(node.clone(), row.into())],
        ))
    }

    fn index_for(&self, id: &RowId, new: &Row, rules: &Rules<'_>) -> Result<u32, Refusal> {
        let Some(member) = &new.member else {
            return Ok(0);
        };
        let component = &member.component;
        let taken = |why: String| Err(RefusalKind::Taken.because(why));
        let earlier = self.row(id).and_then(|row| Some((row, row.place()?.1)));
        match (earlier, member.index) {
            (Some((_, held)), None) => return Ok(held),
            (Some((_, held)), Some(wanted)) if held == wanted => return Ok(held),
            (Some((row, held)), Some(_)) if row.holder == new.holder => {
                return taken(format!(
                    "this process is already {component}-{held}, and an index never changes"
                ));
            }
            _ => {}
        }

        let no_places = OrdMap::new();
        let places = self.places_of(component).unwrap_or(&no_places);
        let is_stopped = |id: &RowId| self.row(id).is_some_and(|row| row.is_stopped());
        if let Some(wanted) = member.index {
            return match places.get(&wanted) {
                None => Ok(wanted),
                Some(other) if is_stopped(other) && new.keep => Ok(wanted),
                Some(other) if is_stopped(other) => taken(format!(
                    "{component}-{wanted} is kept; join with --keep, or drop it with `yarn-sysfs member remove`"
                )),
                Some(_) => taken(format!("{component}-{wanted} is already a member")),
            };
        }

        let no_instances = BTreeMap::new();
        let listed = rules.listed.0.get(component).unwrap_or(&no_instances);
        let is_open = |index: &u32| {
            places
                .get(index)
                .is_none_or(|other| new.keep && is_stopped(other))
        };
        let is_own = |container: &Option<String>| container.is_some() && *container == new.container;
        if let Some((index, _)) = listed.iter().find(|(index, it)| is_own(it) && is_open(index)) {
            return Ok(*index);
        }
        if new.keep
            && let Some((index, _)) = places.iter().find(|(_, other)| is_stopped(other))
        {
            return Ok(*index);
        }
        Ok(lowest_free(places, listed))
    }

    fn check_room_for_row(&self, rules: &Rules<'_>) -> Result<(), Refusal> {
        if self.rows().len() < rules.max_members {
            return Ok(());
        }
        Err(past_limit(
            "another member of",
            rules.app,
            rules.max_members,
            "members",
        ))
    }

    fn remove_stopped(&self, instance: &str, rules: &Rules<'_>) -> Decision {
        match self.member(instance) {
            Some((id, row)) if row.is_stopped() => Ok((Outcome::Done, vec![Edit::RemoveRow(id.clone())])),
            _ => {
                let absent = format!("{} has no stopped member called {instance:.140?}", rules.app);
                Err(RefusalKind::NotFound.because(absent))
            }
        }
    }

    fn set_address(&self, node: &NodeName, new: &NewAddress, rules: &Rules<'_>) -> Decision {
        let Endpoint { host, port } =
            Endpoint::new(&new.host, new.port).map_err(|error| RefusalKind::Invalid.because(error))?;
        let entry = self.address(&new.name);
        let present = entry.map(|entry| &entry.address);
        let attempt_id = new
            .attempt
            .or(present.map(|it| it.attempt_id))
            .unwrap_or_default();
        let just_after = present
            .filter(|it| it.attempt_id == attempt_id)
            .map(|it| it.timestamp.saturating_add(1));
        let address = Address {
            name: new.name.clone(),
            app_id: rules.app.clone(),
            attempt_id,
            host,
            port,
            timestamp: new
                .timestamp
                .unwrap_or(rules.now.max(just_after.unwrap_or_default())),
        };
        let owner = new.owner.as_ref().map(|row| row_id(node, &row.key));

        if let Some(TableAddress {
            address: present,
            owner: present_owner,
            ..
        }) = entry
        {
            let (name, endpoint) = (&present.name, present.endpoint());
            // The caller may be repeating a request whose reply was lost.
            let is_repeat = *present == address || new.if_absent && endpoint == address.endpoint();
            if is_repeat && *present_owner == owner {
                return Ok((Outcome::Address(present.clone().into()), Vec::new()));
            }
            if new.if_absent {
                return Err(RefusalKind::Taken.because(format!("the address {name} is already {endpoint}")));
            }
            if !address.is_newer_than(present) {
                return Err(RefusalKind::StaleAddress.because(format!(
                    "the address is stale: {name} is already {endpoint} from attempt {} at timestamp {}",
                    present.attempt_id, present.timestamp
                )));
            }
        } else if self.addresses().len() >= rules.max_addresses {
            return Err(past_limit(
                "another address for",
                rules.app,
                rules.max_addresses,
                "addresses",
            ));
        }

        let mut edits = Vec::new();
        if let Some((row, id)) = new.owner.as_ref().zip(owner.as_ref())
            && self.row(id).is_none()
        {
            self.check_room_for_row(rules)?;
            let row = Row {
                member: None,
                ..row.clone()
            };
            edits.push(Edit::PutRow(node.clone(), row.into()));
        }
        edits.push(put_address(address.clone(), owner, entry));
        Ok((Outcome::Address(address.into()), edits))
    }
}

fn row_id(node: &NodeName, key: &Arc<str>) -> RowId {
    RowId {
        node: node.clone(),
        key: key.clone(),
    }
}

fn put_address(address: Address, owner: Option<RowId>, replaced: Option<&TableAddress>) -> Edit {
    let extra = replaced.map(|it| it.extra.clone()).unwrap_or_default();
    Edit::PutAddress(
        TableAddress {
            address,
            owner,
            extra,
        }
        .into(),
    )
}

fn past_limit(subject: &str, app: &AppId, limit: usize, key: &str) -> Refusal {
    RefusalKind::Limit.because(format!(
        "{subject} {app} is past the limit of {limit} (limits.{key})"
    ))
}

/// The lowest index that neither a member nor the document has.
fn lowest_free<A, B>(places: &OrdMap<u32, A>, listed: &BTreeMap<u32, B>) -> u32 {
    // While a crowd joins there are no holes, and then no search is needed.
    let has_no_holes = places
        .get_max()
        .is_some_and(|(last, _)| *last as usize == places.len() - 1);
    let first = if has_no_holes { places.len() as u32 } else { 0 };
    let mut held = places.range(first..).map(|(index, _)| index).peekable();
    (first..)
        .find(|index| held.next_if(|held| *held == index).is_none() && !listed.contains_key(index))
        .expect("members are limited")
}

/// A component's name may have characters that resolvers refuse in a host name.
fn host_name_of(instance: &str) -> String {
    const LONGEST_LABEL: usize = 63;
    let valid = instance.replace('_', "-");
    let label = |label: &str| {
        // The end is kept, since it has the index.
        let end = label
            .get(label.len().saturating_sub(LONGEST_LABEL)..)
            .unwrap_or(label);
        end.trim_matches('-').to_owned()
    };
    let labels: Vec<_> = valid
        .split('.')
        .map(label)
        .filter(|label| !label.is_empty())
        .collect();
    labels.join(".")
}
