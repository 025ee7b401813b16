// The Jobs page: a row for each job, with what it wastes.

import { get, poll, Refusal, url } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { count, duration, optional, plural, sentence, unknown } from "./format.js";
import { jobPage } from "./job.js";
import { historyHint, missingRunsNotice, overrunJobsNotice, overrunTag, periods, refreshMillis, resources } from "./jobparts.js";
import { columnOf, Listing } from "./listing.js";
import { recall } from "./paging.js";
import { Search } from "./search.js";
import { empty, notice, tile } from "./widgets.js";

/** @typedef {import("./jobparts.js").Resource} Resource */
/** @typedef {import("./listing.js").Column<Job>} Column */

export function jobsPage() {
  const name = recall("job");
  if (name) return jobPage(name);

  const since = recall("since");
  const listing = new Listing(50, () => refresh(), { sort: "-mem" });
  const search = new Search("Jobs", "Search by the job's name", () => {
    listing.rewind();
    refresh();
  });
  document.title = "Jobs · Dewar";

  const refresh = poll(async () => {
    const q = search.text;
    const tools = h("div", { class: "tools job-tools" }, periods());
    try {
      /** @type {JobList} */
      const list = await get(url("/api/v1/jobs", { q, since, runs: 0, ...listing.query(), ...orderOf(listing.sort) }));
      if (listing.clamp(list.matched)) return 0;
      patch(byId("host"), list.hostname);
      patch(byId("main"), search.heading, tools, missingRunsNotice(list), overrunJobsNotice(list),
        list.matched === 0 ? h("section", { class: "card" }, empty(whyEmpty(q, since))) : overview(list, listing), historyHint(list));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      patch(byId("main"), search.heading, tools, notice("bad", "The jobs cannot be shown", sentence(error.message)));
    }
    return refreshMillis;
  });
}

/** A listing's "-" descends, whereas this API puts names in ascending order and figures in descending. @param {string} order */
function orderOf(order) {
  const sort = columnOf(order);
  const usual = sort === "job" ? sort : `-${sort}`;
  return { sort, reverse: order === usual ? null : "true" };
}

/** @param {string} q @param {string | null} since */
function whyEmpty(q, since) {
  if (since) return q ? `No job whose name holds “${q}” ran in this period.` : "No job ran in this period.";
  return q ? `No job's name holds “${q}”.` : "No job has run yet.";
}

/** @param {JobList} list @param {Listing} listing */
function overview(list, listing) {
  const { runs, active, failed } = list.totals;
  return [
    h("div", { class: "tiles job-tiles" },
      tile("Jobs", h("b", {}, count(list.matched)), h("span", { class: "dim" }, `${plural(runs + active, "run")}: ${count(active)} active, ${count(failed)} failed`)),
      resources.map((resource) => wasteTile(list.totals, resource))),
    h("p", { class: "sub job-note" }, "Waste is what a job reserves beyond the advice, multiplied by the hours that it ran. An arrow leads from what it reserves to the advice."),
    h("section", { class: "card" }, listing.table("jobs", columns.map((column) => markIfOrdered(column, listing.sort)), list.jobs, (job) => job.job), listing.pager(list.matched)),
  ];
}

/** @param {Column} column @param {string} order @returns {Column} */
function markIfOrdered(column, order) {
  const ordered = columnOf(column.sort ?? "") === columnOf(order);
  return ordered ? { ...column, class: `${column.class} ordered` } : column;
}

/** @param {JobTotals} totals @param {Resource} resource */
function wasteTile(totals, { key, noun, hours }) {
  const { frees_hours: wasted, advised_jobs: advised, short_jobs: short } = totals[key];
  if (advised === 0) return tile(`Wasted ${noun}`, h("b", { class: "dim" }, unknown), h("span", { class: "dim" }, "not measured"));
  return tile(`Wasted ${noun}`, h("b", {}, hours(wasted)),
    h("span", { class: "dim" }, `${plural(advised, "job")} measured`, short > 0 && [", ", h("span", { class: "short" }, `${count(short)} ${short === 1 ? "needs" : "need"} more`)]));
}

/** @param {number} n @param {string} [tone] */
const tally = (n, tone = "") => h("span", { class: n === 0 ? "dim" : tone }, count(n));

/** @type {Column[]} */
const columns = [
  { title: "Job", sort: "job", class: "lead", cell: (job) => [jobLink(job), job.disk_overruns > 0 && h("span", { class: "condition" }, overrunTag(job))] },
  { title: "Runs", sort: "-runs", hint: "Active and ended", class: "number", cell: (job) => tally(job.runs + job.active) },
  { title: "Active", sort: "-active", class: "number", cell: (job) => tally(job.active) },
  { title: "Failed", sort: "-failed", class: "number", cell: (job) => tally(job.failed, "short") },
  { title: "Run time", sort: "-run_time", hint: "Of all its runs together", class: "number", cell: (job) => h("span", {}, duration(job.run_time_secs)) },
  ...resources.map((resource) => ({ title: `Wasted ${resource.noun}`, sort: `-${resource.sort}`, class: "waste", cell: (/** @type {Job} */ job) => waste(job, resource) })),
];

/** @param {Job} job */
function jobLink({ job }) {
  return h("div", { class: "clip" }, h("a", { class: "job", href: url("/jobs", { job, since: recall("since") }), title: job }, job));
}

/** @param {Job} job @param {Resource} resource */
function waste(job, { key, format, hours }) {
  const [frees, wasted, reserved, advised] = [job.frees[key], job.frees_hours[key], job.reserved[key], job.advice?.[key]];
  if (frees == null || wasted == null) {
    return [h("span", { class: "dim" }, unknown), h("div", { class: "sub" }, reserved == null ? "none reserved" : "not measured")];
  }
  return [
    frees < 0 ? h("span", { class: "short" }, `${hours(-wasted)} short`) : h("span", {}, hours(wasted)),
    h("div", { class: "sub" }, `${optional(reserved, format)} → ${optional(advised, format)}`),
  ];
}
