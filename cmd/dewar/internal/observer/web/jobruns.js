// A job's newest runs, as charts and as a table. Each run leads to its task, while that has a page.

import { TaskRef } from "./api.js";
import { h } from "./dom.js";
import { duration, moment, optional, plural, unknown } from "./format.js";
import { resources } from "./jobparts.js";
import { meter, table, tag } from "./widgets.js";

/** @typedef {import("./jobparts.js").Resource} Resource */

const gone = "Its sandbox has been removed, so it has no page";

/** @param {number} secs */
const minute = (secs) => moment(secs).slice(0, -3);

/** @param {JobRun} run */
const runKey = (run) => `${run.task_id}/${run.launched}`;

/** @param {JobRun} run */
const addressOf = (run) => new TaskRef(encodeURIComponent(run.task_id), run.container_id).page("task");

/** @param {JobRun} run */
const outcomeOf = (run) => run.outcome?.text ?? (run.unreachable ? "out of reach" : "active");

/** @param {JobRun} run */
const overrunOf = (run) => run.disk_overrun && tag("over disk", "It went over the disk reservation, and was not stopped for it", "warn");

/** A column for each run: its peak in front of its reservation. @param {Job} job @param {Resource} resource */
export function runChart(job, resource) {
  const { key, title, colour, format } = resource;
  const [runs, advised] = [job.newest_runs, job.advice?.[key]];
  const top = Math.max(advised ?? 0, ...runs.flatMap((run) => [run[key].used ?? 0, run[key].reserved ?? 0]));
  const share = (/** @type {number} */ figure) => `${((100 * figure) / (top || 1)).toFixed(1)}%`;
  const time = (/** @type {JobRun | undefined} */ run) => h("span", {}, run && (run.ended ? minute(run.ended) : "now"));
  return h("div", { class: "job-chart" },
    h("div", { class: "sub job-scale" }, top > 0 && [format(top), format(top / 2), "0"].map((label) => h("span", {}, label))),
    h("div", { class: "job-runs", role: "group", "aria-label": `${title} of the newest ${plural(runs.length, "run")}`, style: `--fill: var(${colour})` },
      runs.map((run) => runColumn(run, resource, share)),
      advised != null && h("i", { class: "advised", style: `bottom: ${share(advised)}` })),
    h("div", { class: "sub job-times" }, time(runs[0]), runs.length > 1 && time(runs.at(-1))));
}

/** @param {JobRun} run @param {Resource} resource @param {(figure: number) => string} share */
function runColumn(run, { key, format }, share) {
  const { used, reserved, cut_short: cutShort, at_least: atLeast } = run[key];
  const failed = Boolean(run.outcome?.failed);
  // A run that hit its limit used all of it, whatever was measured.
  const height = cutShort ? Math.max(used ?? 0, reserved ?? 0) : used;
  const bars = [
    reserved != null && h("i", { class: "reserved", style: `height: ${share(reserved)}` }),
    (height != null || failed) && h("i", { class: "used", style: `height: ${share(height ?? 0)}` }),
  ];
  const peak = used == null ? "Not measured" : `Peak ${atLeast ? "at least " : ""}${format(used)}${reserved ? ` of ${format(reserved)}` : ""}`;
  const title = `${run.task_id}: ${outcomeOf(run)}${run.ended ? ` at ${moment(run.ended)}` : ""}\n${peak}`;
  const attributes = { "data-key": `${key}/${runKey(run)}`, class: cutShort ? "bad" : failed ? "warn" : "" };
  if (!run.container_id) return h("span", { ...attributes, role: "img", title: `${title}\n${gone}` }, bars);
  // The table has the same links, so Tab need not go through those of three charts.
  return h("a", { ...attributes, href: addressOf(run), tabindex: -1, title }, bars);
}

/** @param {Job} job */
export function runsKey(job) {
  /** @param {string} fill @param {string} text */
  const entry = (fill, text) => h("span", {}, h("i", { class: "run", style: `--fill: var(${fill})` }), text);
  const someGone = job.newest_runs.some((run) => !run.container_id);
  return h("div", { class: "key job-key" },
    h("span", {}, "Each column is a run's peak, and leads to its task."),
    entry("--line", "reserved"), h("span", {}, h("i", { class: "reserved" }), "advised"), entry("--bad-fill", "hit this limit"), entry("--warn-fill", "failed otherwise"),
    someGone && h("span", {}, "A faded run has no page, because its sandbox has been removed."));
}

/** @param {JobRun[]} runs */
export function runTable(runs) {
  return table("job-run-list", [
    { title: "Task", class: "lead", cell: taskOf },
    { title: "Result", class: "outcome", cell: (run) => [h("span", { class: run.outcome?.failed ? "short" : "" }, outcomeOf(run)), overrunOf(run)] },
    ...resources.map((resource) => ({ title: `Peak ${resource.noun}`, class: "use", cell: (/** @type {JobRun} */ run) => peakOf(run, resource) })),
    { title: "Ran for", class: "number", cell: (run) => (run.launched && run.ended ? duration(run.ended - run.launched) : unknown) },
    { title: "Ended", class: "ended", cell: (run) => optional(run.ended, minute) },
  ], runs, runKey);
}

/** @param {JobRun} run */
function taskOf(run) {
  if (run.container_id) return h("div", { class: "clip", title: run.task_id }, h("a", { href: addressOf(run) }, run.task_id));
  return [h("div", { class: "clip", title: run.task_id }, run.task_id), h("div", { class: "sub", title: gone }, "sandbox removed")];
}

/** @param {JobRun} run @param {Resource} resource */
function peakOf(run, { key, format }) {
  return meter(run[key], format, key !== "cpus");
}
