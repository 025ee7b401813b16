package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/dewar/dewar/internal/testutil/zktest"
)

// These share a server, and each announces under a path of its own.
func TestAuroraAnnouncer(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	for name, test := range map[string]func(*testing.T, *zktest.Server, *zktest.Client){
		"a real cluster's flags": announceWithRealFlags,
		"removed before a stop":  announceUntilStop,
		"custom path and ACL":    announceInPrivate,
		"session expiry":         announceAfterExpiry,
		"no connection":          announceToNobody,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server, server.Connect(t))
		})
	}
}

// announced allows the first connection an hour.
func announced(announce jsonObject) jsonObject {
	return jsonObject{"announce": announce, "health_check_config": jsonObject{"initial_interval_secs": 3600}}
}

func wantNoMembers(t *testing.T, client *zktest.Client, set string) {
	t.Helper()
	if names, _, err := client.Children(set); err != nil || len(names) > 0 {
		t.Errorf("%s has %v (%v)", set, names, err)
	}
}

func announceWithRealFlags(t *testing.T, server *zktest.Server, client *zktest.Client) {
	p := auroraJob{
		cmdline: "head -c 6000000 /dev/zero; " + untilDone, config: announced(jsonObject{}), ports: map[string]int32{"http": 31000},
	}.place(t, "--announcer-ensemble "+server.Addr+" --mesos-containerizer-path /usr/libexec/mesos/mesos-containerizer"+
		" --runner-logger-destination file --runner-logger-mode rotate --runner-rotate-log-backups 10 --runner-rotate-log-size-mb 5"+
		" --sandbox-mount-point /mnt/mesos/sandbox")
	set := "/aurora/" + jobRole(t) + "/prod/hello"
	const endpoint = `{"host":"agent.example.com","port":31000}`
	want := fmt.Sprintf(`{"serviceEndpoint":%s,"additionalEndpoints":{"aurora":%[1]s,"http":%[1]s},"status":"ALIVE","shard":3}`, endpoint)
	if node, data := client.Member(set); node != set+"/member_0000000000" || string(data) != want {
		t.Errorf("%s holds %s", node, data)
	}
	p.finishOnceHealthy()
	wantNoMembers(t, client, set)
	if info, err := os.Stat(p.Files.File(".logs/main/0/stdout.1")); err != nil || info.Size() < 5<<20 || info.Size() >= 6000000 {
		t.Errorf("the rotated log is %v (%v)", info, err)
	}
}

func announceUntilStop(t *testing.T, server *zktest.Server, client *zktest.Client) {
	set := "/stopping/" + jobRole(t) + "/prod/hello"
	var task atomic.Pointer[placed]
	job := auroraJob{cmdline: untilTerm, config: quickCheck(shellCheck("false"), nil)}
	job.config["announce"], job.config["lifecycle"] = jsonObject{}, lifecycleWaits(0)["lifecycle"]
	job.ports = lifecyclePort(t, &task, func(string) { wantNoMembers(t, client, set) })
	p := job.placeWith(t, placement{
		flags: "--announcer-ensemble " + server.Addr + " --announcer-serverset-path /stopping --announcer-hostname public.example.com",
		env:   []string{"AURORA_HTTP_SIGNALER_TIMEOUT_SECS=60"},
	})
	task.Store(p)
	// Joining does not wait for health.
	if _, data := client.Member(set); !strings.Contains(string(data), `"serviceEndpoint":{"host":"public.example.com","port":0}`) {
		t.Errorf("the node holds %s", data)
	}
	p.awaitTrace("up")
	p.kill(nil)
	p.ends("STARTING KILLED", "Instructed to kill task.")
	p.wantLines("trace", "up", "POST /quitquitquit", "POST /abortabortabort", "term")
}

func announceInPrivate(t *testing.T, server *zktest.Server, client *zktest.Client) {
	job := auroraJob{cmdline: untilDone, config: announced(jsonObject{"zk_path": "/private/{{name}}"})}
	flags := "--announcer-ensemble " + server.Addr
	job.place(t, flags).ends("STARTING FAILED", "--announcer-allow-custom-serverset-path")

	auth := filepath.Join(t.TempDir(), "auth.json")
	noError(t, os.WriteFile(auth, []byte(`{"auth": [{"scheme": "digest", "credential": "aurora:made-up"}], "acl": [
		{"scheme": "digest", "credential": "aurora:made-up", "permissions": {"read": true, "create": true, "delete": true}}]}`), 0o600))
	p := job.place(t, flags+" --announcer-allow-custom-serverset-path --announcer-zookeeper-auth-config '"+auth+"'")
	noError(t, client.AddAuth("digest", []byte("aurora:made-up")))
	node, _ := client.Member("/private/hello")
	if _, _, err := server.Connect(t).Get(node); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("a stranger's read gave %v", err)
	}
	p.finishOnceHealthy()
	if log := p.Files.Read("../stderr"); !strings.Contains(log, node) || strings.Contains(log, "made-up") {
		t.Error("the log should name the node, and not the password")
	}
}

func announceAfterExpiry(t *testing.T, server *zktest.Server, client *zktest.Client) {
	proxy := server.Proxy(t)
	p := auroraJob{cmdline: untilDone, config: announced(jsonObject{})}.place(t, "--announcer-ensemble "+proxy.Addr+"/expiring")
	set := "/expiring/aurora/" + jobRole(t) + "/prod/hello"
	first, _ := client.Member(set)
	proxy.Cut()
	p.until("the session expired", func() bool {
		exists, _, err := client.Exists(first)
		return err == nil && !exists
	})
	proxy.Restore()
	client.Member(set, first)
	p.finishOnceHealthy()
	wantNoMembers(t, client, set)
}

func announceToNobody(t *testing.T, server *zktest.Server, _ *zktest.Client) {
	proxy := server.Proxy(t)
	proxy.Cut()
	job := auroraJob{cmdline: untilDone, config: jsonObject{"announce": jsonObject{}, "health_check_config": jsonObject{"initial_interval_secs": 1}}}
	job.place(t, "--announcer-ensemble "+proxy.Addr).ends("STARTING RUNNING FAILED", "Creating Announcer Serverset timed out.")
}

func TestAuroraAnnouncerOutlastsRestart(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	p := auroraJob{cmdline: untilDone, config: announced(jsonObject{})}.place(t, "--announcer-ensemble "+server.Addr)
	set := "/aurora/" + jobRole(t) + "/prod/hello"
	before := server.Connect(t)
	before.Member(set)
	before.Close()
	server.Restart()
	// Only an announcer that has found its way back replaces the node.
	client := server.Connect(t)
	node, _ := client.Member(set)
	if err := client.Delete(node, -1); err != nil && !errors.Is(err, zk.ErrNoNode) {
		t.Fatal(err)
	}
	client.Member(set, node)
	p.finishOnceHealthy()
	wantNoMembers(t, client, set)
}
