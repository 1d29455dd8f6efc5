// Keeps a copy of the Sources, by asking each second for what has changed.

export const sources = new Map();
export const GROUPS = {
  error: "failing",
  attention: "need attention",
  processing: "in progress",
  suspended: "suspended",
  ready: "ready",
};
const RANKS = Object.fromEntries(Object.keys(GROUPS).map((group, rank) => [group, rank]));
export const worstFirst = (a, b) => RANKS[a.group] - RANKS[b.group] || (a.id < b.id ? -1 : 1);

export async function ask(path, seconds = 10) {
  const answer = await fetch(`api/sources${path}`, { signal: AbortSignal.timeout(seconds * 1000) });
  if (answer.status === 401) location.reload();
  if (!answer.ok) throw new Error((await answer.text()).slice(0, 200).trim());
  return answer.json();
}

// Changes the copy, and gives the ids that were touched. An unchanged row stays the same object.
function merge({ whole, rows, removed }) {
  const listed = new Set(rows.map((row) => row.id));
  const gone = whole ? [...sources.keys()].filter((id) => !listed.has(id)) : removed;
  for (const id of gone) sources.delete(id);
  for (const row of rows) if (JSON.stringify(row) !== JSON.stringify(sources.get(row.id))) sources.set(row.id, row);
  return new Set([...gone, ...listed]);
}

export async function follow(heard, lost) {
  for (let cursor = "", first = true; ; first = false) {
    if (first || !document.hidden) {
      await ask(`?since=${cursor}`).then((news) => {
        cursor = news.cursor;
        heard(news, news.loaded ? merge(news) : new Set());
      }, lost).catch(reportError);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
