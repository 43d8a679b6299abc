// The zone editor: draws zones and lines with their rules, or a box for a change search, on a camera's frame.

(() => {
  const form = getElement("drawing");
  if (!form) return;
  const getField = (name) => form.elements[name];
  const canvas = getElement("canvas");
  const status = getElement("drawing-status");
  const HINTS = {
    spot: "Drag a box around the spot.",
    zone: "Click the corners of the area, give it a name, and save.",
    line: "Click the two ends of the line, give it a name, and save.",
  };
  let zones = {};
  let points = [];
  let dragStart = null;
  let requestCount = 0;

  function getPoint(event) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const toFraction = (value) => Math.round(1000 * Math.min(1, Math.max(0, value))) / 1000;
    return [toFraction((event.clientX - left) / width), toFraction((event.clientY - top) / height)];
  }

  function drawShapes() {
    const createPolygon = (outline, kind) =>
      createElement("polygon", { points: outline.map((point) => point.join()).join(" "), class: kind });
    canvas.replaceChildren(
      ...Object.values(zones).map((outline) => createPolygon(outline, "saved")),
      createPolygon(points, "new"),
    );
    getElement("zone-names").replaceChildren(
      ...Object.entries(zones).map(([name, [[x, y]]]) => {
        const label = createElement("span", {}, name);
        Object.assign(label.style, { left: `${100 * x}%`, top: `${100 * y}%` });
        return label;
      }),
    );
    form.dataset.mode = getField("mode").value;
  }

  // Removes the results on display, and discards the response to any request that is still running.
  function resetResults(message) {
    requestCount += 1;
    status.textContent = message;
    getElement("changes").replaceChildren();
    getElement("replace-zone").hidden = true;
  }

  // `showResult` returns the status message.
  async function sendRequest(route, body, showResult) {
    resetResults("Working…");
    const requestIndex = requestCount;
    const result = await postJson(route, { camera: getField("camera").value, ...body }).catch((error) => ({
      error: error.message,
    }));
    const isRelevant = requestIndex === requestCount || route === "settings"; // A failed save must never go unreported.
    if (isRelevant) status.textContent = result.error ? `That did not work: ${result.error}.` : showResult(result);
  }

  function loadCamera() {
    [zones, points] = [{}, []];
    getElement("scene").removeAttribute("src");
    getElement("scene").parentElement.hidden = true;
    drawShapes();
    sendRequest("camera", {}, (result) => {
      [getElement("scene").src, zones] = [result.image, result.zones];
      getElement("scene").parentElement.hidden = false;
      drawShapes();
      return HINTS[getField("mode").value];
    });
  }

  function createChangeElement({ at, time_is_guess: isGuess, path, before, after, visits }) {
    const title = at?.includes("T")
      ? `${formatDay(at.slice(0, 10), { year: true })}, ${at.slice(11, 19)}${isGuess ? " (guessed)" : ""}`
      : path;
    const createFigure = (src, caption) =>
      createElement("figure", {}, createElement("img", { src, alt: "" }), createElement("figcaption", {}, caption));
    const visitText = visits.map((visit) => `${visit.what} (V${visit.id})`).join(", ") || "no visit was seen";
    return createElement(
      "section",
      { class: "change" },
      createElement("h3", {}, title),
      createFigure(before, "Before"),
      createFigure(after, "After"),
      createElement("p", {}, `Around then: ${visitText}.`),
    );
  }

  function requestChanges([[x1, y1], , [x2, y2]]) {
    const box = [Math.min(x1, x2), Math.min(y1, y2), Math.max(x1, x2), Math.max(y1, y2)];
    sendRequest("changes", { box }, ({ changes, conclusion }) => {
      getElement("changes").replaceChildren(...changes.map(createChangeElement));
      return conclusion;
    });
  }

  canvas.addEventListener("pointerdown", (event) => {
    const mode = getField("mode").value;
    if (mode === "spot") canvas.setPointerCapture(event.pointerId);
    dragStart = mode === "spot" ? getPoint(event) : null;
    points = mode === "spot" ? [] : [...(mode === "line" && points.length > 1 ? [] : points), getPoint(event)];
    drawShapes();
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!dragStart) return;
    const [[x1, y1], [x2, y2]] = [dragStart, getPoint(event)];
    points = [
      [x1, y1],
      [x2, y1],
      [x2, y2],
      [x1, y2],
    ];
    drawShapes();
  });
  canvas.addEventListener("pointerup", () => {
    if (dragStart && points.length) requestChanges(points);
    dragStart = null;
  });

  form.addEventListener("input", ({ target: { name } }) => {
    if (name === "camera") loadCamera();
    getElement("replace-zone").hidden = true;
    if (name !== "mode") return;
    points = [];
    if (getElement("scene").src) resetResults(HINTS[getField("mode").value]);
    drawShapes();
  });
  getElement("start-again").addEventListener("click", () => ((points = []), drawShapes()));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const { camera, mode, zone, ...rule } = Object.fromEntries(new FormData(form));
    const outline = !points.length && Object.hasOwn(zones, zone) ? zones[zone] : points; // A saved zone can take another rule.
    if (outline === points && points.length < (mode === "zone" ? 3 : 2)) return resetResults(HINTS[mode]);
    sendRequest(
      "settings",
      { zone, points: outline, rule, replace_zone: event.submitter?.id === "replace-zone" },
      ({ conflict, warning }) => {
        getElement("replace-zone").hidden = !conflict;
        if (!conflict && !warning) location.reload();
        return conflict ? `Not saved: ${conflict}.` : (warning ?? "Saved.");
      },
    );
    status.scrollIntoView({ block: "nearest" });
  });

  getField("camera").append(...data.cameras.map((name) => new Option(name)));
  getElement("open-drawing").addEventListener("click", () => {
    getField("camera").value = urlState.getValue("camera") || cardList.current?.camera || getField("camera").value;
    getElement("drawing-dialog").showModal();
    loadCamera();
  });
})();
