// When each process ran, and when the task was healthy.

import { describeHealth } from "./condition.js";
import { h } from "./dom.js";
import { clock, duration, overdue, progress } from "./format.js";
import { card } from "./widgets.js";

/** @param {import("./api.js").TaskRef} ref @param {Detail} task @param {Process[]} processes */
export function timeline(ref, task, processes) {
  const to = task.ended ?? task.now;
  const from = task.launched ?? to;
  const span = Math.max(to - from, 0.001);
  /** @param {number} time */
  const place = (time) => Math.max(0, Math.min(100, (100 * (time - from)) / span));
  /** @param {number} start @param {number} end */
  const extent = (start, end) => `left: min(${place(start).toFixed(2)}%, 100% - 4px); width: ${(place(end) - place(start)).toFixed(2)}%`;

  /** @param {Process} process @param {Run} run */
  const block = (process, run) => {
    const started = run.started ?? run.stopped;
    if (started == null) return null;
    const stopped = run.stopped ?? to;
    const title = [`Run ${run.number}`, run.state.toLowerCase(), progress(process, run), `from ${clock(started)} for ${duration(stopped - started)}`].filter(Boolean).join(", ");
    const failed = run.out_of_memory || (run.stopped != null && overdue(run)) || (run.state === "FAILED" && !run.restarted);
    const unready = process.readiness_check && stopped > started ? (Math.min(run.ready ?? stopped, stopped) - started) / (stopped - started) : 0;
    // The process's page has the same links for the keyboard, without a stop at each run.
    return h("a", {
      class: `run ${failed ? "failed" : run.restarted && run.stopped ? "killed" : run.state.toLowerCase()}`, title, "aria-label": title, tabindex: -1,
      href: ref.page("logs", encodeURIComponent(process.name), run.number, failed ? "stderr" : "stdout"),
      style: extent(started, stopped),
    }, unready > 0 && h("span", { class: "unready", style: `width: ${(100 * unready).toFixed(2)}%` }));
  };

  /** Each verdict holds until the next. @param {string} name @param {Process} [member] */
  const healthLane = (name, member) => {
    const verdicts = (task.health_history ?? []).filter((v) => v.process === member?.name && v.time);
    return verdicts.length > 0 && [h("span", { class: "clip dim", title: name }, name), h("div", { class: "lane health" }, verdicts.map((v, i) =>
      h("span", { class: `run ${v.healthy ? "success" : "failed"}`, title: describeHealth(v), style: extent(v.time ?? from, verdicts[i + 1]?.time ?? member?.runs.at(-1)?.stopped ?? to) })))];
  };

  const key = h("div", { class: "key" }, ["running", "success", "failed", "killed"].map((state) => h("span", {}, h("i", { class: `run ${state}` }), state)),
    processes.some((p) => p.readiness_check) && h("span", {}, h("i", { class: "run running" }, h("span", { class: "unready" })), "not ready"));
  return card("Timeline", key, h("div", { class: "timeline" },
    processes.map((p) => [h("span", { class: "clip", title: p.name }, p.name), h("div", { class: "lane" }, p.runs.map((run) => block(p, run))), healthLane(`${p.name} health`, p)]),
    healthLane("health"),
    h("span"), h("div", { class: "scale dim" }, [0, 1, 2, 3, 4].map((quarter) => h("span", {}, duration((span * quarter) / 4))))));
}
