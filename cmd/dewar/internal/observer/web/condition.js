// How well a task is doing: its health, its readiness, its crashed processes and an overrun of its disk.

import { h } from "./dom.js";
import { bytes, clock, count, plural, recently, sentence } from "./format.js";
import { notice, tag } from "./widgets.js";

/** @param {string[]} names */
const some = (names) => names.slice(0, 10).join(", ") + (names.length > 10 ? ` and ${count(names.length - 10)} more` : "");

/** @param {Health} health */
export function describeHealth({ healthy, failures, time, message }) {
  const when = time ? ` ${healthy ? "since" : "as of"} ${clock(time)}` : "";
  return healthy ? `Healthy${when}` : `${plural(failures, "failed check")}${failures > 1 ? " in a row" : ""}${when}${message ? `: ${message}` : ""}`;
}

/** @param {Health | undefined} health */
export const healthTag = (health) => health && tag(health.healthy ? "healthy" : "unhealthy", describeHealth(health), health.healthy ? "good" : "bad");

/** @param {NonNullable<Row["disk_overrun"]>} overrun */
const describeOverrun = ({ peak_bytes: peak, reserved_bytes: reserved }) =>
  `It used ${bytes(peak)} of disk, over the ${bytes(reserved)} reserved. With --disk-overrun stop, a running task that does so is stopped.`;

/** What is wrong, or else what is right. Of a task that has ended, only its crashes and an overrun; of one out of reach, no good news. @param {Row} task */
export function conditionTags({ ended, unreachable, health, ready, unready_processes: unready, crashed_processes: crashed, disk_overrun: overrun }) {
  const wrong = [
    !ended && health?.healthy === false && healthTag(health),
    crashed && tag(`crashed: ${crashed[0]}${crashed.length > 1 ? ` +${count(crashed.length - 1)}` : ""}`, `Not running after a crash: ${some(crashed)}`, "bad"),
    unready && tag("not ready", `Waiting for ${some(unready)}`, "warn"),
    overrun && tag("over disk", describeOverrun(overrun), "warn"),
  ].filter(Boolean);
  const tags = wrong.length > 0 ? wrong : !ended && !unreachable && (healthTag(health) || (ready && tag("ready", "Every readiness check has passed", "good")));
  return tags && h("span", { class: "condition" }, tags);
}

/** @param {Detail} task */
export function healthNotice({ state, health }) {
  return state === "ACTIVE" && health?.healthy === false && notice("bad", `${health.process ?? "The task"} is failing its health check`, describeHealth(health));
}

/** @param {Detail} task */
export function overrunNotice({ disk_overrun: overrun }) {
  return overrun && notice("warn", "The task went over its disk reservation, and was not stopped for it", describeOverrun(overrun));
}

/** @param {Detail} task */
export function unreachableNotice({ unreachable, now, error }) {
  if (!unreachable) return null;
  return notice("warn", `Its agent has been out of reach since ${recently(unreachable, now)}`,
    `${error ? sentence(error) : "The task may still be running."}\nThis page shows what was last known, and catches up when the agent is back.`);
}

/** Whether a task has ended without any run on record. @param {Detail} task */
export const endedWithoutRuns = (task) => task.ended != null && task.processes.every((process) => process.runs.length === 0);
