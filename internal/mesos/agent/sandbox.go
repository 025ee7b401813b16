package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/dewar/dewar/internal/mesos/protocol"
)

const (
	loopback    = "127.0.0.1"
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// sandboxMode shuts out other users, as Mesos has since 1.6.
	sandboxMode = 0o750
)

// makeSandbox makes the sandbox, and points its sibling `latest` at it.
func (c *Container) makeSandbox() error {
	if err := cmp.Or(os.MkdirAll(c.Sandbox, 0o755), os.Chmod(c.Sandbox, sandboxMode)); err != nil {
		return err
	}
	latest := filepath.Join(filepath.Dir(c.Sandbox), "latest")
	if err := os.Remove(latest); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Symlink(c.Sandbox, latest)
}

// credential returns who to run as, or nil to stay as we are.
func credential(name string) (*syscall.Credential, error) {
	if name == "" || name == "root" || os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("find the executor's user: %w", err)
	}
	groups, err := account.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("find the groups of %s: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("read the ids of %s: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

// chownSandbox gives a new sandbox to its owner. Each directory comes after
// its contents, so that the owner cannot replace a path meanwhile.
func chownSandbox(sandbox string, owner *syscall.Credential) error {
	if owner == nil {
		return nil
	}
	var paths []string
	err := filepath.WalkDir(sandbox, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	for _, path := range slices.Backward(paths) {
		err = errors.Join(err, os.Lchown(path, int(owner.Uid), int(owner.Gid)))
	}
	return err
}

// environment returns the executor's variables. None comes from the agent's
// own process.
func (c *Container) environment() map[string]string {
	a := c.agent
	env := map[string]string{"PATH": defaultPath, "LIBPROCESS_IP": loopback}
	if a.cfg.TLS {
		maps.Copy(env, map[string]string{
			"LIBPROCESS_SSL_ENABLED":            "true",
			"LIBPROCESS_SSL_CERT_FILE":          filepath.Join(a.runtimeDir, certName),
			"LIBPROCESS_SSL_KEY_FILE":           filepath.Join(a.runtimeDir, keyName),
			"LIBPROCESS_SSL_CA_FILE":            filepath.Join(a.runtimeDir, certName),
			"LIBPROCESS_SSL_VERIFY_SERVER_CERT": "true",
			"LIBPROCESS_SSL_VERIFY_IPADD":       "true",
		})
	}
	for _, pair := range a.cfg.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	maps.Copy(env, map[string]string{
		"LIBPROCESS_PORT":                      "0",
		"MESOS_FRAMEWORK_ID":                   c.framework.ID.Value,
		"MESOS_EXECUTOR_ID":                    c.executor.ExecutorID.Value,
		"MESOS_AGENT_ENDPOINT":                 a.address,
		"MESOS_SLAVE_PID":                      processID + "@" + a.address,
		"MESOS_SLAVE_ID":                       a.cfg.ID,
		"MESOS_SANDBOX":                        c.Sandbox,
		"MESOS_DIRECTORY":                      c.Sandbox,
		"MESOS_CHECKPOINT":                     "0",
		"MESOS_HTTP_COMMAND_EXECUTOR":          "0",
		"MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD": protocol.FormatDuration(c.shutdownGrace()),
	})
	if c.framework.GetCheckpoint() {
		env["MESOS_CHECKPOINT"] = "1"
		env["MESOS_RECOVERY_TIMEOUT"] = protocol.FormatDuration(a.cfg.RecoveryTimeout)
		env["MESOS_SUBSCRIPTION_BACKOFF_MAX"] = protocol.FormatDuration(a.cfg.ReregistrationTimeout)
	}
	if a.cfg.Authenticate {
		env["MESOS_EXECUTOR_AUTHENTICATION_TOKEN"] = c.token
	}
	if a.cfg.DomainSocket {
		env["MESOS_DOMAIN_SOCKET"] = filepath.Join(a.runtimeDir, socketName)
		// Mesos gives the host's path to an executor with an image too, where it
		// leads nowhere. Ours shares the host's files, and gets a path that does.
		if c.executor.GetContainer().GetMesos().GetImage() != nil {
			env["MESOS_DOMAIN_SOCKET"] = filepath.Join(a.runtimeDir, "not-mounted", socketName)
		}
	}
	for _, variable := range c.executor.Command.GetEnvironment().GetVariables() {
		env[variable.Name] = variable.GetValue()
		if secret := variable.GetSecret().GetValue(); secret != nil {
			env[variable.Name] = string(secret.Data)
		}
	}
	return env
}

func flatten(env map[string]string) []string {
	pairs := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}
