// The visits tab, grouped by hour and camera. Groups are rendered in batches while scrolling.

(() => {
  if (!data.visits) return;
  const BATCH_SIZE = 300;
  const INITIAL_TILE_COUNT = 40;
  const { kinds, kindDescriptions, sheets, columnCount } = data.visits;
  const container = getElement("visit-groups");
  const moreButton = getElement("more-visits");
  const allVisits = data.visits.rows.map(([id, camera, what, time, seconds, sheet, slot, reference, endTime]) => ({
    id: `V${id}`,
    camera: data.cameras[camera],
    what: kinds[what],
    time,
    seconds,
    sheet,
    slot,
    reference,
    endTime,
  }));
  let pendingGroups = [];

  const formatTime = ({ time, reference }) =>
    time?.includes("T") ? time.slice(11, 19) : reference.slice(reference.lastIndexOf("@") + 1);

  function createThumbnail({ sheet, slot }) {
    const element = createElement("span", { class: "thumbnail" });
    Object.assign(element.style, {
      backgroundImage: `url("${sheets[sheet][0]}")`,
      backgroundSize: `${100 * columnCount}% ${100 * sheets[sheet][1]}%`,
      backgroundPosition: `${(100 * (slot % columnCount)) / (columnCount - 1)}% ${(100 * Math.floor(slot / columnCount)) / Math.max(1, sheets[sheet][1] - 1)}%`,
    });
    return element;
  }

  function openVisit(visit) {
    const day = visit.time ? `${formatDay(visit.time.slice(0, 10), { year: true })}, ` : "";
    serverActions.showDialog(
      `${kindDescriptions[visit.what]}, ${formatDuration(visit.seconds)}`,
      createThumbnail(visit),
      createElement("p", {}, `${visit.camera} · ${day}${formatTime(visit)}`),
      createElement("p", { class: "muted" }, visit.reference),
      serverActions.createActions(visit.id, visit.reference),
    );
  }

  const createTile = (visit) =>
    createElement(
      "button",
      { type: "button", class: "visit", onclick: () => openVisit(visit) },
      createThumbnail(visit),
      createElement("b", {}, formatTime(visit)),
      createElement("span", {}, `${visit.what}, ${formatDuration(visit.seconds)}`),
    );

  function createGroup(visits) {
    const [{ camera, time }] = visits;
    const hour = Number(time?.slice(11, 13));
    const title = !time
      ? "time unknown"
      : formatDay(time.slice(0, 10)) + (time.includes("T") ? `, ${formatHour(hour)} to ${formatHour(hour + 1)}` : "");
    const row = createElement("div", { class: "tiles" });
    const restButton = createElement("button", { type: "button", onclick: () => appendTiles(BATCH_SIZE) });
    function appendTiles(count) {
      const shownCount = row.querySelectorAll(".visit").length;
      restButton.textContent = `${visits.length - shownCount - count} more`;
      row.append(...visits.slice(shownCount, shownCount + count).map(createTile), restButton);
      if (shownCount + count >= visits.length) restButton.remove();
    }
    appendTiles(INITIAL_TILE_COUNT);
    return createElement(
      "section",
      {},
      createElement(
        "h3",
        {},
        `${title} · ${camera} `,
        createElement("span", { class: "muted" }, pluralize(visits.length, "visit")),
      ),
      row,
    );
  }

  function renderNextBatch() {
    for (
      let count = 0;
      count < BATCH_SIZE && pendingGroups.length;
      count += Math.min(INITIAL_TILE_COUNT, pendingGroups.shift().length)
    ) {
      container.append(createGroup(pendingGroups[0]));
    }
    moreButton.hidden = !pendingGroups.length;
  }

  urlState.subscribe(() => {
    if (document.body.dataset.shows !== "visits") return;
    const matching = allVisits.filter(
      (visit) =>
        urlState.matchesFilters(visit.camera, visit.time, visit.endTime) &&
        (!urlState.getValue("what") || visit.what === urlState.getValue("what")),
    );
    pendingGroups = [...Map.groupBy(matching, ({ camera, time }) => `${time?.slice(0, 13)} ${camera}`).values()];
    getElement("visit-count").textContent = matching.length
      ? pluralize(matching.length, "visit")
      : coverage.describeAbsence("visit");
    container.replaceChildren();
    renderNextBatch();
  });
  moreButton.addEventListener("click", renderNextBatch);
  new IntersectionObserver(([entry]) => entry.isIntersecting && renderNextBatch(), { rootMargin: "600px" }).observe(
    moreButton,
  );
  urlState.addOptions(
    "what",
    allVisits.map((visit) => visit.what),
  );
})();
