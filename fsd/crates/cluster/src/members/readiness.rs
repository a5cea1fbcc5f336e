//! Whether this node's members are ready, and why not.

use std::time::Duration;

use yarn_sysfs_client::AppId;
use yarn_sysfs_client::wire::members::{Readiness, UnreadyCause, UnreadyMember};
use yarn_sysfs_node::table::{Change, Row};
use yarn_sysfs_node::{Caller, Writer};

use super::error::MemberError;
use super::joining::Members;
use super::requester::Requester;

/// How long a stop or a pause waits for other nodes to hear of it.
const BRIEF_WAIT: Duration = Duration::from_secs(1);

impl Members {
    pub async fn set_ready(
        &self,
        requester: &Requester,
        id: &AppId,
        instance: &str,
        Readiness { ready, cause, detail }: Readiness,
    ) -> Result<(), MemberError> {
        let row = self.own_member(requester, id, instance).await?;
        let fact = set_unready(&row, cause, (!ready).then(|| detail.unwrap_or_default()));
        match cause {
            UnreadyCause::Own => self.change(requester, id, None, fact).await.map(drop),
            _ => Ok(self
                .tables
                .report(requester.caller.writer(), id, fact, BRIEF_WAIT)
                .await?),
        }
    }

    /// Makes a container's members unready. A stop goes on whatever happens here.
    pub async fn mark_stopping(&self, id: &AppId, container: &str) {
        let Some(app) = self.node.app(id) else { return };
        let is_in_it = |row: &Row| row.member.is_some() && row.container.as_deref() == Some(container);
        let mark = async |row: &Row| {
            let fact = set_unready(row, UnreadyCause::Stopping, Some(String::new()));
            if let Err(error) = self.tables.report(Writer::Admin, id, fact, BRIEF_WAIT).await {
                tracing::warn!(app = %id, container, %error, "a member that is stopping may still be listed as ready");
            }
        };
        let marks: Vec<_> = app
            .table
            .own_rows()
            .filter(|row| is_in_it(row))
            .map(|row| mark(row))
            .collect();
        // A view that a stopped reader blocks would take far longer.
        tokio::time::timeout(BRIEF_WAIT * 2, futures_util::future::join_all(marks))
            .await
            .ok();
    }

    /// The live members on this node that are not listed as ready, as far as `caller` may see them.
    pub fn unready(&self, caller: &Caller) -> Vec<UnreadyMember> {
        let mut all = Vec::new();
        for app in self.node.apps_visible_to(*caller) {
            let describe = |row: &Row, reason: String| UnreadyMember {
                app: app.id.to_string(),
                instance: row.instance().unwrap_or_default().into(),
                container: row.container.clone(),
                reason,
            };
            let unready = app.table.own_rows().filter(|row| !row.unready.is_empty());
            all.extend(unready.map(|row| describe(row, reasons(row))));
            for evicted in self.tables.evicted(&app.id) {
                let reason = format!(
                    "it is no longer a member: while YARN had lost this node, {}",
                    evicted.reason
                );
                all.push(describe(&evicted.row, reason));
            }
        }
        all
    }
}

fn set_unready(row: &Row, cause: UnreadyCause, detail: Option<String>) -> Change {
    Change::SetUnready {
        key: row.key.clone(),
        holder: row.holder.clone(),
        cause,
        detail,
    }
}

fn reasons(row: &Row) -> String {
    let reason = |(cause, detail): (&UnreadyCause, &String)| match cause {
        _ if !detail.is_empty() => detail.clone(),
        UnreadyCause::Stopping => "it is stopping".into(),
        UnreadyCause::Paused => "it is paused".into(),
        UnreadyCause::NoAddress => "it has no address yet".into(),
        UnreadyCause::Own => "neither it nor its check has said that it is ready".into(),
    };
    row.unready.iter().map(reason).collect::<Vec<_>>().join("; ")
}
