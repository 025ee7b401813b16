package integration

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	mesos "github.com/mesos/mesos-go/api/v1/lib"
	"github.com/mesos/mesos-go/api/v1/lib/quota"
	"github.com/mesos/mesos-go/api/v1/lib/scheduler"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/testutil/master"
)

func TestSubmitExplainsAWait(t *testing.T) {
	t.Parallel()
	with := func(change func(*master.Agent)) []master.Agent {
		a := plainAgent()
		change(&a)
		return []master.Agent{a}
	}
	plain := func() []master.Agent { return []master.Agent{plainAgent()} }
	cpus := func(n float64) map[string]mesos.Value_Scalar {
		return map[string]mesos.Value_Scalar{"cpus": {Value: n}}
	}
	closed := master.Realm{"operator": "made up"}
	for name, test := range map[string]struct {
		cfg   master.Config
		flags []string
		want  string
	}{
		"no agents":  {want: "the cluster has no agents"},
		"too small":  {master.Config{Agents: append(plain(), plainAgent())}, []string{"--mem", "5000"}, "too small even when idle: it has mem 4096 MB (936 MB short) (and 1 more agent likewise)"},
		"no GPUs":    {master.Config{Agents: plain()}, []string{"--gpus", "2"}, "it has gpus 0 (2 short)"},
		"fixed port": {master.Config{Agents: plain()}, []string{"--port", "http:8080"}, "no port 8080"},
		"only GPU agents": {master.Config{Agents: []master.Agent{plainAgent(master.Scalar("gpus", 1))}}, nil,
			"localhost has GPUs, and Mesos offers such agents only to frameworks with the GPU_RESOURCES capability, which is off"},
		"reserved": {master.Config{Agents: []master.Agent{plainAgent(master.Scalar("cpus", 8, "ads"))}}, []string{"--cpus", "6"},
			"has cpus 4 (2.1 short) for the role *; the rest is reserved for ads"},
		"held": {master.Config{Agents: with(func(a *master.Agent) {
			a.Tenants = []master.Tenant{{Name: "marathon", Role: "web", Resources: []mesos.Resource{master.Scalar("cpus", 3.75)}}}
		})}, nil, `has free only cpus 0.25 (0.35 short); the rest is held by other frameworks (cpus across the cluster: "marathon" 3.75)`},
		"deactivated": {master.Config{Agents: with(func(a *master.Agent) { a.Deactivated = true })}, nil, "deactivated or draining"},
		"far away":    {master.Config{Agents: with(func(a *master.Agent) { a.Region = "cloud" })}, nil, "localhost is in the region cloud, and submit is offered only the master's, home"},
		"near, but with GPUs": {master.Config{Agents: with(func(a *master.Agent) {
			a.Region, a.Resources = master.HomeRegion, append(a.Resources, master.Scalar("gpus", 1))
		})}, nil, "localhost has GPUs"},
		"our quota": {master.Config{Agents: plain(), Quotas: []quota.QuotaConfig{{Role: "lab", Limits: cpus(1)}}}, []string{"--role", "lab/a", "--cpus", "2"},
			"the quota of the role lab limits cpus to 1, of which 0 is used: 1.1 short"},
		"another's quota": {master.Config{Agents: plain(), Quotas: []quota.QuotaConfig{{Role: "prod", Guarantees: cpus(3.5)}}}, nil,
			"quota holds cpus 3.5 of the cluster's free 4 for prod"},
		"state closed": {master.Config{Agents: plain(), Operators: closed}, []string{"--disk", "5000"},
			"the closest offer, from localhost, has disk 4096 MB (912 MB short)"},
		"state closed, no offers": {master.Config{Operators: closed}, nil, "its operator API wants credentials"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, test.cfg)
			c.submit(append(test.flags, "--offer-timeout-secs", "1", "--", "true")...).Expect(1, test.want, "no offer fitted within 1")
			if declines := len(c.Calls(scheduler.Call_DECLINE)); declines > 3 || len(c.Calls(scheduler.Call_ACCEPT)) > 0 {
				t.Errorf("%d declines, or a launch", declines)
			}
		})
	}
}

func TestSubmitLaunchesOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	busy := plainAgent()
	busy.Tenants = []master.Tenant{{Name: "spark", Role: "*", Resources: []mesos.Resource{master.Scalar("mem", 4000)}}}
	c := startCluster(t, master.Config{Agents: []master.Agent{busy}})
	p := c.start("--", "echo", "at last")
	p.Await(`"spark" 4000 MB`)
	c.EvictTenants()
	wantStdout(t, p.Wait().Expect(0), "at last\n")
}

func TestSubmitPrintsWhatNvidiaSMIDoes(t *testing.T) {
	t.Parallel()
	tools := harness.New(t)
	tools.Write("nvidia-smi", "#!/bin/sh\necho 'GPU 0: made up'\n")
	c := startCluster(t, master.Config{Agents: []master.Agent{plainAgent(), plainAgent(master.Scalar("gpus", 2))}})
	wantStdout(t, c.submit("--gpus", "1", "--", tools.Dir+"/nvidia-smi").Expect(0, "gpus 1"), "GPU 0: made up\n")
	task := c.Calls(scheduler.Call_ACCEPT)[0].Accept.Operations[0].LaunchGroup.TaskGroup.Tasks[0]
	if !strings.HasSuffix(task.AgentID.Value, "-S1") || !strings.Contains(mesos.Resources(task.Resources).String(), "gpus:1") {
		t.Errorf("launched %v", task)
	}

	c = startCluster(t, master.Config{Agents: []master.Agent{plainAgent(master.Scalar("gpus", 2))}})
	c.submit("--allow-gpu-agents", "--", "true").Expect(0)
}

func TestSubmitTakesReservedResourcesFirstAndNoVolume(t *testing.T) {
	t.Parallel()
	dynamic, volume := master.Scalar("mem", 100, "lab"), master.Scalar("disk", 9000, "lab")
	dynamic.Reservations[0].Principal = new("operator")
	volume.Disk = &mesos.Resource_DiskInfo{Persistence: &mesos.Resource_DiskInfo_Persistence{ID: "precious"}}
	c := startCluster(t, master.Config{Agents: []master.Agent{plainAgent(master.Scalar("cpus", 0.3, "lab"), dynamic, volume)}})
	c.submit("--role", "lab/a", "--cpus", "4.2", "--port", "http:31050", "--", "true").Expect(0, "http:31050")

	var reserved []string
	for _, r := range c.Calls(scheduler.Call_ACCEPT)[0].Accept.Operations[0].LaunchGroup.TaskGroup.Tasks[0].Resources {
		if len(r.Reservations) > 0 {
			reserved = append(reserved, r.Name)
		}
	}
	if !slices.Equal(reserved, []string{"cpus", "mem"}) {
		t.Errorf("the task's reserved resources are %q", reserved)
	}
}

func TestSubmitExplainsItsDefaultDisk(t *testing.T) {
	t.Parallel()
	plainCluster(t, master.Config{}).submit("--task-disk-collection-interval-secs", "0.1", "--mem", "1024",
		"--", "sh", "-c", "fallocate -l 270M big || head -c 283000000 /dev/zero > big; sleep 600").
		Expect(1, "Disk limit exceeded", "256 MB of disk were only the default of dewar submit; reserve more with --disk")
}

func TestSubmitHasTheExecutorFetched(t *testing.T) {
	t.Parallel()
	c := plainCluster(t, master.Config{})
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/dewar-v1" {
			http.NotFound(w, r)
			return
		}
		http.ServeFile(w, r, c.Binary)
	}))
	defer files.Close()
	wantStdout(t, c.submit("--executor-path=", "--executor-uri", files.URL+"/dewar-v1?signed=1", "--", "echo", "fetched").Expect(0), "fetched\n")
	c.submit("--executor-path=", "--executor-uri", files.URL+"/typo", "--", "true").Expect(1, "404", "check that the agent can fetch --executor-uri")
}

