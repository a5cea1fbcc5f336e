//! A follower's side of one leader's updates: it keeps the last news of each application, to apply deltas to.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use yarn_sysfs_client::ApplicationId;

use super::protocol::{self, AppNews, Bases, Delta, News, Update};
use super::replica::SealedNews;

/// For all of one answer, packed or not.
pub(super) const MAX_NEWS_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct NewsReader {
    /// The cursor and the JSON that it names.
    last: BTreeMap<ApplicationId, (String, Vec<u8>)>,
    /// After a damaged update, the next answer is asked for with no deltas.
    wants_no_deltas: bool,
}

impl NewsReader {
    /// Takes each application of a request, with the digest of its document.
    pub fn bases(
        &mut self,
        documents: BTreeMap<ApplicationId, Option<String>>,
    ) -> BTreeMap<ApplicationId, Bases> {
        self.last.retain(|id, _| documents.contains_key(id));
        let news = |id| self.last.get(&id).map(|(cursor, _)| cursor.clone());
        let bases = documents.into_iter().map(|(id, document)| {
            (
                id,
                Bases {
                    news: news(id),
                    document,
                },
            )
        });
        bases.filter(|_| !self.wants_no_deltas).collect()
    }

    /// Each application's news, and the delta of its document. It blocks.
    pub fn read(
        &mut self,
        News { apps, updates }: News,
    ) -> Result<Vec<(ApplicationId, AppNews, Option<Delta>)>> {
        let mut all: Vec<_> = apps
            .into_iter()
            .map(|(id, news)| (id, self.keep(id, news), None))
            .collect();
        let mut room = MAX_NEWS_BYTES;
        self.wants_no_deltas = true;
        for (id, update) in updates {
            let news = self
                .unpack(id, &update, &mut room)
                .with_context(|| format!("the news of {id} is damaged"))?;
            all.push((id, news, update.document));
        }
        self.wants_no_deltas = false;
        Ok(all)
    }

    /// News that was too large for an update came plain, and is the base of the next.
    fn keep(&mut self, id: ApplicationId, mut news: AppNews) -> AppNews {
        let cursor = std::mem::take(&mut news.cursor);
        let sealed = SealedNews::new(news);
        // Another release may write the same news in other bytes.
        if sealed.news.cursor == cursor {
            self.last.insert(id, (cursor.clone(), sealed.content.into()));
        }
        AppNews {
            cursor,
            ..sealed.news
        }
    }

    fn unpack(&mut self, id: ApplicationId, update: &Update, room: &mut usize) -> Result<AppNews> {
        let base = self
            .last
            .remove(&id)
            .filter(|_| update.news.base.is_some())
            .unwrap_or_default()
            .1;
        let content = update.news.apply(&base, *room)?;
        *room -= content.len();
        ensure!(protocol::cursor(&content) == update.cursor, "it fails its digest");
        let news = serde_json::from_slice(&content)
            .ok()
            .context("it is not the JSON of news")?;
        self.last.insert(id, (update.cursor.clone(), content));
        Ok(AppNews {
            cursor: update.cursor.clone(),
            ..news
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_news_is_the_base_of_the_next_delta() {
        let (id, sealed) = ("application_1_0001".parse().unwrap(), SealedNews::default());
        let mut reader = NewsReader::default();
        reader
            .read(News {
                apps: [(id, sealed.news.clone())].into(),
                ..News::default()
            })
            .unwrap();
        assert_eq!(
            reader.bases([(id, None)].into())[&id].news,
            Some(sealed.news.cursor)
        );
        assert_eq!(reader.last[&id].1, sealed.content);
    }
}
