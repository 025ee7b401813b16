// The part of Aurora's AssignedTask that an executor needs. Names, ids and
// types match Aurora's on the wire; every other field is skipped on reading.
// Aurora's unions are structs here, which the binary protocol encodes alike.

namespace go aurora

struct JobKey {
  1: string role
  2: string environment
  3: string name
}

struct ExecutorConfig {
  1: string name
  // The job as JSON.
  2: string data
}

// One field is set.
struct Resource {
  1: optional double numCpus
  2: optional i64 ramMb
  3: optional i64 diskMb
  5: optional i64 numGpus
}

struct DockerImage {
  1: string name
  2: string tag
}

struct AppcImage {
  1: string name
}

// One field is set.
struct Image {
  1: optional DockerImage docker
  2: optional AppcImage appc
}

enum Mode {
  RW = 1
  RO = 2
}

struct Volume {
  1: string containerPath
  2: string hostPath
  3: Mode mode
}

struct MesosContainer {
  1: optional Image image
  2: optional list<Volume> volumes
}

struct DockerContainer {
  1: string image
}

// One field is set.
struct Container {
  1: optional MesosContainer mesos
  2: optional DockerContainer docker
}

struct TaskConfig {
  25: optional ExecutorConfig executorConfig
  28: optional JobKey job
  29: optional Container container
  32: optional set<Resource> resources
}

struct AssignedTask {
  1: string taskId
  3: string slaveHost
  4: optional TaskConfig task
  5: map<string, i32> assignedPorts
  6: i32 instanceId
}
