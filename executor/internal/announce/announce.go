// Package announce keeps a task in a ZooKeeper ServerSet, where Aurora's
// clients discover it.
package announce

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"path"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/zap"
)

// ErrTimeout is Run's only error, in Thermos's words.
var ErrTimeout = errors.New("Creating Announcer Serverset timed out.") //nolint:staticcheck // Thermos's words

// Config describes one member of a ServerSet.
type Config struct {
	// Ensemble comes from ParseEnsemble, and Auth from LoadAuth.
	Ensemble Ensemble
	Auth     Auth
	// Path is the ServerSet's node: ROOT/role/environment/job, or a custom one.
	Path string
	// Host and Ports are the member's endpoints. PrimaryPort names the service
	// endpoint, whose port is 0 if Ports lacks that name.
	Host        string
	Ports       map[string]int
	PrimaryPort string
	// Shard is the task's instance number.
	Shard int
	// Timeout is how long the first connection may take; at least a second is
	// allowed, since the settings that Aurora derives it from may all be zero.
	Timeout time.Duration
	// Log may be nil.
	Log *zap.Logger

	// Tests shorten the session and keep names away from DNS.
	sessionTimeout time.Duration
	resolve        func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Run keeps exactly one node for the task in the ServerSet until ctx ends, and
// then removes it, waiting a few seconds at most. It returns ErrTimeout if no
// server answers in time at first. After that it retries after any fault.
func Run(ctx context.Context, cfg Config) error {
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	cfg.sessionTimeout = cmp.Or(cfg.sessionTimeout, 10*time.Second) // that of Thermos's client
	m := &member{
		set:        path.Join("/", cfg.Ensemble.chroot, path.Join("/", cfg.Path)),
		data:       cfg.memberJSON(),
		identities: cfg.Auth.identities,
		acl:        cfg.Auth.acl,
		log:        cfg.Log,
	}
	if len(m.acl) == 0 {
		m.acl = zk.WorldACL(zk.PermAll)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	firstConnection := time.AfterFunc(max(cfg.Timeout, time.Second), func() { cancel(ErrTimeout) })
	defer firstConnection.Stop()
	for ctx.Err() == nil {
		c, err := connect(ctx, cfg, len(m.data)+len(m.set), func() { firstConnection.Stop() })
		if err != nil {
			return errors.Join(ErrTimeout, err) // only for an Ensemble without servers
		}
		m.stayJoined(c)
		if ctx.Err() != nil {
			m.leave(c)
		}
		c.close()
	}
	if errors.Is(context.Cause(ctx), ErrTimeout) {
		return ErrTimeout
	}
	return nil
}

func (cfg Config) memberJSON() []byte {
	type endpoint struct {
		Host string `json:"host"`
		Port int    `json:"port"`
	}
	additional := make(map[string]endpoint, len(cfg.Ports))
	for name, port := range cfg.Ports {
		additional[name] = endpoint{cfg.Host, port}
	}
	// Strings and numbers always marshal.
	data, _ := json.Marshal(struct {
		Service    endpoint            `json:"serviceEndpoint"`
		Additional map[string]endpoint `json:"additionalEndpoints"`
		Status     string              `json:"status"`
		Shard      int                 `json:"shard"`
	}{endpoint{cfg.Host, cfg.Ports[cfg.PrimaryPort]}, additional, "ALIVE", cfg.Shard})
	return data
}
