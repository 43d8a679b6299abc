// Actions that need `vadscan report --serve`: text and similarity search, export, and importing a verdict file.

const serverActions = (() => {
  const dialog = getElement("dialog");

  function showDialog(title, ...content) {
    getElement("dialog-title").textContent = title;
    getElement("dialog-body").replaceChildren(...content);
    if (!dialog.open) dialog.showModal();
  }

  async function runAction(title, route, body, onSuccess) {
    showDialog(title, createElement("p", {}, "Working…"));
    try {
      onSuccess(await postJson(route, body));
    } catch (error) {
      showDialog(title, createElement("p", { class: "warning" }, `That did not work: ${error.message}.`));
    }
  }

  const runSearch = (body) => runAction("Searching", "search", body, () => location.assign("search.html"));

  function showExportForm(which) {
    const createCheckbox = (name, label) =>
      createElement("label", { class: "choice" }, createElement("input", { type: "checkbox", name }), label);
    const onsubmit = (event) => {
      event.preventDefault();
      const [timestamp, blur] = [...event.target.querySelectorAll("input")].map((input) => input.checked);
      runAction(`Exporting ${which}`, "export", { which, timestamp, blur }, ({ directory }) =>
        showDialog(
          `Exported ${which}`,
          createElement("p", {}, "It is in ", createElement("code", {}, directory)),
          blur ? createElement("p", {}, "Watch it before you share it: someone may have been missed.") : "",
        ),
      );
    };
    showDialog(
      `Export ${which}`,
      createElement(
        "form",
        { onsubmit },
        createCheckbox("timestamp", "Write the time into the picture"),
        createCheckbox("blur", "Blur other people, and leave the original out"),
        createElement("button", {}, "Export"),
      ),
    );
  }

  function createActions(which, like) {
    if (!isServed)
      return createElement("p", {}, "To export it: ", createElement("code", {}, `vadscan export ${which}`));
    return createElement(
      "p",
      { class: "actions" },
      createElement("button", { type: "button", onclick: () => showExportForm(which) }, "Export"),
      createElement("button", { type: "button", onclick: () => runSearch({ like }) }, "Find similar"),
    );
  }

  document.body.classList.toggle("served", isServed);
  getElement("search").addEventListener("submit", (event) => {
    event.preventDefault();
    runSearch({ text: event.target.elements.text.value, camera: urlState.getValue("camera") });
  });
  getElement("cards").addEventListener("click", (event) => {
    const card = cardList.getEventCard(event);
    if (event.target.matches(".export")) showExportForm(card.id.startsWith("E") ? card.id : card.peakReference);
    if (event.target.matches(".similar")) runSearch({ like: card.peakReference });
  });
  getElement("bring")?.addEventListener("change", async ({ target }) => {
    const file = await target.files[0]
      .text()
      .then(JSON.parse)
      .catch(() => null);
    const failure = file?.verdicts ? await verdictStore.importFile(file) : "that is not a file of verdicts";
    showDialog(
      "Verdicts from a file",
      createElement("p", {}, failure ? `They were not all stored: ${failure}.` : "They are stored."),
    );
    target.value = "";
  });
  return { showDialog, createActions };
})();
