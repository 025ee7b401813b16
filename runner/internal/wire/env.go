package wire

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/dewar/dewar/internal/sys/dirfd"
)

// profile is sourced by each shell that starts while it exists.
const profile = ".thermos_profile"

// StartDir returns the directory of a process and of its readiness check.
func (s *Spec) StartDir(process int) string { return cmp.Or(s.Processes[process].Dir, s.Dir) }

// Environ returns the environment of a process and of its readiness check. work is the
// task's working directory. Where a name comes twice, the later one counts.
func (s *Spec) Environ(process int, work *dirfd.Dir, extra ...string) []string {
	p := &s.Processes[process]
	base, own := s.Env, slices.Concat(s.TaskEnv, p.Env, extra)
	if s.Group {
		base, own = p.Env, extra
	}
	if !s.IgnoresProfile && work.Exists(profile) {
		own = slices.Insert(own, 0, "BASH_ENV="+path.Join(s.Dir, profile))
	}
	if len(own) == 0 {
		return base
	}
	var env []string
	index := map[string]int{}
	for _, variable := range slices.Concat(base, own) {
		name, _, _ := strings.Cut(variable, "=")
		if i, seen := index[name]; seen {
			env[i] = variable
		} else {
			index[name], env = len(env), append(env, variable)
		}
	}
	return env
}
