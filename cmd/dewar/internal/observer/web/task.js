// A task's overview, and its definition.

import { describeHealth, endedWithoutRuns, healthNotice, overrunNotice } from "./condition.js";
import { h } from "./dom.js";
import { bytes, clock, cores, count, cpuTime, duration, moment, optional, percent, plural, progress, sentence } from "./format.js";
import { framed } from "./frame.js";
import { agentTasksLink, jobAddress } from "./links.js";
import { members } from "./members.js";
import { Paging } from "./paging.js";
import { timeline } from "./timeline.js";
import { Usage } from "./usage.js";
import { badge, bar, card, empty, facts, notice, runBadge, staleTag, table, tag } from "./widgets.js";

/** @typedef {import("./api.js").TaskRef} TaskRef */

const processesPerPage = 50;

/** @param {TaskRef} ref */
export function taskPage(ref) {
  const paging = new Paging(processesPerPage, () => refresh());
  const usage = new Usage(ref, undefined, () => refresh());
  const refresh = framed(ref, { tab: "Overview", open: true }, (task) => {
    const shown = paging.slice(task.processes);
    const pages = paging.pager(task.processes.length);
    return [
      h("div", {}, cause(ref, task), healthNotice(task), overrunNotice(task), damage(task)),
      !task.never_ran && usage.show(task),
      processesCard(ref, task, shown, pages),
      shown.some((p) => p.runs.length > 0) && timeline(ref, task, shown, usage.last),
      h("div", { class: "pair" }, card("Details", null, details(task)), h("div", {}, advice(task), ports(task), devices(task), history(task))),
    ];
  });
}

/** @param {TaskRef} ref @param {Detail} task */
function cause(ref, task) {
  if (task.state === "SUCCESS") return null;
  const tone = task.state === "FAILED" ? "bad" : task.state === "LOST" ? "warn" : "plain";
  if (!endedWithoutRuns(task)) return task.cause && notice(tone, causeTitle(task), task.cause);
  return notice(tone, causeTitle(task), [
    task.cause && h("p", {}, task.cause),
    h("p", {}, task.never_ran && "Nothing ran, so it has no output or usage of its own. ", h("a", { href: ref.page("executor", "stderr") }, "The executor's stderr"), " may say more."),
  ]);
}

/** @param {Detail} task */
function causeTitle(task) {
  if (task.never_ran) return task.reason === "invalid" ? "It was refused, or could not be set up" : "It ended before any process started";
  return task.ended ? "Why it ended" : "Why it is ending";
}

/** The error of a task that is out of reach is in the notice of that. @param {Detail} task */
function damage({ error, unreachable }) {
  return error && !unreachable && notice("warn", "Part of this task's record cannot be read", sentence(error));
}

/** @param {TaskRef} ref @param {Detail} task @param {Process[]} shown @param {Child} pages */
function processesCard(ref, task, shown, pages) {
  const title = [task.members ? "Members" : "Processes", h("span", { class: "count" }, count(task.processes.length))];
  if (shown.length > 0) {
    return card(title, task.cpus.stale && staleTag(), task.members ? members(ref, task, shown, (p) => output(ref, p)) : processes(ref, task, shown), pages);
  }
  if (task.executor === "unknown" || task.never_ran) return null;
  const isForeign = task.executor === "other";
  if (!isForeign && !task.unrecorded) return card(title, null, empty("No process is on record."));
  const why = isForeign ? `Another executor ${task.ended ? "ran" : "runs"} this task.` : "No records of this task have been found, so only what Mesos knows of it is shown.";
  return card("Processes", null, empty(why, " Its output is under ", h("a", { href: ref.page("executor", "stdout") }, "Executor"), "."));
}

