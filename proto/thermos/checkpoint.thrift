// The records of a runner checkpoint. Fields below 100 are those of Apache
// Aurora's Thermos, so each reads the other's files. Fields from 100 are
// Dewar's; Thermos skips them. Never renumber or retype a field.

namespace go thermos

enum TaskState {
  ACTIVE = 0
  SUCCESS = 1
  FAILED = 2
  KILLED = 3
  LOST = 4
  CLEANING = 5
  FINALIZING = 6
}

enum ProcessState {
  WAITING = 0
  FORKED = 1
  RUNNING = 2
  SUCCESS = 3
  KILLED = 4
  FAILED = 5
  LOST = 6
}

// One task of a Mesos task group, and the process that runs it.
struct Member {
  1: optional string task_id
  2: optional string process
  // Its part of the reservation.
  3: optional double cpus
  4: optional i64 mem_bytes
  5: optional i64 disk_bytes
  6: optional i32 gpus
  7: optional string job
  8: optional map<string, string> labels
}

struct RunnerHeader {
  1: optional string task_id
  2: optional i64 launch_time_ms
  3: optional string sandbox
  4: optional string hostname
  5: optional string user
  6: optional map<string, i64> ports
  7: optional string log_dir
  8: optional i32 uid

  // Absent in Thermos's files.
  100: optional i32 format_version
  // The reservation.
  101: optional double cpus
  102: optional i64 mem_bytes
  103: optional i64 disk_bytes
  104: optional i32 gpus

  // "mesos" if the task works in the Mesos sandbox itself. Otherwise absent.
  130: optional string layout

  // Set for a group of several tasks. Then task_id is the executor's id.
  140: optional list<Member> members

  // What the runs of one job have in common, and the TaskInfo's labels.
  160: optional string job
  161: optional map<string, string> labels
}

struct ProcessStatus {
  1: optional i64 seq
  3: optional string process
  5: optional ProcessState state
  6: optional double start_time
  7: optional i32 pid
  8: optional double stop_time
  9: optional i32 return_code
  // Dewar has no coordinator: this is the leader of the run's process group.
  10: optional i32 coordinator_pid
  11: optional double fork_time

  // With WAITING: the run's number and how many earlier runs failed, so that
  // the records of earlier runs can be dropped.
  100: optional i64 run
  101: optional i64 failures
  // With RUNNING and the end of a run: CLOCK_MONOTONIC, which delays are counted on.
  102: optional i64 monotonic_ns
  // The kernel killed it for lack of memory.
  103: optional bool out_of_memory
  // Why it could not be started.
  104: optional string start_error

  // With the end of a member that was asked to stop: its terminal state, and why.
  140: optional TaskState stop_outcome
  141: optional string stop_cause
  142: optional string stop_reason

  // With WAITING, like 101: how many earlier runs were restarted on request, and
  // whether one of them became ready.
  150: optional i64 restarts
  151: optional bool was_ready
}

// Something that happened to a process's newest run, and is no state of Thermos's.
struct RunEvent {
  1: optional string process
  2: optional i64 run
  // "ready", or a checkpoint.InterruptionKind.
  3: optional string kind
  4: optional i64 timestamp_ms
  5: optional i64 monotonic_ns
  6: optional string detail
}

// A verdict of the task's health check.
struct HealthVerdict {
  // Set if the check is that of one member of a group.
  1: optional string process
  2: optional bool healthy
  3: optional i64 timestamp_ms
  // How many checks in a row have failed.
  4: optional i64 failures
  5: optional string message
}

struct TaskStatus {
  1: optional TaskState state
  2: optional i64 timestamp_ms
  3: optional i32 runner_pid
  4: optional i32 runner_uid

  100: optional i64 monotonic_ns
  // With CLEANING: the terminal state that the task is heading for.
  101: optional TaskState outcome
  // With CLEANING and the terminal state: why, for a person.
  102: optional string cause
  // With the same two: why, as one word (see checkpoint.Reason), and the exit
  // code, or minus the signal, of the process that decided the end, if one did.
  110: optional string reason
  111: optional i32 exit_code

  // A record with one of these is no change of state. Thermos refuses any new kind
  // of record, so they travel in a copy of the task's current status.
  150: optional RunEvent run_event
  151: optional HealthVerdict health
}

union RunnerCkpt {
  1: RunnerHeader runner_header
  2: ProcessStatus process_status
  3: TaskStatus task_status
}
