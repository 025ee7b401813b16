package sandbox

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// account is a line of a passwd or a group file.
type account struct {
	name   string
	id     int
	fields []string
}

// accounts yields the well-formed lines of a passwd or a group file.
func accounts(text string) iter.Seq[account] {
	return func(yield func(account) bool) {
		for line := range strings.Lines(text) {
			fields := strings.Split(strings.TrimSpace(line), ":")
			if len(fields) < 4 || fields[0] == "" || strings.ContainsAny(fields[0][:1], "#+-") {
				continue
			}
			if id, ok := parseID(fields[2]); ok && !yield(account{fields[0], id, fields}) {
				return
			}
		}
	}
}

// parseID refuses the highest number, which to the kernel means "unchanged".
func parseID(text string) (int, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return int(id), err == nil && id != 1<<32-1
}

func byName(text, name string) (account, bool) {
	return find(text, func(a account) bool { return a.name == name })
}

func byID(text string, id int) (account, bool) {
	return find(text, func(a account) bool { return a.id == id })
}

func find(text string, match func(account) bool) (account, bool) {
	for a := range accounts(text) {
		if match(a) {
			return a, true
		}
	}
	return account{}, false
}

// user reads the account as a line of a passwd file.
func (a account) user() (*User, bool) {
	if len(a.fields) < 7 {
		return nil, false
	}
	gid, ok := parseID(a.fields[3])
	return &User{Name: a.name, UID: a.id, GID: gid, Home: a.fields[5], Groups: []int{gid}}, ok
}

// addLocalGroups adds the groups of a group file that list the user as a member.
func (u *User) addLocalGroups(groups string) {
	for group := range accounts(groups) {
		if slices.Contains(strings.Split(group.fields[3], ","), u.Name) {
			u.addGroup(group.id)
		}
	}
}

func (u *User) addGroup(gid int) {
	if !slices.Contains(u.Groups, gid) {
		u.Groups = append(u.Groups, gid)
	}
}

// withGroup returns a group file that has the user's group. The errors here
// and in withUser begin with Thermos's words.
func withGroup(text string, u *User) (string, error) {
	existing, ok := byName(text, u.Group)
	if !ok {
		existing, ok = byID(text, u.GID)
	}
	switch {
	case !ok:
		return appendLine(text, fmt.Sprintf("%s:x:%d:", u.Group, u.GID)), nil
	case existing.name != u.Group || existing.id != u.GID:
		return "", fmt.Errorf("Group id result %.64s:x:%d from image does not match name %s and id %d", //nolint:staticcheck // Thermos's words
			existing.name, existing.id, u.Group, u.GID)
	}
	return text, nil
}

// withUser returns a passwd file that has the user.
func withUser(text string, u *User) (string, error) {
	existing, ok := byName(text, u.Name)
	if !ok {
		existing, ok = byID(text, u.UID)
	}
	switch {
	case !ok:
		return appendLine(text, fmt.Sprintf("%s:x:%d:%d::/home/%[1]s:/bin/sh", u.Name, u.UID, u.GID)), nil
	case existing.name != u.Name || existing.id != u.UID || existing.fields[3] != strconv.Itoa(u.GID):
		return "", fmt.Errorf("User group result uid=%d(%.64s) gid=%.16s from task image does not start with expected prefix uid=%d(%s) gid=%d(%s)",
			existing.id, existing.name, existing.fields[3], u.UID, u.Name, u.GID, u.Group)
	}
	return text, nil
}

func appendLine(text, line string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + line + "\n"
}
