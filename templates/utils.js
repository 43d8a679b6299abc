"use strict";
// Data and utilities for all scripts.

const data = JSON.parse(document.getElementById("data").textContent);
const isServed = location.protocol === "http:" && ["127.0.0.1", "localhost"].includes(location.hostname);
const getElement = (id) => document.getElementById(id);
const toHex = (bytes) => [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
const pluralize = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const formatDuration = (seconds) =>
  seconds < 90
    ? `${Math.round(seconds)} s`
    : seconds < 5400
      ? `${Math.round(seconds / 60)} min`
      : `${(seconds / 3600).toFixed(1)} h`;

function createElement(tag, attributes, ...children) {
  const isSvg = ["svg", "path", "line", "title", "polygon", "polyline", "text"].includes(tag);
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

// Dates such as 2026-03-14 are in the report's time zone. Noon UTC keeps them independent of the browser's.
const parseDate = (date) => new Date(`${date}T12:00Z`);
const addDays = (date, count) => new Date(parseDate(date).getTime() + count * 864e5).toISOString().slice(0, 10);
const formatHour = (hour) => `${String(hour % 24).padStart(2, "0")}:00`;
function formatDay(date, { year = false } = {}) {
  const [weekday, day, month, fullYear] = parseDate(date).toUTCString().replace(",", "").split(" ");
  return [weekday, Number(day), month, ...(year ? [fullYear] : [])].join(" ");
}

async function signMessage(key, message) {
  const encode = (text) => new TextEncoder().encode(text);
  const hmacKey = await crypto.subtle.importKey("raw", encode(key), { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return toHex(new Uint8Array(await crypto.subtle.sign("HMAC", hmacKey, encode(message))));
}

// After a server restart, this key gets a new cookie: see vadscan/commands/authentication.py.
let resumeKey = null;

async function postJson(route, body, { signal, canResume = true } = {}) {
  const post = (headers, content) =>
    fetch(route, { method: "POST", headers, body: JSON.stringify(content), signal }).catch(() => {
      throw new Error(signal?.aborted ? "vadscan does not answer" : "vadscan is no longer serving");
    });
  const response = await post({ "Content-Type": "application/json" }, body);
  const result = await response.json().catch(() => ({ error: "vadscan could not answer" }));
  if (result.challenge && resumeKey && canResume) {
    await post({ "X-Signature": await signMessage(resumeKey, `${location.host} ${result.challenge}`) });
    return postJson(route, body, { signal, canResume: false });
  }
  if (result.error) throw new Error(result.error);
  resumeKey = result.resume_key ?? resumeKey;
  return result;
}
