// One job's page: its advice, its runs, and the tasks that it has now.

import { get, poll, Refusal, url } from "./api.js";
import { hasGPUs, taskColumns, taskKey } from "./columns.js";
import { byId, h, patch, visible } from "./dom.js";
import { count, duration, optional, plural, sentence } from "./format.js";
import { historyHint, missingRunsNotice, overrunTag, periods, refreshMillis, resources } from "./jobparts.js";
import { runChart, runsKey, runTable } from "./jobruns.js";
import { jobTasksLink } from "./links.js";
import { Listing } from "./listing.js";
import { Paging, recall } from "./paging.js";
import { card, empty, notice, tag } from "./widgets.js";

/** @typedef {import("./jobparts.js").Resource} Resource */

/** @param {string} name */
export function jobPage(name) {
  const since = recall("since");
  const instances = new Listing(10, () => refresh(), { prefix: "active.", sort: "-launched" });
  const runs = new Paging(10, () => refresh(), { prefix: "runs." });
  document.title = visible(`${name} · Jobs · Dewar`);

  const refresh = poll(async () => {
    try {
      /** @type {[JobList, TaskList]} */
      const [list, active] = await Promise.all([
        get(url("/api/v1/jobs", { name, since })),
        get(url("/api/v1/tasks", { job: name, state: "active", ...instances.query() })),
      ]);
      if (instances.clamp(active.matched)) return 0;
      const job = list.jobs.at(0);
      patch(byId("host"), list.hostname);
      patch(byId("main"), head(name, job), missingRunsNotice(list),
        job ? [adviceCard(job), instancesCard(active, instances), runsCard(job, runs)] : noRuns(since), historyHint(list));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      patch(byId("main"), head(name), notice("bad", "This job cannot be shown", sentence(error.message)));
    }
    return refreshMillis;
  });
}

/** @param {string} name @param {Job} [job] */
function head(name, job) {
  return h("header", { class: "task-head" },
    h("div", { class: "title" }, h("h1", {}, name), job && h("span", { class: "condition" }, outcomeTags(job))),
    h("p", { class: "dim" },
      job && h("span", {}, `${plural(job.runs + job.active, "run")}, ${duration(job.run_time_secs)} in all`),
      h("span", {}, jobTasksLink(name, "List its tasks")),
      h("span", {}, h("a", { href: url("/jobs", { since: recall("since") }) }, "All jobs"))),
    h("div", { class: "tools job-tools" }, periods()));
}

/** @param {Job} job */
function outcomeTags(job) {
  return [
    job.active > 0 && tag(`${count(job.active)} active`),
    job.outcomes.map(({ runs, text, failed }) => tag(`${count(runs)} ${text}`, undefined, failed ? "bad" : "")),
    overrunTag(job),
  ];
}

/** @param {string | null} since */
function noRuns(since) {
  return h("section", { class: "card" }, empty(since ? "This job did not run in this period." : "No job has this name. It has not started yet, or its runs have been forgotten."));
}

/** @param {Job} job */
function adviceCard(job) {
  const { advice } = job;
  return card("What it uses, and what it should reserve", null,
    h("div", { class: "job-resources" }, resources.map((resource) => resourcePanel(job, resource))),
    runsKey(job),
    h("footer", { class: "job-advice" },
      job.disk_overruns > 0 && h("p", {}, `${plural(job.disk_overruns, "run")} went over the disk reservation, and would have been stopped with `, h("code", {}, "--disk-overrun stop"), "."),
      advice ? h("p", {}, "Next time, reserve ", h("code", {}, flagsOf(advice))) : h("p", { class: "dim" }, "No run was measured, so there is no advice."),
      advice?.notes && h("p", { class: "sub" }, advice.notes.join(" "))));
}

/** @param {NonNullable<Job["advice"]>} advice */
function flagsOf(advice) {
  const flags = resources.map(({ key, flag, flagUnit }) => advice[key] && `${flag} ${advice[key] / flagUnit}`);
  return [...flags, advice.gpus && `--gpus ${advice.gpus}`].filter(Boolean).join(" ");
}

/** @param {Job} job @param {Resource} resource */
function resourcePanel(job, resource) {
  const { key, title, format } = resource;
  const [used, reserved, advised] = [job.used[key], job.reserved[key], job.advice?.[key]];
  const atLeast = used?.max_at_least ? "≥" : "";
  return h("figure", { class: key },
    h("h3", {}, title),
    h("p", {}, h("b", {}, optional(advised, format)), h("span", { class: "dim" }, advised ? " advised, " : " no advice, ", reserved ? `${format(reserved)} reserved` : "none reserved")),
    h("p", { class: "dim saving" }, saving(job, resource)),
    runChart(job, resource),
    h("figcaption", { class: "sub" }, used ? `Peaks: median ${format(used.median)}, 95% within ${format(used.p95)}, highest ${atLeast}${format(used.max)}` : "Not measured"));
}

/** @param {Job} job @param {Resource} resource */
function saving(job, { key, format, hours }) {
  const [frees, wasted] = [job.frees[key], job.frees_hours[key]];
  if (!frees) return null;
  if (frees < 0) return h("span", { class: "short" }, `needs ${format(-frees)} more`);
  return `${format(frees)} too much, ${optional(wasted, hours)} wasted`;
}

/** @param {TaskList} active @param {Listing} listing */
function instancesCard(active, listing) {
  const title = ["Active now", h("span", { class: "count" }, count(active.matched))];
  if (active.matched === 0) return card(title, null, empty("No task of this job is active."));
  return card(title, null,
    listing.table(`active-tasks ${hasGPUs(active) ? "crowded" : ""}`, taskColumns(active, true), active.tasks, taskKey), listing.pager(active.matched));
}

/** @param {Job} job @param {Paging} paging */
function runsCard(job, paging) {
  const [shown, all] = [job.newest_runs.length, job.runs + job.active];
  const title = ["Runs", h("span", { class: "count" }, shown < all ? `the newest ${count(shown)} of ${count(all)}` : count(shown))];
  return card(title, null, runTable(paging.slice(job.newest_runs.toReversed())), paging.pager(shown));
}
