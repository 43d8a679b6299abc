// A card's notes. Its text box holds this browser's latest; the others are listed whole, each with its author and time.

(() => {
  const AUTOSAVE_MS = 500;
  const container = getElement("cards");
  const nameInput = getElement("author-name");
  if (!nameInput) return;
  let draft = null; // the card being typed in, the notes that its text replaces, and its entry
  let autosaveTimer = null;

  const getInput = (card) => card.element.querySelector(".note");
  const findOwnNote = (card) => verdictStore.getState(card).notes.findLast((entry) => entry.author === author.id);

  function formatByline(entry) {
    const name = entry.author_name || (entry.author ? `Reviewer ${entry.author.slice(0, 4)}` : "Unknown author");
    const format = {
      day: "numeric",
      month: "short",
      year: "numeric",
      hour: "2-digit",
      minute: "2-digit",
      timeZoneName: "short",
    };
    return `${name} · ${new Date(1000 * entry.decided).toLocaleString("en-GB", format)}`;
  }

  function createNoteElement(card, entry) {
    const edit = createElement(
      "button",
      { type: "button", class: "link", onclick: () => editNote(card, entry) },
      "Edit",
    );
    return createElement(
      "li",
      {},
      createElement("p", { class: "note-text" }, entry.note),
      createElement("p", { class: "muted" }, `${formatByline(entry)} `, edit),
    );
  }

  function renderNotes(card) {
    const { notes } = verdictStore.getState(card);
    const isDrafting = draft?.card === card;
    if (!notes.length && !isDrafting && card.renderedNotes === undefined) return;
    const [input, ownNote] = [getInput(card), findOwnNote(card)];
    const inInput = isDrafting ? [...draft.supersedes, draft.previous] : [ownNote];
    const listed = notes.filter(
      (entry) => !inInput.some((other) => other && other.id === entry.id && other.decided === entry.decided),
    );
    if (!isDrafting && input.value !== (ownNote?.note ?? "")) input.value = ownNote?.note ?? "";
    input.rows = input.value.split("\n").reduce((rows, line) => rows + 1 + Math.floor(line.length / 36), 0);
    card.element.querySelector(".byline").textContent = ownNote ? formatByline(ownNote) : "";
    card.element.querySelector(".printed-note").textContent = ownNote?.note ?? "";
    const signature = JSON.stringify(listed.map((entry) => [entry.id, entry.decided]));
    if (card.renderedNotes === signature) return; // Replacing a button between its press and its release loses the click.
    card.renderedNotes = signature;
    card.element.querySelector(".notes").replaceChildren(...listed.map((entry) => createNoteElement(card, entry)));
  }

  // Nothing is replaced until the text is changed.
  function editNote(card, entry) {
    const [input, supersedes] = [getInput(card), [findOwnNote(card), entry].filter(Boolean)];
    input.focus();
    draft = { card, supersedes };
    input.value = supersedes.map(({ note }) => note).join("\n");
    renderNotes(card);
  }

  function flushDraft() {
    clearTimeout(autosaveTimer);
    autosaveTimer = null;
    verdictStore.flush();
  }

  // Every keystroke revises the draft's one entry in the browser's storage, so closing the tab loses none.
  container.addEventListener("input", (event) => {
    const card = cardList.getEventCard(event);
    if (draft?.card !== card) draft = { card, supersedes: [findOwnNote(card)].filter(Boolean) };
    draft.previous = verdictStore.addEntry(card, { note: getInput(card).value.toWellFormed() }, draft);
    autosaveTimer ??= setTimeout(flushDraft, AUTOSAVE_MS);
    renderNotes(card);
  });
  container.addEventListener("focusout", ({ target }) => {
    if (!draft || !target.matches(".note")) return;
    draft = null;
    flushDraft();
  });

  nameInput.value = author.name;
  nameInput.addEventListener("input", () => (author.name = nameInput.value.trim().toWellFormed()));
  verdictStore.subscribe(() => cardList.cards.forEach(renderNotes));
})();
