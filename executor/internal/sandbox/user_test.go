package sandbox

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

func TestLookupUser(t *testing.T) {
	// The accounts are made up, and the directory service is a table of answers.
	const (
		passwd = "# a comment\nbroken\nroot:x:0:0::/root:/bin/sh\nweb:x:501:502:Web:/srv:/bin/sh\nhuge:x:4294967295:1::/:/bin/sh\n"
		groups = "webs:x:502:\nvideo:x:44:other,web\nweb2:x:45:webby\n"
	)
	answers := map[string]string{
		"getent passwd ldap": "ldap:*:7001:7002:L:/home/ldap:/bin/sh\n",
		"getent passwd LDAP": "ldap:*:7001:7002:L:/home/ldap:/bin/sh\n",
		"getent passwd down": "down:*:7003:7002:L:/home/down:/bin/sh\n",
		"getent passwd 0":    "root:x:0:0::/root:/bin/sh\n",
		"getent passwd +0":   "root:x:0:0::/root:/bin/sh\n",
		"getent group 7002":  "staff:*:7002:\n",
		"id -G ldap":         "7002 7100\n",
		"id -G web":          "502 44 7100\n",
	}
	local := &User{Name: "web", UID: 501, GID: 502, Group: "webs", Groups: []int{502, 44}, Home: "/srv"}
	mixed := &User{Name: "web", UID: 501, GID: 502, Group: "webs", Groups: []int{502, 44, 7100}, Home: "/srv"}
	remote := &User{Name: "ldap", UID: 7001, GID: 7002, Group: "staff", Groups: []int{7002, 7100}, Home: "/home/ldap"}
	for _, c := range []struct {
		name, nsswitch string
		want           *User
		processes      int
		failure        string
	}{
		{name: "web", want: local},
		{name: "web", nsswitch: "hosts: dns\ngroup: compat [SUCCESS=merge] systemd # sss\n", want: local},
		{name: "web", nsswitch: "group: files sss\n", want: mixed, processes: 1},
		{name: "web", nsswitch: "group: files\ninitgroups:\tldap\n", want: mixed, processes: 1},
		{name: "ldap", want: remote, processes: 3},
		{name: "LDAP", want: remote, processes: 3},
		{name: "down", processes: 2, failure: "cannot list the groups of user down"},
		{name: "absent", processes: 1, failure: "user does not exist: absent"},
		{name: "huge", processes: 1, failure: "user does not exist"},
		{name: "0", processes: 1, failure: "user does not exist"},
		{name: "+0", processes: 1, failure: "user does not exist"},
		{name: "--help", failure: "cannot be the name"},
		{name: "", failure: "cannot be the name"},
	} {
		t.Run(c.name, func(t *testing.T) {
			etc := t.TempDir()
			write(t, etc+"/passwd", passwd)
			write(t, etc+"/group", groups)
			write(t, etc+"/nsswitch.conf", c.nsswitch)
			processes := 0
			got, err := lookupUser(t.Context(), etc, c.name, func(_ context.Context, argv ...string) ([]byte, error) {
				processes++
				if answer, ok := answers[strings.Join(argv, " ")]; ok {
					return []byte(answer), nil
				}
				return nil, errors.New("exit status 2")
			})
			if c.failure != "" {
				testenv.WantError(t, err, c.failure)
			}
			if diff := cmp.Diff(c.want, got); diff != "" || processes != c.processes {
				t.Errorf("ran %d processes, want %d; error %v\n%s", processes, c.processes, err, diff)
			}
		})
	}
}

// With no files to go by, the real getent and id must tell the same.
func TestLookupThroughRealGetent(t *testing.T) {
	testenv.Program(t, "getent")
	run := func(ctx context.Context, argv ...string) ([]byte, error) {
		return exec.CommandContext(ctx, argv[0], argv[1:]...).Output()
	}
	want, err := LookupUser(t.Context(), "nobody", run)
	testenv.Must(t, err)
	got, err := lookupUser(t.Context(), t.TempDir(), "nobody", run)
	testenv.Must(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestCurrentUserWithoutEntry(t *testing.T) {
	t.Setenv("USER", "")
	got := currentUser(t.TempDir())
	if got.UID != os.Geteuid() || got.Name != strconv.Itoa(got.UID) || got.Groups[0] != os.Getegid() {
		t.Errorf("got %+v", got)
	}
}

func FuzzAccounts(f *testing.F) {
	f.Add("root:x:0:0::/root:/bin/sh\nweb:x:4321:4322::/:/bin/sh")
	f.Add("webs:x:4322:a,b\r\n+:::\ngroup: files [NOTFOUND=return] sss")
	f.Fuzz(func(t *testing.T, text string) {
		remoteGroups(text, text)
		role().addLocalGroups(text)
		for _, edit := range []func(string, *User) (string, error){withGroup, withUser} {
			once, err := edit(text, role())
			if err != nil {
				continue
			}
			if twice, err := edit(once, role()); err != nil || twice != once || !strings.HasPrefix(once, text) {
				t.Errorf("%q became %q, then %q (%v)", text, once, twice, err)
			}
		}
	})
}
