// The answers of /api/v1/jobs.

interface PerResource<T> { cpus?: T; mem_bytes?: T; disk_bytes?: T }
interface Outcome { text: string; failed?: boolean }
interface JobRun extends Required<PerResource<{ used?: number; reserved?: number; cut_short?: boolean; at_least?: boolean }>> {
  task_id: string;
  container_id?: string;
  launched?: number;
  ended?: number;
  outcome?: Outcome;
  unreachable?: boolean;
  disk_overrun?: boolean;
}
interface Job {
  job: string;
  runs: number;
  active: number;
  failed: number;
  disk_overruns: number;
  outcomes: (Outcome & { runs: number })[];
  run_time_secs: number;
  reserved: PerResource<number>;
  used: PerResource<{ median: number; p95: number; max: number; max_at_least?: boolean }>;
  advice?: Detail["advice"];
  frees: PerResource<number>;
  frees_hours: PerResource<number>;
  newest_runs: JobRun[];
}
interface JobTotals extends Required<PerResource<{ frees_hours: number; advised_jobs: number; short_jobs: number }>> { runs: number; active: number; failed: number; disk_overrun_jobs?: string[] }
interface JobList { hostname: string; history: boolean; problem?: string; matched: number; totals: JobTotals; jobs: Job[] }