/** @param {TaskRef} ref @param {Detail} task @param {Process[]} shown */
function processes(ref, task, shown) {
  /** @param {(share: Share) => number | undefined} figure @param {import("./format.js").Format} format */
  const share = (figure, format) => {
    const whole = task.processes.reduce((sum, p) => sum + ((p.usage && figure(p.usage)) ?? 0), 0);
    return (/** @type {Process} */ p) => {
      const part = p.usage && figure(p.usage);
      return h("div", { class: "meter" },
        h("span", { class: "figures" }, h("b", { class: !part || task.cpus.stale ? "dim" : "" }, optional(part, format)),
          part != null && part > 0 && h("span", { class: "dim", title: "Its share of all the processes' use" }, ` · ${percent((100 * part) / whole)}`)),
        bar(part || undefined, whole, task.cpus.stale ? "stale" : ""));
    };
  };
  const now = [
    { title: "CPU", class: "use", cell: share((s) => s.cpus_rate, cores) },
    { title: "Memory", class: "use", cell: share((s) => s.mem_rss_bytes, bytes) },
  ];
  return table("processes", [
    { title: "Process", class: "lead", cell: (/** @type {Process} */ p) => [
      h("div", { class: "clip" }, h("a", { href: ref.page("process", encodeURIComponent(p.name)) }, p.name), kinds(p)),
      h("div", { class: "sub clip mono" }, p.cmdline.slice(0, 300).trim().replace(/\s*\n\s*/g, " ↵ ")),
    ] },
    { title: "State", class: "state", cell: (p) => {
      const run = p.runs.at(-1);
      if (!run) return h("span", { class: "dim" }, task.error ? "No run on record" : task.ended ? "Never ran" : "Not started");
      const note = task.unreachable && !run.stopped ? "when last seen" : progress(p, run);
      return [runBadge(task, run), h("div", { class: "sub cause", title: note }, note)];
    } },
    { title: "Runs", class: "number", cell: (p) => [count((p.runs.at(-1)?.number ?? -1) + 1), p.failed_runs > 0 && h("div", { class: "sub error" }, `${count(p.failed_runs)} failed`),
      p.requested_restarts != null && h("div", { class: "sub" }, `${count(p.requested_restarts)} on request`)] },
    ...(task.ended || !task.usage ? [] : now),
    ...(task.usage ? [{ title: "CPU time", class: "use", cell: share(cpuTime, duration) }] : []),
    { title: "Output", class: "links", cell: (p) => output(ref, p) },
  ], shown, (p) => p.name);
}

/** @param {TaskRef} ref @param {Process} process */
const output = (ref, process) => logLinks(ref, process, process.runs.findLast((run) => run.state !== "WAITING"));

/** @param {Process} process */
export function kinds({ daemon, ephemeral, final }) {
  return [daemon && tag("daemon", "Runs again after it succeeds"), ephemeral && tag("ephemeral", "The task does not wait for it"), final && tag("final", "Runs after all the others")];
}

/** @param {TaskRef} ref @param {Process} process @param {Run | undefined} run */
export function logLinks(ref, process, run) {
  return run && ["stdout", "stderr"].map((stream) => h("a", { href: ref.page("logs", encodeURIComponent(process.name), run.number, stream) }, stream));
}

