// What the list of jobs and a job's page share.

import { url } from "./api.js";
import { h } from "./dom.js";
import { bytes, cores, count, plural, sentence } from "./format.js";
import { recall } from "./paging.js";
import { choices, notice, tag } from "./widgets.js";

/** @typedef {import("./format.js").Format} Format */
/**
 * `hours` writes an amount multiplied by hours, and `flagUnit` is the amount that 1 stands for after `flag`.
 * @typedef {{key: "cpus" | "mem_bytes" | "disk_bytes", title: string, noun: string, sort: string, flag: string, flagUnit: number, colour: string, format: Format, hours: Format}} Resource
 */

export const refreshMillis = 5000;

/** @type {Format} */
function coreHours(figure) {
  if (figure === 0) return "none";
  if (figure < 0.01) return "<0.01 core-hours";
  return `${figure < 10 ? cores(figure) : count(Math.round(figure))} core-hours`;
}

/** @type {Format} */
const byteHours = (figure) => (figure === 0 ? "none" : `${bytes(figure)}-hours`);

/** @type {Resource[]} */
export const resources = [
  { key: "cpus", title: "CPU cores", noun: "CPU", sort: "cpus", flag: "--cpus", flagUnit: 1, colour: "--cpu", format: cores, hours: coreHours },
  { key: "mem_bytes", title: "Memory", noun: "memory", sort: "mem", flag: "--mem", flagUnit: 2 ** 20, colour: "--memory", format: bytes, hours: byteHours },
  { key: "disk_bytes", title: "Disk", noun: "disk", sort: "disk", flag: "--disk", flagUnit: 2 ** 20, colour: "--disk", format: bytes, hours: byteHours },
];

/** Links to this page for other periods. */
export function periods() {
  const kept = { ...Object.fromEntries(new URLSearchParams(location.search)), offset: null };
  const current = recall("since") ?? "";
  const ages = [["Last day", "1d"], ["7 days", "7d"], ["30 days", "30d"], ["All time", ""]];
  return choices("Period", ages.map(([text, since]) => [text, url("/jobs", { ...kept, since }), since === current]));
}

/** Its place is always taken, so that what is below it stays in place. @param {JobList} list */
export const missingRunsNotice = (list) => h("div", { role: "status" }, list.problem && notice("warn", "Runs may be missing", sentence(list.problem)));

/** @param {Job} job */
export function overrunTag({ disk_overruns: runs }) {
  return runs > 0 && tag(`${count(runs)} over disk`, `${plural(runs, "run")} went over the disk reservation, and would have been stopped with --disk-overrun stop`, "warn");
}

/** Names the jobs that a change of the executor's flag would hit. Its place too is always taken. @param {JobList} list */
export function overrunJobsNotice({ totals: { disk_overrun_jobs: jobs = [] } }) {
  const most = 20;
  const links = jobs.slice(0, most).map((job, i) => [i > 0 && ", ", h("a", { href: url("/jobs", { job, since: recall("since") }) }, job)]);
  return h("div", {}, jobs.length > 0 && notice("warn", `With --disk-overrun stop, runs of ${plural(jobs.length, "job")} would have been stopped`,
    [links, jobs.length > most && ` and ${count(jobs.length - most)} more, which dewar report names`]));
}

/** @param {JobList} list */
export function historyHint(list) {
  if (list.history) return null;
  return h("p", { class: "sub job-note" }, "A run is forgotten when Mesos removes its sandbox. To keep runs, start the observer with ", h("code", {}, "--history FILE"), ".");
}
