// What this browser stores: who its author is, and the entries that the database does not have yet.

const createId = () => toHex(crypto.getRandomValues(new Uint8Array(12)));

// Returns `fallback` if the browser refuses storage.
function accessStorage(action, fallback = null) {
  try {
    return action(localStorage);
  } catch {
    return fallback;
  }
}

const readStorage = (key) => accessStorage((storage) => JSON.parse(storage.getItem(key)));
const writeStorage = (key, value) =>
  accessStorage((storage) => (storage.setItem(key, JSON.stringify(value)), true), false);

const author = (() => {
  const [ID_KEY, NAME_KEY] = ["vadscan-author-id", "vadscan-author-name"];
  const id = readStorage(ID_KEY) ?? createId();
  let name = "";
  writeStorage(ID_KEY, id);
  return {
    id,
    get name() {
      return name || (readStorage(NAME_KEY) ?? "");
    },
    set name(value) {
      name = writeStorage(NAME_KEY, value) ? "" : value;
    },
  };
})();

// Each entry has its own key, so that tabs never overwrite each other's. Pages of format 1 kept one list.
const outbox = (() => {
  const legacyKey = `vadscan:${data.archive}`;
  const prefix = `${legacyKey}:`;
  const entries = new Map();
  const unwritten = new Set();
  const changesValue = ({ was, verdict, note }) => was?.verdict !== verdict || was?.note !== note;
  let legacyChanges = (readStorage(legacyKey) ?? [])
    .filter(changesValue)
    .map((change) => ({ ...change, author: author.id }));

  function receiveEntry(entry) {
    if (entry && !(entries.get(entry.id)?.decided > entry.decided)) entries.set(entry.id, entry);
  }

  function add(entry) {
    receiveEntry(entry);
    if (writeStorage(prefix + entry.id, entry)) unwritten.delete(entry.id);
    else unwritten.add(entry.id);
  }

  // Removes whatever `storedEntries` include.
  function acknowledge(storedEntries) {
    for (const { id, decided } of storedEntries) {
      if (!(entries.get(id)?.decided <= decided)) continue;
      entries.delete(id);
      unwritten.delete(id);
      if (readStorage(prefix + id)?.decided <= decided) accessStorage((storage) => storage.removeItem(prefix + id));
    }
    if (!legacyChanges.length) return;
    const times = new Set(storedEntries.flatMap(({ decided, changes }) => [decided, ...changes]));
    const isUnsent = ({ decided }) => !times.has(decided);
    if (legacyChanges.every(isUnsent)) return;
    legacyChanges = legacyChanges.filter(isUnsent);
    writeStorage(legacyKey, (readStorage(legacyKey) ?? []).filter(changesValue).filter(isUnsent));
  }

  // An entry that another tab has removed stays here until this tab's own data include it.
  const subscribe = (listener) =>
    addEventListener("storage", ({ key, newValue }) => {
      if (!key?.startsWith(prefix)) return;
      receiveEntry(JSON.parse(newValue));
      listener();
    });

  for (const key of accessStorage(Object.keys, [])) if (key.startsWith(prefix)) receiveEntry(readStorage(key));
  return {
    add,
    acknowledge,
    subscribe,
    list: () => [...legacyChanges, ...entries.values()].sort((a, b) => a.decided - b.decided),
    get isPersistent() {
      return !unwritten.size;
    },
  };
})();