/** @param {Detail} task */
function details(task) {
  const u = task.usage;
  const kills = task.summary?.mem_oom_kills ?? u?.mem_oom_kills;
  const mono = (/** @type {string} */ text) => text && h("span", { class: "mono" }, text);
  /** @param {number | undefined} figure @param {import("./format.js").Format} format */
  const known = (figure, format) => figure != null && format(figure);
  return facts([
    ["Launched", known(task.launched, moment)],
    ["Ended", known(task.ended, moment)],
    ["Reason", task.reason],
    ["Exit code", known(task.exit_code, String)],
    ["Health", task.health && describeHealth(task.health)],
    ["CPU time", known(task.summary?.cpus_time_secs ?? cpuTime(u), duration)],
    ["Throttled", known(u?.cpus_throttled_time_secs, duration)],
    ["Alive", !task.ended && !task.unreachable && u?.processes != null && u.threads != null && `${plural(u.processes, "process", "processes")}, ${plural(u.threads, "thread")}`],
    ["Out of memory", kills ? plural(kills, "kill") : null],
    ["Block I/O", u?.io_read_bytes != null && u.io_write_bytes != null && `${bytes(u.io_read_bytes)} read, ${bytes(u.io_write_bytes)} written`],
    ["Measured by", [u?.source, u?.disk_method && `${u.disk_method} (disk)`].filter(Boolean).join(", ")],
    ["Job", task.members ? null : task.job && h("a", { href: jobAddress(task.job), title: "This job's runs and advice" }, task.job)],
    ["Labels", Object.entries(task.labels ?? {}).map(([key, value]) => `${key}=${value}`).join(", ")],
    ["Agent", task.agent && [agentTasksLink(task.agent), h("div", { class: "sub mono" }, [task.agent.address, task.agent.id].filter(Boolean).join(" · "))]],
    ["Framework", mono(task.framework_id)],
    ["Executor", mono(task.executor_id)],
    ["Sandbox", mono(task.sandbox)],
  ]);
}

/** @param {Detail} task */
function advice({ advice }) {
  /** In the unit that Mesos takes. @param {number | undefined} size */
  const mebibytes = (size) => size != null && `${size / 2 ** 20} MiB`;
  return advice && card("Next time, reserve", null, facts([
    ["CPU", advice.cpus != null && cores(advice.cpus)],
    ["Memory", mebibytes(advice.mem_bytes)],
    ["Disk", mebibytes(advice.disk_bytes)],
    ["GPUs", advice.gpus != null && count(advice.gpus)],
    ["Notes", advice.notes?.join(" ")],
  ]));
}

/** @param {Detail} task */
function ports(task) {
  const list = Object.entries(task.ports ?? {}).slice(0, 200);
  // The name in the address bar is known to reach this machine; the recorded one may be anything.
  const host = task.agent ? task.agent.hostname : location.hostname;
  return list.length > 0 && card("Ports", null, facts(list.map(([name, port]) =>
    [name, task.ended || !host ? String(port) : h("a", { href: `http://${host}:${port}/` }, port)])));
}

/** @param {Detail} task */
function devices(task) {
  const gpus = task.usage?.gpus ?? [];
  return gpus.length > 0 && card("GPUs", task.gpus.stale && staleTag(), facts(gpus.map((gpu, i) => [`GPU ${i}`, task.ended ? gpu.name : [
    gpu.name, optional(gpu.utilization_percent, percent), `${optional(gpu.mem_used_bytes, bytes)} of ${optional(gpu.mem_total_bytes, bytes)}`,
    optional(gpu.temperature_celsius, (c) => `${Math.round(c)} °C`), optional(gpu.power_watts, (w) => `${Math.round(w)} W`),
  ].join(" · ")])));
}

/** @param {Detail} task */
function history(task) {
  // An end that came from outside is not among the task's own records.
  const end = task.ended && task.statuses.at(-1)?.state !== task.state ? [{ state: task.state, time: task.ended }] : [];
  return task.statuses.length > 0 && card("History", null, h("ol", { class: "history" }, [...task.statuses, ...end].map((status) =>
    h("li", {}, badge(status.state), h("span", { title: moment(status.time) }, clock(status.time)),
      h("span", { class: "dim" }, `+${duration(status.time - task.statuses[0].time)}`)))));
}

/** @param {TaskRef} ref */
export function definitionPage(ref) {
  /** @type {string | undefined} */
  let text;
  framed(ref, { tab: "Definition", title: "Definition" }, async () => {
    text ??= JSON.stringify(await ref.get(["definition"]), null, 2);
    return card("The task, with its templates filled in", null, h("pre", { class: "code" }, text));
  });
}
