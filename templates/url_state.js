// The URL fragment holds the tab, the filters and the selected card, so that Back, reload and links work.
// The other scripts subscribe to its changes.

const urlState = (() => {
  const NIGHT = { from: "18:00", to: "08:00" };
  const DAY_S = 86400;
  const parseWallTime = (time) => Date.parse(`${time.replace(/(Z|[+-]\d\d:[\d:]+)$/, "")}Z`) / 1000;
  const form = getElement("filters");
  const subscribers = [];
  let values = {};

  function notifySubscribers() {
    values = Object.fromEntries(new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : ""));
    const isNight = values.from === NIGHT.from && values.to === NIGHT.to;
    for (const input of form?.querySelectorAll("[name]") ?? []) {
      const value = (input.name === "night" ? isNight && values.date : values[input.name]) || "";
      if (input.options && ![...input.options].some((option) => option.value === value))
        input.add(new Option(value, value));
      if (input.value !== value) input.value = value;
    }
    for (const subscriber of subscribers) subscriber();
  }

  function navigate(changes, { replace = false, isSilent = false } = {}) {
    values = Object.fromEntries(Object.entries({ ...values, ...changes }).filter(([, value]) => value));
    const hash = `#${new URLSearchParams(values)}`;
    if (hash !== (location.hash || "#")) history[replace ? "replaceState" : "pushState"](null, "", hash);
    if (!isSilent) notifySubscribers();
  }

  const isOvernight = () => Boolean(values.from && values.to && values.from >= values.to);

  // In seconds on the report's wall clock: the selected date's midnight or null, and the hours from any midnight.
  function getTimeFilter() {
    const { date, from, to } = values;
    return {
      midnight: date ? parseWallTime(`${date}T00:00`) : null,
      startSeconds: parseWallTime(`1970-01-01T${from || "00:00"}`),
      endSeconds: to ? parseWallTime(`1970-01-01T${to}`) + isOvernight() * DAY_S : DAY_S,
    };
  }

  // Whether the interval from `time` to `endTime` overlaps the filter. Hours past midnight belong to the day before.
  function overlapsTimeFilter(time, endTime) {
    const { date, from, to } = values;
    if (!date && !from && !to) return true;
    if (!time?.includes("T")) return !from && !to && time === date;
    const start = parseWallTime(time);
    const end = Math.max(start + 0.001, parseWallTime(endTime ?? time));
    const { startSeconds, endSeconds, midnight: selectedDay } = getTimeFilter();
    // Without a date, test the first day whose hours close after `start`.
    const midnight = selectedDay ?? (Math.floor((start - endSeconds) / DAY_S) + 1) * DAY_S;
    return Math.max(start, midnight + startSeconds) < Math.min(end, midnight + endSeconds);
  }

  const clearFilters = (changes = {}) =>
    navigate({ ...Object.fromEntries(Object.keys(values).map((name) => [name, ""])), tab: values.tab, ...changes });

  form?.addEventListener("input", ({ target: { name, value } }) => {
    const night = value ? { date: value, ...NIGHT } : { date: "", from: "", to: "" };
    navigate({ card: "", ...(name === "night" ? night : { [name]: value }) });
  });
  form?.addEventListener("submit", (event) => event.preventDefault());
  form?.addEventListener("reset", (event) => (event.preventDefault(), clearFilters()));
  addEventListener("popstate", () => (location.hash.includes("=") || !location.hash.slice(1)) && notifySubscribers());
  for (const tab of document.querySelectorAll("[data-tab]"))
    tab.onclick = () => navigate({ tab: tab.dataset.tab, card: "" });
  subscribers.push(() => {
    document.body.dataset.shows = values.tab === "visits" && data.visits ? "visits" : "incidents";
    for (const tab of document.querySelectorAll("[data-tab]"))
      tab.setAttribute("aria-selected", tab.dataset.tab === (values.tab ?? ""));
  });

  function addOptions(name, optionValues, formatLabel = (value) => value) {
    for (const value of new Set(optionValues))
      if (value) form?.elements[name]?.add(new Option(formatLabel(value), value));
  }
  const days = [
    ...new Set([...(data.timeline?.days ?? []), ...data.cards.map((card) => card.time?.slice(0, 10) ?? "")]),
  ]
    .filter(Boolean)
    .sort();
  const cameras = data.cameras ?? data.cards.map((card) => card.camera);
  addOptions("camera", cameras);
  addOptions("date", days, formatDay);
  addOptions(
    "night",
    days.flatMap((day) => [addDays(day, -1), day]),
    (day) => `${formatDay(day)} to ${formatDay(addDays(day, 1)).slice(0, 3)}`,
  );

  const matchesFilters = (camera, time, endTime) =>
    (!values.camera || camera === values.camera) && overlapsTimeFilter(time, endTime);
  return {
    getValue: (name) => values[name] ?? "",
    navigate,
    clearFilters,
    overlapsTimeFilter,
    getTimeFilter,
    matchesFilters,
    isOvernight,
    addOptions,
    notifySubscribers,
    subscribe: (subscriber) => subscribers.push(subscriber),
  };
})();
