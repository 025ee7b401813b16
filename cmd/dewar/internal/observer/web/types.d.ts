// The JSON API, as the Go files beside this folder define it.

interface Gauge { used?: number; reserved?: number; stale?: boolean; at_least?: boolean; estimate?: boolean; unmeasured?: number; capacity?: number }
interface Gauges { cpus: Gauge; mem_bytes: Gauge; disk_bytes: Gauge; gpus: Gauge }

interface Health { healthy: boolean; time?: number; failures: number; message?: string; process?: string }

interface Member {
  task_id: string;
  process: string;
  reserved: { cpus?: number; mem_bytes?: number };
  state: string;
  health?: Health;
  reason?: string;
  exit_code?: number;
}

interface Row extends Gauges {
  id: string;
  container_id: string;
  name: string;
  user: string;
  job?: string;
  labels?: Record<string, string>;
  agent?: { id: string; name: string; hostname?: string; address?: string };
  executor: "dewar" | "thermos" | "other" | "none" | "unknown";
  state: string;
  cause?: string;
  reason?: string;
  exit_code?: number;
  error?: string;
  launched?: number;
  ended?: number;
  running_processes: number;
  restarts: number;
  members?: Member[];
  unreachable?: number;
  unrecorded?: boolean;
  superseded?: boolean;
  private?: boolean;
  health?: Health;
  ready?: boolean;
  unready_processes?: string[];
  crashed_processes?: string[];
  disk_overrun?: { peak_bytes: number; reserved_bytes: number };
}

interface Counts { active: number; finished: number; all: number }
interface Choice { value: string; label?: string; count: number }
interface Choices { states: Choice[]; reasons: Choice[]; agents: Choice[]; jobs: Choice[] }

interface TaskList {
  hostname: string;
  roots: string[];
  cluster?: boolean;
  now: number;
  refreshed: number;
  problem?: string;
  counts: Counts;
  totals: Gauges;
  filtered: { counts: Counts; totals: Gauges };
  choices: Choices;
  matched: number;
  tasks: Row[];
}

interface Agent extends Gauges {
  id?: string;
  hostname?: string;
  address?: string;
  name: string;
  state: "active" | "recovering" | "unreachable";
  unreachable?: number;
  last_contact?: number;
  error?: string;
  tasks: Counts;
}

interface AgentList {
  cluster: boolean;
  hostname: string;
  now: number;
  problem?: string;
  matched: number;
  counts: { all: number; active: number; recovering: number; unreachable: number };
  agents: Agent[];
}

interface Share {
  cpus_user_time_secs?: number;
  cpus_system_time_secs?: number;
  cpus_rate?: number;
  cpus_peak_rate?: number;
  mem_rss_bytes?: number;
  mem_rss_peak_bytes?: number;
  processes?: number;
  threads?: number;
}

interface Device {
  name: string;
  utilization_percent?: number;
  mem_used_bytes?: number;
  mem_total_bytes?: number;
  temperature_celsius?: number;
  power_watts?: number;
}

interface Sample extends Share {
  timestamp: number;
  source?: string;
  cpus_throttled_time_secs?: number;
  mem_rss_lower_bound?: boolean;
  mem_agent_bytes?: number;
  mem_oom_kills?: number;
  io_read_bytes?: number;
  io_write_bytes?: number;
  disk_method?: string;
  disk_lower_bound?: boolean;
  gpus?: Device[];
  gpus_host_wide?: boolean;
}

interface Run {
  number: number;
  state: string;
  pid?: number;
  started?: number;
  stopped?: number;
  return_code?: number;
  out_of_memory?: boolean;
  start_error?: string;
  ready?: number;
  interruption?: "timeout" | "not_ready" | "restart" | "stop";
  interruption_detail?: string;
  restarted?: boolean;
  failed?: boolean;
}

interface Process {
  name: string;
  cmdline: string;
  daemon?: boolean;
  ephemeral?: boolean;
  final?: boolean;
  readiness_check?: boolean;
  failures: number;
  failed_runs: number;
  requested_restarts?: number;
  runs: Run[];
  usage?: Share;
  cpus?: Gauge;
  mem_bytes?: Gauge;
}

interface Detail extends Row {
  never_ran?: boolean;
  now: number;
  hostname: string;
  framework_id: string;
  executor_id: string;
  sandbox: string;
  ports?: Record<string, number>;
  statuses: { state: string; time: number; cause?: string }[];
  health_history?: Health[];
  processes: Process[];
  usage?: Sample;
  summary?: { cpus_time_secs?: number; gpus_peak_utilization_percent?: number; gpus_mem_peak_bytes?: number; mem_oom_kills?: number };
  advice?: { cpus?: number; mem_bytes?: number; disk_bytes?: number; gpus?: number; notes?: string[] };
  partial_summary?: boolean;
  out_of_memory?: { limit_bytes?: number };
  refusal?: string;
}

type Columns = { timestamp: number[] } & Record<string, (number | null)[]>;
interface Series { from: number; to: number; process: Columns; disk: Columns; gpu: Columns; error?: string }

type Child = Node | string | number | false | null | undefined | Child[];
type Query = Record<string, string | string[] | number | null | undefined>;
