// When each process ran.

import { h } from "./dom.js";
import { clock, duration, outcome } from "./format.js";
import { card } from "./widgets.js";

/** @param {import("./api.js").TaskRef} ref @param {Detail} task @param {Process[]} processes */
export function timeline(ref, task, processes) {
  const to = task.ended ?? task.now;
  const from = task.launched ?? to;
  const span = Math.max(to - from, 0.001);
  /** @param {number} time */
  const place = (time) => Math.max(0, Math.min(100, (100 * (time - from)) / span));

  /** @param {Process} process @param {Run} run */
  const block = (process, run) => {
    const started = run.started ?? run.stopped;
    if (started == null) return null;
    const stopped = run.stopped ?? to;
    const title = [`Run ${run.number}`, run.state.toLowerCase(), outcome(run), `from ${clock(started)} for ${duration(stopped - started)}`].filter(Boolean).join(", ");
    // The process's page has the same links for the keyboard, without a stop at each run.
    return h("a", {
      class: `run ${run.out_of_memory ? "failed" : run.state.toLowerCase()}`, title, "aria-label": title, tabindex: -1,
      href: ref.page("logs", encodeURIComponent(process.name), run.number, run.state === "FAILED" ? "stderr" : "stdout"),
      style: `left: min(${place(started).toFixed(2)}%, 100% - 4px); width: ${(place(stopped) - place(started)).toFixed(2)}%`,
    });
  };

  const key = h("div", { class: "key" }, ["running", "success", "failed", "killed"].map((state) => h("span", {}, h("i", { class: `run ${state}` }), state)));
  return card("Timeline", key, h("div", { class: "timeline" },
    processes.map((p) => [h("span", { class: "clip", title: p.name }, p.name), h("div", { class: "lane" }, p.runs.map((run) => block(p, run)))]),
    h("span"), h("div", { class: "scale dim" }, [0, 1, 2, 3, 4].map((quarter) => h("span", {}, duration((span * quarter) / 4))))));
}
