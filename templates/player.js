// One clip plays at a time. Hovering previews it from just before the peak.

const player = (() => {
  const PREVIEW_LEAD_S = 1.5;
  let activeCard = null;

  function moveCursor(card, secondsFromPeak) {
    if (!card.clipInterval) return;
    const [startSeconds, endSeconds] = card.clipInterval;
    card.element
      .querySelector(".curve line")
      .setAttribute(
        "transform",
        `translate(${(100 * (secondsFromPeak - startSeconds)) / (endSeconds - startSeconds)})`,
      );
  }

  function stopPlayback() {
    if (!activeCard) return;
    activeCard.video.hidden = true;
    activeCard.video.controls = false;
    activeCard.video.ontimeupdate = null;
    if (!activeCard.video.error) activeCard.video.load(); // Browsers allow only so many open decoders.
    moveCursor(activeCard, 0);
    activeCard = null;
  }

  function startPlayback(card, seconds, { preview = false } = {}) {
    if (!card.video) return;
    if (activeCard !== card) stopPlayback();
    activeCard = card;
    Object.assign(card.video, { hidden: false, controls: !preview, loop: preview, currentTime: Math.max(0, seconds) });
    card.video.ontimeupdate = () => moveCursor(card, card.video.currentTime - card.peakAt);
    card.video.play().catch(() => {}); // Moving on before it has started rejects the promise.
  }

  const isOpen = (card) => activeCard === card && card.video?.controls;

  function togglePlayback(card) {
    if (!isOpen(card) || card.video.ended) startPlayback(card, 0);
    else if (card.video.paused) startPlayback(card, card.video.currentTime);
    else card.video.pause();
  }

  function seekBy(card, seconds) {
    if (isOpen(card)) card.video.currentTime += seconds;
    else startPlayback(card, card.peakAt + seconds);
  }

  function seekToCurve(card, event) {
    const { left, width } = card.element.querySelector(".curve").getBoundingClientRect();
    const [startSeconds, endSeconds] = card.clipInterval;
    startPlayback(card, card.peakAt + startSeconds + ((endSeconds - startSeconds) * (event.clientX - left)) / width);
  }

  function attachCard(card) {
    card.video = card.element.querySelector("video");
    moveCursor(card, 0);
    const frame = card.element.querySelector(".frame");
    if (!frame) return;
    const image = frame.firstElementChild;
    card.video.addEventListener("error", () => {
      if (activeCard === card) stopPlayback();
      card.video = null;
      frame.append(
        createElement(
          "p",
          { class: "missing" },
          "This clip is missing, or this browser cannot play it. The folder of clips must stay beside this page.",
        ),
      );
    });
    const setAspectRatio = () => frame.style.setProperty("--ratio", image.naturalWidth / image.naturalHeight);
    if (image.naturalWidth) setAspectRatio();
    else image.addEventListener("load", setAspectRatio);
    frame.addEventListener("pointerenter", (event) => {
      const isPlayerBusy = activeCard?.video.controls && (activeCard === card || !activeCard.video.paused);
      if (event.pointerType === "mouse" && !isPlayerBusy && !matchMedia("(prefers-reduced-motion)").matches) {
        startPlayback(card, card.peakAt - PREVIEW_LEAD_S, { preview: true });
      }
    });
    frame.addEventListener("pointerleave", () => activeCard === card && !card.video.controls && stopPlayback());
  }

  const getPreviewedCard = () => (activeCard && !activeCard.video.controls ? activeCard : null);
  return {
    attachCard,
    togglePlayback,
    seekBy,
    seekToCurve,
    stopPlayback,
    getPreviewedCard,
    hasOpenClip: () => Boolean(activeCard?.video.controls),
  };
})();
