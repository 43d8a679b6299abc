// Verdict controls for pointer and keyboard. No action changes the verdict of a card that is out of view.

(() => {
  const SKIP_S = 2;
  const DOUBLE_CLICK_MS = 500;
  const DOUBLE_CLICK_PIXELS = 8;
  const container = getElement("cards");
  const undoStack = []; // Each action is a list of cards, with the entries that it added.
  let lastClick = null;

  function renderVerdict(card) {
    const { verdict, isUnsaved } = verdictStore.getState(card);
    if (!verdict && !isUnsaved && card.element.dataset.state === undefined) return;
    card.element.dataset.state = verdict ?? "";
    card.element.classList.toggle("unsaved", Boolean(isUnsaved && isServed));
    for (const button of card.element.querySelectorAll(".actions [data-verdict]")) {
      button.setAttribute("aria-pressed", button.dataset.verdict === verdict);
    }
    card.element.querySelector(".printed").textContent = verdict ?? "";
  }

  function showHeadline() {
    if (!data.headlines) return;
    const openCards = cardList.cards.filter(
      (card) => card.grade !== "faint" && verdictStore.getState(card).verdict !== "dismissed",
    );
    const count = openCards.length + data.beyondTop.length;
    const [none, one, several] = data.headlines;
    getElement("headline").textContent =
      count > 1 ? several.replace("2", count.toLocaleString("en")) : count ? one : none;
  }

  verdictStore.subscribe(() => {
    cardList.cards.forEach(renderVerdict);
    showHeadline();
    cardList.updateLayout();
  });

  // Look-alikes that have a verdict keep it, since they may be folded or out of view.
  const getUnreviewedGroup = (card) => [
    card,
    ...cardList.getGroup(card).filter((other) => other !== card && !verdictStore.getState(other).verdict),
  ];

  function setVerdict(card, verdict) {
    const supersedes = verdict ? [] : verdictStore.getState(card).live.filter((entry) => entry.verdict);
    return verdictStore.addEntry(card, { verdict }, { supersedes });
  }

  function applyVerdict(cards, verdict, { advances = false } = {}) {
    if (!data.archive) return;
    const index = cardList.visible.indexOf(cards[0]);
    undoStack.push(
      cards
        .filter((card) => verdictStore.getState(card).verdict !== verdict)
        .map((card) => [card, setVerdict(card, verdict)]),
    );
    verdictStore.flush();
    getElement("undo").hidden = false;
    const isStillShown = cardList.visible.includes(cards[0]);
    cardList.selectCard(isStillShown ? cards[0] : cardList.visible[Math.min(index, cardList.visible.length - 1)], {
      isStep: true,
    });
    if (advances && isStillShown) cardList.moveSelection(1);
  }

  // Undoing empties this browser's own entries, so whatever they overruled stands again.
  function undoAction() {
    const action = undoStack.pop() ?? [];
    for (const [card, previous] of action) verdictStore.addEntry(card, { verdict: null }, { previous });
    verdictStore.flush();
    getElement("undo").hidden = !undoStack.length;
    if (action.length) cardList.revealCard(action[0][0]);
  }

  function isInView(card) {
    const { top, bottom } = card.element.getBoundingClientRect();
    return bottom > 40 && top < innerHeight - 40;
  }

  // The first press only shows which card the next press applies to.
  const createVerdictHandler = (verdict) => (card, event) => {
    const previewed = player.getPreviewedCard();
    if (event.repeat) return;
    if ((previewed && previewed !== card) || !isInView(card)) cardList.selectCard(previewed ?? card, { isStep: true });
    else applyVerdict(event.shiftKey ? getUnreviewedGroup(card) : [card], verdict, { advances: true });
  };

  const keyHandlers = {
    " ": player.togglePlayback,
    p: player.togglePlayback,
    arrowleft: (card) => player.seekBy(card, -SKIP_S),
    arrowright: (card) => player.seekBy(card, SKIP_S),
    c: createVerdictHandler("confirmed"),
    d: createVerdictHandler("dismissed"),
    n: (card) => card.element.querySelector(".note")?.focus(),
    l: cardList.toggleFold,
    escape: player.stopPlayback,
  };

  document.addEventListener("keydown", (event) => {
    const key = event.key.toLowerCase();
    if (event.target.matches(".note") && key === "escape") cardList.selectCard(cardList.current);
    if (event.target.matches("input, select, textarea") || event.target.closest("dialog") || event.altKey) return;
    if (document.body.dataset.shows !== "incidents") return;
    const isUndo = event.ctrlKey || event.metaKey ? key === "z" : key === "u";
    const nativeSelector = key === " " ? "button, summary, video" : key.startsWith("arrow") ? "video, .scroll" : null;
    if (!isUndo && (event.ctrlKey || event.metaKey || (nativeSelector && event.target.matches(nativeSelector)))) return;
    if (isUndo) event.repeat || undoAction();
    else if (key === "j" || key === "k") cardList.moveSelection(key === "j" ? 1 : -1);
    else if (Object.hasOwn(keyHandlers, key) && cardList.current) keyHandlers[key](cardList.current, event);
    else return;
    event.preventDefault();
  });

  // A double click's second half would clear the verdict, or apply it to the card that has moved under the pointer.
  function isRepeatedClick(event, card) {
    const { clientX, clientY, timeStamp, detail } = event;
    const hasCardMoved =
      lastClick &&
      lastClick.card !== card &&
      timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS &&
      Math.hypot(clientX - lastClick.clientX, clientY - lastClick.clientY, scrollY - lastClick.scrollY) <
        DOUBLE_CLICK_PIXELS;
    return detail > 1 || (detail === 1 && hasCardMoved);
  }

  container.addEventListener("click", (event) => {
    const [card, { verdict }] = [cardList.getEventCard(event), event.target.dataset];
    if (!verdict || isRepeatedClick(event, card)) return;
    const isPressed = event.target.getAttribute("aria-pressed") === "true";
    applyVerdict(event.target.closest(".group") ? getUnreviewedGroup(card) : [card], isPressed ? null : verdict);
    lastClick = { card, clientX: event.clientX, clientY: event.clientY, timeStamp: event.timeStamp, scrollY };
  });
  getElement("undo").addEventListener("click", undoAction);
})();
