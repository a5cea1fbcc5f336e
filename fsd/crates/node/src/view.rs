//! Announces the files of one view. Every function here blocks.

use std::sync::Arc;

use bytes::Bytes;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::AppId;
use yarn_sysfs_tree::Entries;

use crate::context::Context;
use crate::error::NodeError;
use crate::membership::{ChangedFiles, Membership};
use crate::render;
use crate::state::ViewLock;

/// What to announce, beside the node's files and `containers/` if those are behind.
pub enum Part {
    /// Nothing more. This alone needs no application lock, so a stalled disk does not hold it up.
    Unstored,
    Addresses,
    Sync,
    /// All of their files, unless it is known which have changed.
    Members(Arc<Membership>, Option<ChangedFiles>),
    /// With the whole view, if that is dirty.
    Service(Option<Bytes>, Membership),
}

impl Part {
    fn membership(&self) -> Option<&Membership> {
        match self {
            Self::Members(membership, _) => Some(membership),
            Self::Service(_, membership) => Some(membership),
            Self::Unstored | Self::Addresses | Self::Sync => None,
        }
    }
}

/// Returns false, and does nothing, if the view is dirty and `part` does not bring its document.
pub fn announce(context: &Context, id: &AppId, part: Part) -> Result<bool, NodeError> {
    let view_lock = context.with_entry(id, |entry| entry.view_lock.clone())?;
    let _view = lock(&view_lock);
    let Some((patch, generation)) = render(context, id, &view_lock, part)? else {
        return Ok(false);
    };
    if !patch.is_empty() {
        context
            .sink
            .apply(patch)
            .inspect_err(|_| context.mark_dirty(id))?;
    }
    context.with_entry(id, |entry| entry.generation = generation)?;
    Ok(true)
}

/// Makes views that the tree lacks, in one announcement. They have no readers, so none can hold up the others.
pub fn create(context: &Context, views: Vec<(&AppId, Part)>) -> Result<(), NodeError> {
    let view_locks = views
        .iter()
        .map(|(id, _)| context.with_entry(id, |entry| entry.view_lock.clone()));
    let view_locks = view_locks.collect::<Result<Vec<_>, _>>()?;
    let _views: Vec<_> = view_locks.iter().map(|view_lock| lock(view_lock)).collect();
    let (mut patches, mut rendered) = (Entries::new(), Vec::new());
    for ((id, part), view_lock) in views.into_iter().zip(&view_locks) {
        if let Ok(Some((patch, generation))) = render(context, id, view_lock, part) {
            patches.extend(patch);
            rendered.push((id, generation));
        }
    }
    context
        .sink
        .apply(patches)
        .inspect_err(|_| rendered.iter().for_each(|(id, _)| context.mark_dirty(id)))?;
    rendered
        .into_iter()
        .try_for_each(|(id, generation)| context.with_entry(id, |entry| entry.generation = generation))
}

/// The patch, and the generation of the node's files in it. The caller holds `view_lock`.
fn render(
    context: &Context,
    id: &AppId,
    view_lock: &ViewLock,
    part: Part,
) -> Result<Option<(Entries, u64)>, NodeError> {
    let mut state = context.state();
    let (generation, node_files) = (state.generation, state.node_files.clone());
    let entry = state
        .apps
        .get_mut(id)
        .ok_or_else(|| NodeError::NoSuchApp(id.clone()))?;
    let is_whole = entry.is_dirty;
    let is_same_view = Arc::ptr_eq(&entry.view_lock, view_lock);
    if !is_same_view || is_whole && !matches!(part, Part::Service(..)) {
        return Ok(None);
    }
    // The marks are cleared first, so that one which is set during the announcement is not lost.
    entry.is_dirty = false;
    let mut containers_were_dirty = std::mem::take(&mut entry.containers_are_dirty);
    if let Some(membership) = part.membership() {
        let former = std::mem::replace(&mut entry.identities, membership.identities.clone());
        let differs = |id: &String| former.get(id) != entry.identities.get(id);
        containers_were_dirty |= former != entry.identities && entry.containers.keys().any(differs);
        let hosts = entry.needs_hosts().then(|| membership.hosts.to_bytes());
        containers_were_dirty |= hosts != entry.hosts;
        entry.hosts = hosts;
    }
    let hosts = entry.hosts.clone().unwrap_or_default();
    let containers = (is_whole || containers_were_dirty).then(|| entry.containers.clone());
    let identities = entry.identities.clone();
    let has_old_node_files = entry.generation != generation;
    let record = entry.content.record.clone();
    drop(state);

    let is_sync = matches!(part, Part::Sync);
    let mut files = Entries::new();
    if is_whole || has_old_node_files {
        files.extend(render::node_files(&node_files));
    }
    if is_whole || matches!(part, Part::Addresses) {
        files.extend(render::addresses(&record.table.plain_addresses()));
    }
    files.extend(
        containers
            .iter()
            .flat_map(|containers| render::containers(containers, &identities, &hosts)),
    );
    match part {
        Part::Service(document, membership) => files.extend(render::service(document, &membership)),
        Part::Members(membership, changed) => files.extend(render::members(&membership, changed.as_ref())),
        Part::Unstored | Part::Addresses | Part::Sync => {}
    }
    if is_whole || is_sync {
        files.extend(render::sync(record.stale_since));
    }
    let patch = match is_whole {
        true => render::app(id, &record.owner(), files),
        false if files.is_empty() => files,
        false => render::in_view(id, files),
    };
    Ok(Some((patch, generation)))
}

/// Takes a removed application out of the tree, if it is still there.
pub fn clear(context: &Context, id: &AppId) -> Result<(), NodeError> {
    let Some(view_lock) = context.state().removed.get(id).cloned() else {
        return Ok(());
    };
    let _view = lock(&view_lock);
    context
        .sink
        .apply(render::removal(id))
        .inspect_err(|_| context.repair.notify_one())?;
    context.state().removed.remove(id);
    Ok(())
}