func TestSubmitTakesAPayloadOrSaysWhyNot(t *testing.T) {
	t.Parallel()
	c := startCluster(t, master.Config{Agents: []master.Agent{plainAgent(master.Ports(31100, 32000))}})
	payload := func(name string) string {
		return harness.Source(t, "internal/taskfile/aurora/testdata", name, "payload.bin")
	}
	c.submit("--nosetuid", payload("ports")).Expect(0, "with ports", "TASK_FINISHED")
	c.submit(payload("container-image")).Expect(2, "the job runs in the image")
}

func TestSubmitDryRunPrintsATaskInfo(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	file := m.Write("task.yaml", "{name: web, processes: [{name: a, cmdline: 'echo {{thermos.ports[http]}}'}]}")
	r := m.Dewar("submit", "--dry-run", "--gpus", "1", "--task-id", "t1", "--executor-uri", "http://files.invalid/d.tar.gz?x", "--executor-path", "bin/dewar", file)
	r.Expect(0, "send it in a LAUNCH.")
	var info mesos.TaskInfo
	if err := json.Unmarshal([]byte(r.Stdout), &info); err != nil || strings.Contains(r.Stdout, "null") {
		t.Fatal(err, r)
	}
	command := info.Executor.Command
	if _, err := info.Marshal(); err != nil || info.TaskID.Value != "t1" || !json.Valid(info.Data) || command.GetValue() != "./bin/dewar" ||
		command.URIs[0].GetOutputFile() != "executor.tar.gz" || !strings.Contains(r.Stdout, `"type": "CUSTOM"`) ||
		mesos.Resources(info.Resources).String() != "cpus:0.5;disk:256;gpus:1;mem:256;ports:[31000]" {
		t.Error(err, mesos.Resources(info.Resources), r)
	}
	if r := m.Dewar("submit", "--dry-run", "--", "true").Expect(0, "LAUNCH_GROUP"); !strings.Contains(r.Stdout, `"value": "/usr/bin/dewar"`) {
		t.Error(r)
	}
}

func TestSubmitLeavesTheAgentsFilesAndVariablesToTheAgent(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Env = append(m.Env, "DEWAR_RUNNER_LOGGER_DESTINATION=none", "DEWAR_MAX_PROCESS_RUNS=many")
	const auth = "--announcer-zookeeper-auth-config=/only/on/agents.json"
	r := m.Dewar("submit", "--dry-run", "--announcer-ensemble", "127.0.0.1:2181", auth, "--", "true").Expect(0)
	if !strings.Contains(r.Stdout, auth) || !strings.Contains(r.Stdout, "--runner-logger-destination=file") {
		t.Error(r)
	}
	m.Dewar("submit", "--dry-run", "--max-process-runs=-1", "--", "true").Expect(2, "--max-process-runs")
}

func TestSubmitRefusesBadUsageBeforeItConnects(t *testing.T) {
	t.Parallel()
	c := plainCluster(t, master.Config{})
	for want, flags := range map[string][]string{
		"--master HOST:PORT":        {"--master="},
		"is not HOST:PORT":          {"--master", "127.0.0.1:port"},
		"is not a role":             {"--role", "two words"},
		"needs a --principal":       {"--secret-file", c.Write("secret", "x")},
		"the secret alone":          {"--principal", "p", "--secret-file", c.Write("empty", "\n")},
		"names a file on the agent": {"--executor-path", "bin/dewar"},
		"names an archive":          {"--executor-uri", "/srv/dewar.tgz"},
		"--cpus is -1":              {"--cpus", "-1"},
	} {
		c.submit(append(flags, "--", "true")...).Expect(2, want)
	}
	c.submit(c.Write("bad.yaml", "processes: [{name: a}]")).Expect(2, "cmdline")
	if calls := c.Calls(scheduler.Call_SUBSCRIBE); len(calls) > 0 {
		t.Errorf("it subscribed: %v", calls)
	}
}
