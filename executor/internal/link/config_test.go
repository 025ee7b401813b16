package link

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// agentEnv returns a made-up agent's variables, with some changed.
func agentEnv(changes ...string) map[string]string {
	env := map[string]string{
		"MESOS_FRAMEWORK_ID":                   "framework",
		"MESOS_EXECUTOR_ID":                    "executor",
		"MESOS_AGENT_ENDPOINT":                 "127.0.0.1:5051",
		"MESOS_SLAVE_PID":                      "slave(1)@127.0.0.1:5051",
		"MESOS_SANDBOX":                        "/mnt/mesos/sandbox",
		"MESOS_DIRECTORY":                      "/var/lib/mesos/run",
		"MESOS_CHECKPOINT":                     "1",
		"MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD": "1500ms",
		"MESOS_RECOVERY_TIMEOUT":               "2hrs",
		"MESOS_SUBSCRIPTION_BACKOFF_MAX":       "3secs",
	}
	for _, change := range changes {
		name, value, _ := strings.Cut(change, "=")
		env[name] = value
	}
	return env
}

func TestFromEnv(t *testing.T) {
	cfg, err := FromEnv(lookup(agentEnv(tokenVariable+"=sesame", "SSL_ENABLED=yes", "SSL_CERT_FILE=/etc/ssl/cert.pem")))
	testenv.Must(t, err)
	if cfg.Sandbox != "/mnt/mesos/sandbox" || cfg.Directory != "/var/lib/mesos/run" || cfg.ShutdownGrace != 1500*time.Millisecond ||
		!cfg.checkpoint || cfg.recoveryTimeout != 2*time.Hour || cfg.reregisterTimeout != 3*time.Second ||
		cfg.path != "/slave(1)/api/v1/executor" || cfg.tls != nil || *cfg.token != "sesame" {
		t.Errorf("got %+v", cfg)
	}
	if printed := fmt.Sprintf("%v %+v %#v", cfg, &cfg, cfg); strings.Contains(printed, "sesame") {
		t.Errorf("the token is in %s", printed)
	}
}

func TestFromEnvNamesTheVariable(t *testing.T) {
	_, err := FromEnv(lookup(nil))
	testenv.WantError(t, err, "dewar run")
	for _, changes := range [][]string{
		{"MESOS_FRAMEWORK_ID="},
		{"MESOS_EXECUTOR_ID="},
		{"MESOS_SANDBOX=", "MESOS_DIRECTORY="},
		{"MESOS_AGENT_ENDPOINT=", "MESOS_SLAVE_PID="},
		{"MESOS_AGENT_ENDPOINT=http://127.0.0.1:5051"},
		{"MESOS_AGENT_ENDPOINT=no such/host:5051"},
		{"MESOS_SLAVE_PID=", "MESOS_DOMAIN_SOCKET=/agent.sock"},
		{"MESOS_CHECKPOINT=maybe"},
		{"MESOS_RECOVERY_TIMEOUT=15m"},
		{"MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD=-1secs"},
		{"MESOS_SUBSCRIPTION_BACKOFF_MAX=2"},
		{tokenVariable + "=sesame\n"},
		{"LIBPROCESS_SSL_ENABLED=on"},
		{"LIBPROCESS_SSL_VERIFY_DEPTH=deep", "LIBPROCESS_SSL_ENABLED=1"},
		{"LIBPROCESS_SSL_HOSTNAME_VALIDATION_SCHEME=none", "LIBPROCESS_SSL_ENABLED=1"},
	} {
		name, _, _ := strings.Cut(changes[0], "=")
		_, err := FromEnv(lookup(agentEnv(changes...)))
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q gives the error %v", changes, err)
		}
	}
}

func TestSecret(t *testing.T) {
	for name, want := range map[string]bool{tokenVariable: true, "LIBPROCESS_SSL_KEY_FILE": true, "MESOS_SANDBOX": false, "PATH": false} {
		if Secret(name) != want {
			t.Errorf("Secret(%q) is %t", name, !want)
		}
	}
}

func FuzzFromEnv(f *testing.F) {
	f.Add("MESOS_AGENT_ENDPOINT=[::1]:5051", "MESOS_SLAVE_PID=slave(2)@[::1]:5051")
	f.Add("LIBPROCESS_SSL_ENABLED=1", "MESOS_RECOVERY_TIMEOUT=1.5days")
	f.Fuzz(func(t *testing.T, one, other string) {
		cfg, err := FromEnv(lookup(agentEnv(one, other)))
		if err == nil && (cfg.endpoint == "" || cfg.Sandbox == "" || cfg.ShutdownGrace < 0 || cfg.reregisterTimeout < 0) {
			t.Fatalf("accepted %+v", cfg)
		}
	})
}
