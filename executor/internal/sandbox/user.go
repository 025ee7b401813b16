package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// User is an account of the host.
type User struct {
	Name     string
	UID, GID int
	// Group is the name of the group GID, or its number if it has no name.
	Group string
	// Groups holds GID and the supplementary groups.
	Groups []int
	Home   string
}

// Command runs a program found on the PATH, and returns its standard output. It
// fails if the program does, and kills the program when ctx ends.
type Command = func(ctx context.Context, argv ...string) ([]byte, error)

// LookupUser finds a user by name. A static binary cannot load the name
// service's modules, so what is not in /etc is asked of getent and id, through
// run. A local user on a host without a directory service costs no process.
func LookupUser(ctx context.Context, name string, run Command) (*User, error) {
	return lookupUser(ctx, "/etc", name, run)
}

// CurrentUser returns the user of this process. One without a passwd entry, as
// is common in containers, is named by $USER or else by its number.
func CurrentUser() *User { return currentUser("/etc") }

func currentUser(etc string) *User {
	u := &User{UID: os.Geteuid(), GID: os.Getegid(), Home: os.Getenv("HOME")}
	u.Name = cmp.Or(os.Getenv("USER"), strconv.Itoa(u.UID))
	u.Group = strconv.Itoa(u.GID)
	// The ids are already known, so a name that cannot be read is no error.
	passwd, _ := readEtc(etc, "passwd")
	if entry, ok := byID(passwd, u.UID); ok {
		if known, ok := entry.user(); ok {
			u.Name, u.Home = known.Name, known.Home
		}
	}
	groups, _ := readEtc(etc, "group")
	if group, ok := byID(groups, u.GID); ok {
		u.Group = group.name
	}
	gids, _ := os.Getgroups()
	for _, gid := range append([]int{u.GID}, gids...) {
		u.addGroup(gid)
	}
	return u
}

func lookupUser(ctx context.Context, etc, name string, run Command) (*User, error) {
	if name == "" || name[0] == '-' || strings.ContainsAny(name, ":\n\x00") {
		return nil, fmt.Errorf("%q cannot be the name of a user", name)
	}
	passwd, errPasswd := readEtc(etc, "passwd")
	groups, errGroups := readEtc(etc, "group")
	nsswitch, errSwitch := readEtc(etc, "nsswitch.conf")
	if err := errors.Join(errPasswd, errGroups, errSwitch); err != nil {
		return nil, fmt.Errorf("cannot look up user %s: %w", name, err)
	}

	entry, local := byName(passwd, name)
	if !local {
		out, err := run(ctx, "getent", "passwd", name)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("cannot look up user %s: %w", name, context.Cause(ctx))
		}
		// getent takes a number for an id, but a role named 0 is not root. The
		// name may differ otherwise: SSSD can fold case and add a domain.
		_, numeric := parseID(strings.TrimLeft(name, "+ \t"))
		if err == nil {
			entry, _ = find(string(out), func(a account) bool { return !numeric || a.name == name })
		}
	}
	u, ok := entry.user()
	if !ok {
		if self := currentUser(etc); self.Name == name && self.UID != 0 {
			return self, nil
		}
		return nil, fmt.Errorf("Could not create sandbox because user does not exist: %s", name) //nolint:staticcheck // Thermos's words
	}

	u.addLocalGroups(groups)
	u.Group = strconv.Itoa(u.GID)
	group, named := byID(groups, u.GID)
	if !local || remoteGroups(nsswitch, groups) {
		if err := u.addRemoteGroups(ctx, run); err != nil {
			return nil, fmt.Errorf("cannot list the groups of user %s: %w", name, err)
		}
		if !named {
			// A failure means that the group has no name, which is allowed.
			out, _ := run(ctx, "getent", "group", u.Group)
			group, named = byID(string(out), u.GID)
		}
	}
	if named {
		u.Group = group.name
	}
	return u, nil
}

func (u *User) addRemoteGroups(ctx context.Context, run Command) error {
	out, err := run(ctx, "id", "-G", u.Name)
	if err != nil {
		return err
	}
	for _, field := range strings.Fields(string(out)) {
		gid, ok := parseID(field)
		if !ok {
			return fmt.Errorf("id -G printed %.40q", field)
		}
		u.addGroup(gid)
	}
	return nil
}

// remoteGroups reports whether the name service may know of memberships that
// the group file does not.
func remoteGroups(nsswitch, groups string) bool {
	for line := range strings.Lines(nsswitch) {
		line, _, _ = strings.Cut(line, "#")
		database, sources, _ := strings.Cut(line, ":")
		if database = strings.TrimSpace(database); database != "group" && database != "initgroups" {
			continue
		}
		for _, source := range strings.Fields(sources) {
			switch {
			case source == "files", source == "systemd", strings.ContainsAny(source, "[=]"):
			case source == "compat" && !strings.Contains("\n"+groups, "\n+"):
			default:
				return true
			}
		}
	}
	return false
}

// readEtc takes a missing file for an empty one.
func readEtc(etc, name string) (string, error) {
	text, err := os.ReadFile(filepath.Join(etc, name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(text), err
}
