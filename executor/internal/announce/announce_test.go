package announce

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/internal/testutil/zktest"
)

const ownerOnly = `{
  "auth": [{"scheme": "digest", "credential": "aurora:made-up"}],
  "acl": [{"scheme": "digest", "credential": "aurora:made-up", "permissions": {"read": true, "create": true, "delete": true, "admin": true}}]
}`

// config announces under the test's name. Its resolver knows only addresses.
func config(t *testing.T, ensemble string) Config {
	t.Helper()
	parsed, err := ParseEnsemble(ensemble)
	testenv.Must(t, err)
	return Config{
		Ensemble: parsed, Path: "/" + t.Name(), Host: "agent", Timeout: testenv.Timeout,
		resolve: func(_ context.Context, _, host string) ([]netip.Addr, error) {
			address, err := netip.ParseAddr(host)
			return []netip.Addr{address}, err
		},
	}
}

// start runs the announcer until stop is called or the test ends.
func start(t *testing.T, cfg Config) (stop func(), logs *observer.ObservedLogs) {
	core, logs := observer.New(zap.InfoLevel)
	cfg.Log = zap.New(core)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- Run(ctx, cfg) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Log(logs.All())
		}
	})
	return stop, logs
}

func awaitLog(t *testing.T, logs *observer.ObservedLogs, text string) {
	t.Helper()
	testenv.Until(t, text, func() bool { return logs.FilterMessageSnippet(text).Len() > 0 })
}

// wantCreated checks that the set is empty, and how many nodes it has ever had.
func wantCreated(t *testing.T, client *zktest.Client, set string, want int32) {
	t.Helper()
	_, stat, err := client.Exists(set)
	if err != nil || stat.NumChildren != 0 || stat.Cversion != 2*want {
		t.Errorf("%s has %+v (%v), want %d nodes come and gone", set, stat, err, want)
	}
}

// expire cuts the announcer off until the server has dropped its node.
func expire(t *testing.T, proxy *zktest.Proxy, client *zktest.Client, node string) {
	t.Helper()
	proxy.Cut()
	testenv.Until(t, "the session to expire", func() bool {
		exists, _, err := client.Exists(node)
		return err == nil && !exists
	})
	proxy.Restore()
}

// shortSession expires soon, yet not by accident on a busy machine.
const shortSession = 4 * time.Second

func TestServerSet(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	var all sync.WaitGroup // they mostly wait, so -parallel need not hold them back
	for name, test := range map[string]func(*testing.T, *zktest.Server, *zktest.Client){
		"member": testMember, "deleted": testDeleted, "lost-reply": testLostReply, "expiry": testExpiry,
		"unreadable": testUnreadable, "refused": testRefused, "bad-hosts": testBadHosts, "cut-off": testStopWhileCutOff,
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, server, server.Connect(t)) }) })
	}
	all.Wait()
}

func testMember(t *testing.T, server *zktest.Server, client *zktest.Client) {
	cfg := config(t, server.Addr+"/chroot")
	cfg.Path, cfg.Shard, cfg.PrimaryPort, cfg.Ports = "/aurora/web/prod/hello", 3, "http", map[string]int{"http": 31000, "aurora": 31000}
	stop, _ := start(t, cfg)
	set := "/chroot/aurora/web/prod/hello"
	node, data := client.Member(set)
	const want = `{"serviceEndpoint":{"host":"agent","port":31000},"additionalEndpoints":{"aurora":{"host":"agent","port":31000},` +
		`"http":{"host":"agent","port":31000}},"status":"ALIVE","shard":3}`
	if node != set+"/member_0000000000" || string(data) != want {
		t.Errorf("%s holds %s", node, data)
	}
	stop()
	wantCreated(t, client, set, 1)
}

func testDeleted(t *testing.T, server *zktest.Server, client *zktest.Client) {
	cfg := config(t, server.Addr)
	stop, _ := start(t, cfg)
	node, data := client.Member(cfg.Path)
	if string(data) != `{"serviceEndpoint":{"host":"agent","port":0},"additionalEndpoints":{},"status":"ALIVE","shard":0}` {
		t.Errorf("without ports the node holds %s", data)
	}
	_, err := client.Set(node, data, -1) // fires the watch, and is no reason to join again
	testenv.Must(t, err)
	testenv.Must(t, client.Delete(node, -1))
	client.Member(cfg.Path, node)
	stop()
	wantCreated(t, client, cfg.Path, 2)
}

func testLostReply(t *testing.T, server *zktest.Server, client *zktest.Client) {
	proxy := server.Proxy(t)
	cfg := config(t, proxy.Addr)
	cfg.Path = "/lost-reply"
	_, err := client.Create(cfg.Path, nil, 0, zk.WorldACL(zk.PermAll))
	testenv.Must(t, err)
	proxy.LoseReply(memberPrefix)
	stop, logs := start(t, cfg)
	node, _ := client.Member(cfg.Path)
	awaitLog(t, logs, "Found the node")
	// Only an announcer that took the node for its own will replace it.
	testenv.Must(t, client.Delete(node, -1))
	client.Member(cfg.Path, node)
	stop()
	wantCreated(t, client, cfg.Path, 2)
}

