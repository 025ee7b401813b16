// Talks to the observer.

import { byId } from "./dom.js";

/** The observer's answer that something is missing or not allowed. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {Query} query */
export function url(path, query = {}) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value != null && value !== "") params.set(name, String(value));
  }
  return params.size ? `${path}?${params}` : path;
}

/** @param {string} address @returns {Promise<any>} */
export async function get(address) {
  // Against the origin, because fetch refuses a page address that holds a password.
  const response = await fetch(location.origin + address, { signal: AbortSignal.timeout(30_000) });
  if (response.ok) return response.json();
  if (response.headers.get("Content-Type") !== "application/json") throw new Error(`status ${response.status}`);
  throw new Refusal(response.status, (await response.json()).error);
}

/** @param {string} segment */
export function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // not UTF-8
  }
}

/** The addresses of one task. Path segments are given already escaped. */
export class TaskRef {
  /** @param {string} id @param {string | null} [container] */
  constructor(id, container) {
    this.id = id;
    this.container = container;
  }

  /** @param {string} kind @param {(string | number)[]} segments */
  page(kind, ...segments) {
    return url(["", kind, this.id, ...segments].join("/"), { container: this.container });
  }

  /** @param {(string | number)[]} segments @param {Query} query */
  get(segments = [], query = {}) {
    return get(url(["/api/v1/tasks", this.id, ...segments].join("/"), { ...query, container: this.container }));
  }
}

/**
 * Runs step now, and again after each pause while the page is in view. Steps
 * never overlap. The function returned asks for one at once.
 * @param {() => Promise<number>} step returns the pause in milliseconds; Infinity is none
 */
export function poll(step) {
  const banner = byId("offline");
  let timer = 0;
  let running = false;
  let again = false;
  const run = async () => {
    clearTimeout(timer);
    if (running) {
      again = true;
      return;
    }
    running = true;
    let pause = 2000;
    try {
      pause = await step();
      banner.hidden = true;
    } catch (error) {
      if (banner.hidden) {
        const reason = error instanceof Error ? error.message : error;
        banner.textContent = `No answer from the observer since ${new Date().toLocaleTimeString()} (${reason}). This page is out of date, and keeps trying.`;
      }
      banner.hidden = false;
    }
    running = false;
    if (again) [again, pause] = [false, 0];
    if (pause < Infinity) timer = setTimeout(() => document.hidden || run(), pause);
  };
  document.addEventListener("visibilitychange", () => document.hidden || run());
  queueMicrotask(run);
  return run;
}
