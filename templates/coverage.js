// What may be said when the filters match nothing. Python decides what was analyzed; this only intersects it with the filters.

const coverage = (() => {
  const DAY_S = 86400;
  const sumValues = (values) => values.reduce((total, value) => total + value, 0);

  // The seconds of [start, end] that the filters select, on the report's wall clock.
  function measureSelected([start, end]) {
    const { midnight, startSeconds, endSeconds } = urlState.getTimeFilter();
    const measureDay = (day) => Math.max(0, Math.min(end, day + endSeconds) - Math.max(start, day + startSeconds));
    if (midnight !== null) return measureDay(midnight);
    let total = 0;
    for (let day = (Math.floor(start / DAY_S) - 1) * DAY_S; day < end; day += DAY_S) total += measureDay(day);
    return total;
  }

  function measureCamera(camera) {
    if (!urlState.getValue("date") && !urlState.getValue("from") && !urlState.getValue("to")) {
      return { analyzed: camera.analyzedSeconds, isComplete: camera.isComplete };
    }
    // A date asks for all of its hours, also those outside the report's scope.
    const requested = sumValues(
      (urlState.getValue("date") ? [[-Infinity, Infinity]] : camera.requested).map(measureSelected),
    );
    const analyzed = sumValues(camera.analyzed.map(measureSelected));
    const isComplete = camera.isLocated && analyzed > 0 && requested - analyzed <= data.coverage.maxGapSeconds;
    return { analyzed, requested, isComplete };
  }

  // `subject` is "incident" or "visit".
  function describeAbsence(subject) {
    const cameras = Object.entries(data.coverage.cameras)
      .filter(([name]) => !urlState.getValue("camera") || name === urlState.getValue("camera"))
      .map(([, camera]) => camera);
    const results = cameras.map(measureCamera);
    const analyzed = sumValues(results.map((result) => result.analyzed));
    const isUnknown =
      subject === "visit" && (data.visits.omittedCount || cameras.some((camera) => !camera.knowsVisits));
    const hasUndated = cameras.some((camera) => camera.analyzedSeconds && !camera.analyzed.length);
    if (!analyzed)
      return hasUndated
        ? "No footage that is known to be of this time was looked at."
        : "No footage of this time was looked at.";
    if (!isUnknown && results.every((result) => result.isComplete)) {
      return subject === "visit"
        ? "No such visit was seen in this time."
        : "This time was looked at, and nothing in it stood out.";
    }
    const requested = sumValues(results.map((result) => result.requested));
    const total = requested - analyzed > data.coverage.maxGapSeconds ? ` of ${formatDuration(requested)}` : "";
    const scope = `${formatDuration(analyzed)}${total}${cameras.length > 1 ? `, added up over ${cameras.length} cameras` : ""}`;
    const absence = subject === "visit" ? "No such visit is known" : "No incident was found";
    return `${absence} in the footage that was seen: ${scope}. Something may have been missed.`;
  }

  return { describeAbsence };
})();