func testExpiry(t *testing.T, server *zktest.Server, client *zktest.Client) {
	proxy := server.Proxy(t)
	cfg := config(t, proxy.Addr)
	var err error
	cfg.Auth, err = parseAuth([]byte(ownerOnly))
	testenv.Must(t, err)
	cfg.Path, cfg.sessionTimeout = "/private/set", shortSession
	testenv.Must(t, client.AddAuth("digest", []byte("aurora:made-up")))
	stop, _ := start(t, cfg)
	first, _ := client.Member(cfg.Path)
	expire(t, proxy, client, first)
	second, _ := client.Member(cfg.Path, first)

	for node := second; node != "/"; node = path.Dir(node) {
		acl, _, err := client.GetACL(node)
		if diff := cmp.Diff(zk.DigestACL(zk.PermAll&^zk.PermWrite, "aurora", "made-up"), acl); err != nil || diff != "" {
			t.Errorf("%s: %v %s", node, err, diff)
		}
	}
	if _, _, err := server.Connect(t).Get(second); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("a stranger's read gave %v", err)
	}
	stop()
	wantCreated(t, client, cfg.Path, 2)
}

// The announcer may be allowed to create its node, but not to watch or delete it.
func testUnreadable(t *testing.T, server *zktest.Server, client *zktest.Client) {
	proxy := server.Proxy(t)
	cfg := config(t, proxy.Addr)
	cfg.Path, cfg.sessionTimeout = "/unreadable", shortSession
	cfg.Auth.acl = append(zk.WorldACL(zk.PermCreate), zk.DigestACL(zk.PermRead, "reader", "made-up")...)
	testenv.Must(t, client.AddAuth("digest", []byte("reader:made-up")))
	stop, _ := start(t, cfg)
	first, _ := client.Member(cfg.Path)
	expire(t, proxy, client, first)
	client.Member(cfg.Path, first)
	stop()
	wantCreated(t, client, cfg.Path, 2)
}

func testRefused(t *testing.T, server *zktest.Server, client *zktest.Client) {
	_, err := client.Create("/refused", nil, 0, zk.WorldACL(zk.PermAdmin))
	testenv.Must(t, err)
	cfg := config(t, server.Addr)
	cfg.Path = "/refused/set"
	_, logs := start(t, cfg)
	awaitLog(t, logs, "Cannot join")
	_, err = client.SetACL("/refused", zk.WorldACL(zk.PermAll), -1)
	testenv.Must(t, err)
	client.Member(cfg.Path)
}

// One name never resolves, one only later, and one server accepts and hangs.
func testBadHosts(t *testing.T, server *zktest.Server, client *zktest.Client) {
	_, port, _ := net.SplitHostPort(server.Addr)
	cfg := config(t, fmt.Sprintf("never,later:%s,%s", port, listen(t, nil)))
	cfg.sessionTimeout = shortSession
	var asked atomic.Int32
	literal := cfg.resolve
	cfg.resolve = func(ctx context.Context, network, host string) ([]netip.Addr, error) {
		if host == "later" && asked.Add(1) > 1 {
			host = "127.0.0.1"
		}
		return literal(ctx, network, host)
	}
	start(t, cfg)
	client.Member(cfg.Path)
}

func testStopWhileCutOff(t *testing.T, server *zktest.Server, _ *zktest.Client) {
	proxy := server.Proxy(t)
	stop, logs := start(t, config(t, proxy.Addr))
	awaitLog(t, logs, "Joined")
	proxy.Cut()
	stop()
	awaitLog(t, logs, "Cannot leave")
}

func TestRestartKeepsTheNode(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	cfg := config(t, server.Addr)
	cfg.sessionTimeout = time.Minute
	stop, logs := start(t, cfg)
	awaitLog(t, logs, "Joined")
	server.Restart()
	client := server.Connect(t)
	node, _ := client.Member(cfg.Path)
	testenv.Must(t, client.Delete(node, -1)) // the watch has survived too
	client.Member(cfg.Path, node)
	stop()
	wantCreated(t, client, cfg.Path, 2)
}

func TestServerThatLostItsData(t *testing.T) {
	t.Parallel()
	server := zktest.Start(t)
	cfg := config(t, server.Addr)
	cfg.Path, cfg.sessionTimeout = "/a/set/some/transactions/deep", 2*time.Second
	_, logs := start(t, cfg)
	awaitLog(t, logs, "Joined")
	server.Wipe()
	server.Restart()
	server.Connect(t).Member(cfg.Path)
}

// listen returns the address of a server that sends reply and then nothing.
func listen(t *testing.T, reply []byte) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			defer conn.Close()
			_, _ = conn.Write(reply)
		}
	}()
	return listener.Addr().String()
}

func TestNoConnection(t *testing.T) {
	t.Parallel()
	cfg := config(t, listen(t, nil))
	cfg.Timeout = 0
	if err := Run(t.Context(), cfg); !errors.Is(err, ErrTimeout) {
		t.Errorf("got %v", err)
	}
	// Being stopped first is no failure.
	_, logs := start(t, config(t, listen(t, []byte("HTTP/1.1 400 Bad Request\r\n\r\n"))))
	awaitLog(t, logs, "does not speak ZooKeeper's protocol")
}
