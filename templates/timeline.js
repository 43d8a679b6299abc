// The timeline has a lane per camera. Clicking a day zooms in, an hour sets the filter, and a marker selects its card.

(() => {
  if (!data.timeline) return;
  const { days, perDay, dated, undated } = data.timeline;
  const lanes = getElement("lanes");
  const MAX_COLUMNS = 720;
  const LABEL_PIXELS = 64;
  const LEVELS = ["black", "still", "moving"];
  const perHour = perDay / 24;
  const cardsByRank = new Map(cardList.cards.map((card) => [card.rank, card]));
  const createRange = (first, stop) => Array.from({ length: stop - first }, (_, step) => first + step);

  // A camera's cells for `hour`, which is counted from the start of `date` and may exceed 23.
  function getHourCells({ cells }, date, hour) {
    const day = days.indexOf(addDays(date, Math.floor(hour / 24)));
    return day < 0 ? ".".repeat(perHour) : cells.substr(day * perDay + (hour % 24) * perHour, perHour);
  }

  function createActivityPaths(cells) {
    const size = Math.ceil(cells.length / MAX_COLUMNS);
    const paths = LEVELS.map(() => "");
    for (let first = 0; first < cells.length; first += size) {
      const level = [...cells.slice(first, first + size)].sort().pop();
      if (level !== ".") paths[level] += `M${first} 0h${size}v1h-${size}z`;
    }
    return paths.map((d, level) => createElement("path", { d, class: LEVELS[level], "shape-rendering": "crispEdges" }));
  }

  function createMarker(card, x) {
    const line = { x1: x, x2: x, y1: card.grade === "faint" ? 0.45 : 0, y2: 1 };
    const onclick = (event) => (event.stopPropagation(), cardList.revealCard(card));
    const title = createElement("title", {}, `${card.rank}. ${card.entry.kind}: ${card.entry.description}`);
    const grade = verdictStore.getState(card).verdict === "dismissed" ? "faint" : card.grade;
    return [
      createElement("line", { ...line, class: grade }),
      createElement("line", { ...line, y1: 0.45, class: "hit-area", onclick }, title),
    ];
  }

  function createLane(camera, cells, marks, onSelect) {
    const onclick = (event) => {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      onSelect(Math.min(0.9999, Math.max(0, (event.clientX - left) / width)));
    };
    const viewBox = `0 0 ${cells.length} 1`;
    const shapes = [...createActivityPaths(cells), ...marks.reverse().flatMap(([card, x]) => createMarker(card, x))];
    return createElement(
      "div",
      { class: `lane${camera === urlState.getValue("camera") ? " selected" : ""}` },
      createElement(
        "button",
        { type: "button", title: camera, onclick: () => urlState.navigate({ camera, card: "" }) },
        camera,
      ),
      createElement(
        "svg",
        { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": `Footage of ${camera}`, onclick },
        ...shapes,
      ),
    );
  }

  const getZoomedDate = () => urlState.getValue("date") || (days.length === 1 ? days[0] : "");

  // One slot per visible day or hour, with its cells, its ISO prefix and the filters that select it.
  function listSlots() {
    const date = getZoomedDate();
    if (!date) {
      return days.map((day, index) => ({
        name: formatDay(day, { year: true }),
        label: formatDay(day).slice(0, days.length > 31 ? 10 : 6),
        prefix: day,
        hours: 24,
        cells: ({ cells }) => cells.substr(index * perDay, perDay),
        filters: { date: day, from: "", to: "" },
      }));
    }
    const [from, to] = ["from", "to"].map((name) => parseInt(urlState.getValue(name)));
    let hours =
      urlState.isOvernight() && from < 23 + Math.sign(to)
        ? createRange(from, 24 + to + !urlState.getValue("to").endsWith("00"))
        : createRange(0, 24);
    const recordedHours = hours.filter((hour) =>
      dated.some((cameraRow) => /\d/.test(getHourCells(cameraRow, date, hour))),
    );
    if (days.length === 1 && recordedHours.length) hours = createRange(recordedHours[0], recordedHours.at(-1) + 1);
    return hours.map((hour) => {
      const day = addDays(date, Math.floor(hour / 24));
      return {
        name: formatHour(hour),
        label: formatHour(hour),
        prefix: `${day}T${formatHour(hour).slice(0, 2)}`,
        hours: 1,
        cells: (cameraRow) => getHourCells(cameraRow, date, hour),
        filters: { date: day, from: formatHour(hour), to: formatHour(hour + 1) },
      };
    });
  }

  function getCardCell(card, visibleSlots) {
    const slot = card.time?.includes("T") ? visibleSlots.findIndex(({ prefix }) => card.time.startsWith(prefix)) : -1;
    if (slot < 0) return -1;
    const [hour, minute, second] = card.time.slice(11, 19).split(":").map(Number);
    return (slot * visibleSlots[0].hours + (hour % visibleSlots[0].hours) + minute / 60 + second / 3600) * perHour;
  }

  function createDatedLanes() {
    const visibleSlots = listSlots();
    lanes.style.setProperty("--slots", Math.min(visibleSlots.length, 40));
    const labelStep = Math.ceil(
      (visibleSlots.length * LABEL_PIXELS) / Math.max(0.8 * lanes.clientWidth, 32 * Math.min(visibleSlots.length, 40)),
    );
    const axis = createElement(
      "div",
      { class: "axis" },
      ...visibleSlots.map(({ name, label, filters }, index) =>
        createElement(
          "button",
          {
            type: "button",
            title: name,
            "aria-label": name,
            onclick: () => urlState.navigate({ ...filters, card: "" }),
          },
          index % labelStep ? "" : label,
        ),
      ),
    );
    return [
      createElement("div", { class: "lane top" }, createElement("span", {}), axis),
      ...dated.map((cameraRow) => {
        const { camera } = cameraRow;
        const marks = cardList.cards
          .filter((card) => card.camera === camera)
          .map((card) => [card, getCardCell(card, visibleSlots)]);
        const onSelect = (fraction) =>
          urlState.navigate({ ...visibleSlots[Math.floor(fraction * visibleSlots.length)].filters, camera, card: "" });
        return createLane(
          camera,
          visibleSlots.map((slot) => slot.cells(cameraRow)).join(""),
          marks.filter(([, x]) => x >= 0),
          onSelect,
        );
      }),
    ];
  }

  function renderTimeline() {
    getElement("all-days").hidden = !urlState.getValue("date") || days.length === 1;
    getElement("zoomed-day").textContent = getZoomedDate()
      ? `${formatDay(getZoomedDate(), { year: true })}${urlState.isOvernight() ? ", overnight" : ""}`
      : "";
    lanes.replaceChildren(...(dated.length ? createDatedLanes() : []));
    if (undated.length)
      lanes.append(createElement("p", { class: "muted" }, "Footage without a clock, laid end to end"));
    for (const { camera, cells, marks } of undated) {
      const markers = marks.map(([rank, fraction]) => [cardsByRank.get(rank), fraction * cells.length]);
      lanes.append(createLane(camera, cells, markers, () => urlState.navigate({ camera, card: "" })));
    }
  }

  getElement("all-days").addEventListener("click", () =>
    urlState.navigate({ date: "", from: "", to: "", camera: "", card: "" }),
  );
  getElement("timeline").hidden = !dated.length && !undated.length;
  urlState.subscribe(renderTimeline);
  verdictStore.subscribe(renderTimeline);
})();
