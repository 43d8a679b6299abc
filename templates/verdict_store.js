// Each verdict or note is an entry, which stays in this browser until the database has it, by a download or through
// `vadscan report --serve`. vadscan/core/verdict.py merges entries. This shows its result, under the unsent ones.

const verdictStore = (() => {
  const RETRY_MS = 3000;
  const TIMEOUT_MS = 15000;
  const subscribers = [];
  const cardPeaks = Object.fromEntries(
    data.cards.map(({ id, entry }) => [id, [entry.video, entry.peak_s, entry.cause]]),
  );
  let stored = data.verdicts;
  let states = new Map();
  let failure = "";
  let retryTimer = null;
  let isSending = false;
  let needsResend = false;
  let hasEdited = false;

  const toFile = () => ({ format: 2, archive: data.archive, verdicts: outbox.list() });
  const toReference = ({ id = "", decided }) => [id, decided];
  const getState = (card) => states.get(card.id) ?? { live: [], notes: [], verdict: null };

  function findCard(entry) {
    const isAt = (video, peak) =>
      data.cards.find(
        ({ entry: other }) =>
          other.peak_s === peak &&
          other.cause === (entry.cause ?? "") &&
          (video === undefined ? other.fingerprint === entry.fingerprint : other.video === video),
      );
    const hasSubject = ({ entry: other }) =>
      entry.replaces && `${other.replaces},${other.cause}` === `${entry.replaces},${entry.cause}`;
    return entry.card in cardPeaks
      ? { id: entry.card }
      : (isAt(entry.video, entry.peak_s) ?? data.cards.find(hasSubject));
  }

  // A change from a page of format 1 has no id. It holds both values, and in `was` those that it replaced.
  function overlayLegacyChange(live, change) {
    const { was = { verdict: null, note: "" }, verdict, note } = change;
    const [setsVerdict, setsNote] = [verdict !== was.verdict, note !== was.note];
    const isReplaced = (entry) =>
      entry.verdict ? setsVerdict : setsNote && `\n${was.note.trim()}\n`.includes(`\n${entry.note.trim()}\n`);
    return [
      ...live.filter((entry) => !isReplaced(entry)),
      { ...change, verdict: setsVerdict ? verdict : null, note: null },
      { ...change, verdict: null, note: setsNote ? note : "" },
    ];
  }

  function overlayEntry(live, unsent) {
    const isReplaced = (entry) =>
      entry.id === unsent.id ||
      (!entry.verdict === (unsent.note !== null) &&
        unsent.supersedes.some(([id, decided]) => decided === entry.decided && (!id || id === entry.id)));
    return [...live.filter((entry) => !isReplaced(entry)), unsent];
  }

  function updateStates() {
    outbox.acknowledge(stored.flatMap(({ entries }) => entries));
    states = new Map(
      stored.map(({ card, replaces, verdict, entries }) => [
        card,
        { replaces, verdict, live: entries.filter(({ live }) => live) },
      ]),
    );
    for (const unsent of outbox.list()) {
      const card = findCard(unsent);
      if (!card) continue;
      const state = getState(card);
      const live = (unsent.id ? overlayEntry : overlayLegacyChange)(state.live, unsent).filter(
        ({ verdict, note }) => verdict || note?.trim(),
      );
      live.sort((a, b) => a.decided - b.decided);
      states.set(card.id, {
        ...state,
        live,
        verdict: live.findLast(({ verdict }) => verdict)?.verdict ?? null,
        isUnsaved: true,
      });
    }
    for (const state of states.values()) state.notes = state.live.filter(({ note }) => note);
    showStatus();
  }

  function refresh() {
    updateStates();
    for (const subscriber of subscribers) subscriber();
  }

  function showStatus() {
    const count = new Set(outbox.list().map((entry) => `${entry.fingerprint} ${entry.peak_s} ${entry.cause}`)).size;
    const storageText = outbox.isPersistent ? "only in this browser" : "lost if this page closes";
    let text = isServed && hasEdited ? "Saved." : "";
    if (count && isServed)
      text = failure
        ? `Not saved: ${failure}. ${pluralize(count, "verdict")}, ${storageText}, will be sent when it can be.`
        : "Saving…";
    else if (count)
      text = `${pluralize(count, "verdict")}, ${storageText}. Download, then run: vadscan report --verdicts FILE`;
    getElement("saving").textContent = text;
    getElement("saving").classList.toggle("warning", Boolean(count && failure));
    getElement("download").hidden = !count || (isServed && !failure);
  }

  // Returns why some of `file` was not stored, or "".
  async function postFile(file) {
    const result = await postJson(
      "verdicts",
      { ...file, card_peaks: cardPeaks },
      { signal: AbortSignal.timeout(TIMEOUT_MS) },
    );
    stored = result.verdicts;
    return result.unknown_count ? "the footage is no longer known" : "";
  }

  // One request at a time, so that an older answer never replaces a newer one.
  async function sync() {
    clearTimeout(retryTimer);
    needsResend = isSending;
    if (isSending) return;
    isSending = true;
    failure = await postFile(toFile()).catch((error) => {
      if (outbox.list().length) retryTimer = setTimeout(sync, RETRY_MS);
      return error.message;
    });
    isSending = false;
    refresh();
    if (needsResend) sync();
  }

  const importFile = (file) =>
    postFile(file)
      .catch((error) => error.message)
      .finally(sync);

  // `values` has a `verdict` or a `note`. Passing an earlier result as `previous` revises that entry.
  function addEntry(card, values, { previous, supersedes = [] } = {}) {
    const { replaces = card.entry.replaces, live } = getState(card);
    // A verdict must be later than those that it overrules, even if their authors' clocks are ahead.
    const previousEntries = [previous, ...("verdict" in values ? live.filter(({ verdict }) => verdict) : [])];
    const entry = {
      ...card.entry,
      card: card.id,
      replaces: previous?.replaces ?? replaces,
      verdict: null,
      note: null,
      ...values,
      id: previous?.id ?? createId(),
      supersedes: supersedes.map(toReference),
      author: author.id,
      author_name: author.name,
      decided: Math.max(Date.now() / 1000, ...previousEntries.map((other) => (other?.decided ?? 0) + 0.001)),
    };
    outbox.add(entry);
    hasEdited = true;
    updateStates();
    return entry;
  }

  function flush() {
    refresh();
    if (isServed) sync();
  }

  function start() {
    if (!data.archive) return;
    flush();
    outbox.subscribe(flush);
    addEventListener("focus", () => isServed && sync());
  }

  getElement("download").addEventListener("click", () => {
    const href = URL.createObjectURL(new Blob([JSON.stringify(toFile(), null, 1)], { type: "application/json" }));
    createElement("a", { href, download: "vadscan-verdicts.json" }).click();
  });
  addEventListener("beforeunload", (event) => {
    if (outbox.list().length && (isServed || !outbox.isPersistent)) event.preventDefault();
  });

  return { getState, addEntry, flush, importFile, start, subscribe: (subscriber) => subscribers.push(subscriber) };
})();
