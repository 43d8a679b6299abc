// The card list: filtering, ordering, folding of similar cards, and the selection.

const cardList = (() => {
  const container = getElement("cards");
  const cards = data.cards.map((cardData, index) => ({ ...cardData, element: container.children[index] }));
  const cardsByElement = new Map(cards.map((card) => [card.element, card]));
  const expandedGroups = new Set();
  let groups = new Map();
  let visible = [];
  let current = null;

  const facets = {
    kind: (card) => card.entry.kind,
    grade: (card) => card.grade,
    verdict: (card) => verdictStore.getState(card).verdict ?? "open",
  };
  const matchesCard = (card) =>
    urlState.matchesFilters(card.camera, card.time, card.endTime) &&
    Object.entries(facets).every(
      ([name, getValue]) => !urlState.getValue(name) || getValue(card) === urlState.getValue(name),
    );

  const compareByTime = (a, b) =>
    !a.time - !b.time ||
    Date.parse(a.time) - Date.parse(b.time) ||
    a.filePosition[0].localeCompare(b.filePosition[0]) ||
    a.filePosition[1] - b.filePosition[1];

  function updateLayout() {
    const matching = cards.filter(matchesCard);
    groups = Map.groupBy(matching, (card) => card.group); // Each group begins with its highest-ranked card.
    const leaders = [...groups.values()].map(([leader]) => leader);
    const ordered =
      urlState.getValue("sort") === "time"
        ? matching.toSorted(compareByTime)
        : leaders.flatMap(({ group }) => groups.get(group));
    const isLeader = (card) => groups.get(card.group)[0] === card;
    visible = ordered.filter((card) => expandedGroups.has(card.group) || isLeader(card));
    const [shown, printed] = [new Set(visible), new Set(matching)];
    for (const card of cards) {
      card.element.hidden = !shown.has(card);
      card.element.classList.toggle("listed", printed.has(card));
    }
    ordered.forEach((card, index) => {
      card.element.classList.toggle("folded-card", !isLeader(card));
      showFold(card, isLeader(card) ? groups.get(card.group).length - 1 : 0);
      const previous = ordered[index - 1]?.element;
      if (previous?.compareDocumentPosition(card.element) & Node.DOCUMENT_POSITION_PRECEDING)
        previous.after(card.element);
    });
    if (current && !shown.has(current)) player.stopPlayback();
    const foldedCount = matching.length - visible.length;
    getElement("count").textContent =
      `${visible.length} of ${cards.length} shown${foldedCount ? `, ${foldedCount} folded` : ""}`;
    getElement("why").textContent = describeEmptyList(matching.length);
  }

  function describeEmptyList(count) {
    const omittedCount = (data.beyondTop ?? []).filter((incident) => urlState.matchesFilters(...incident)).length;
    if (omittedCount)
      return `${pluralize(omittedCount, "more incident")} of this time stood out, but did not fit on this page: run vadscan report --top N.`;
    if (count || !data.timeline) return count || !cards.length ? "" : "No match fits these filters.";
    if (cards.some((card) => urlState.matchesFilters(card.camera, card.time, card.endTime)))
      return "There are incidents in this time, but none fits the other filters.";
    return coverage.describeAbsence("incident");
  }

  function showFold(card, similarCount) {
    const row = card.element.querySelector(".group");
    if (!row) return;
    row.hidden = !similarCount;
    if (!similarCount) return;
    row.firstElementChild.setAttribute("aria-expanded", expandedGroups.has(card.group));
    const { verdict } = verdictStore.getState(card);
    const differing = groups
      .get(card.group)
      .map((other) => verdictStore.getState(other).verdict)
      .filter((other) => other && other !== verdict);
    const counts = [...Map.groupBy(differing, String)].map(([name, { length }]) => `, ${length} ${name}`).join("");
    row.firstElementChild.textContent = `${expandedGroups.has(card.group) ? "Hide" : "Show"} ${pluralize(similarCount, "look-alike")}${counts}`;
  }

  function toggleFold(card) {
    if (!expandedGroups.delete(card.group)) expandedGroups.add(card.group);
    updateLayout();
    selectCard(visible.includes(card) ? card : groups.get(card.group)[0]);
  }

  function selectCard(card, { focus = true, isStep = false } = {}) {
    if (!card) return;
    current?.element.classList.remove("current");
    current = card;
    card.element.classList.add("current");
    urlState.navigate({ card: card.id }, { isSilent: true, replace: isStep && Boolean(urlState.getValue("card")) });
    if (!focus) return;
    card.element.focus({ preventScroll: true });
    card.element.scrollIntoView({ block: "nearest" });
  }

  function moveSelection(delta) {
    const next = visible[Math.max(0, visible.indexOf(current) + delta)];
    if (!next || next === current) return;
    const resumesPlayback = player.hasOpenClip();
    player.stopPlayback();
    selectCard(next, { isStep: true });
    if (resumesPlayback) player.togglePlayback(next);
  }

  const revealCard = (card) =>
    (matchesCard(card) ? urlState.navigate : urlState.clearFilters)({ card: card.id, tab: "" });

  urlState.subscribe(() => {
    const requested = cards.find((card) => card.id === urlState.getValue("card"));
    current?.element.classList.remove("current");
    current = null;
    updateLayout();
    if (requested && matchesCard(requested)) (visible.includes(requested) ? selectCard : toggleFold)(requested);
  });

  const getEventCard = (event) => cardsByElement.get(event.target.closest(".card"));
  container.addEventListener("focusin", (event) => selectCard(getEventCard(event), { focus: false }));
  container.addEventListener("click", (event) => {
    const card = getEventCard(event);
    if (event.target.closest(".frame")) {
      event.preventDefault();
      selectCard(card);
      player.togglePlayback(card);
    } else if (event.target.closest(".curve")) player.seekToCurve(card, event);
    else if (event.target.matches(".fold")) toggleFold(card);
  });
  addEventListener("beforeprint", () =>
    container.querySelectorAll("img").forEach((image) => (image.loading = "eager")),
  );

  urlState.addOptions("kind", cards.map(facets.kind).sort());
  urlState.addOptions("grade", cards.map(facets.grade));
  cards.forEach(player.attachCard);
  return {
    cards,
    getEventCard,
    updateLayout,
    selectCard,
    moveSelection,
    revealCard,
    toggleFold,
    get current() {
      return visible.includes(current) ? current : null;
    },
    get visible() {
      return visible;
    },
    getGroup: (card) => groups.get(card.group),
  };
})();
