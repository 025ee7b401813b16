//go:build mesos && linux

package mesos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

// An installation holds the paths of Mesos's programs.
type installation struct {
	master, agent, execute string
	// helpers is the directory of mesos-containerizer and the like.
	helpers string
}

var installed = sync.OnceValues(func() (installation, error) { return findMesos(os.Getenv("MESOS_BIN")) })

// findMesos takes a prefix, its sbin, or a build tree or its src.
func findMesos(dir string) (found installation, err error) {
	if !filepath.IsAbs(dir) {
		return found, fmt.Errorf("MESOS_BIN is %q; it must be the absolute path of a Mesos installation", dir)
	}
	find := func(name string, places ...string) string {
		for i, place := range places {
			places[i] = filepath.Join(dir, place)
			if path, err := exec.LookPath(filepath.Join(places[i], name)); err == nil {
				return path
			}
		}
		err = errors.Join(err, fmt.Errorf("no %s in %s", name, strings.Join(places, ", ")))
		return ""
	}
	found.master = find("mesos-master", ".", "sbin", "src", "../sbin")
	found.agent = find("mesos-agent", ".", "sbin", "src", "../sbin")
	found.execute = find("mesos-execute", ".", "bin", "src", "../bin")
	found.helpers = filepath.Dir(find("mesos-containerizer", ".", "libexec/mesos", "src", "../libexec/mesos"))
	return found, err
}

func TestFindMesos(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	prefix := installation{at("usr/sbin/mesos-master"), at("usr/sbin/mesos-agent"), at("usr/bin/mesos-execute"), at("usr/libexec/mesos")}
	tree := installation{at("build/src/mesos-master"), at("build/src/mesos-agent"), at("build/src/mesos-execute"), at("build/src")}
	for _, i := range []installation{prefix, tree} {
		for _, path := range []string{i.master, i.agent, i.execute, i.helpers + "/mesos-containerizer"} {
			testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
			testenv.Must(t, os.WriteFile(path, nil, 0o755))
		}
	}
	for dir, want := range map[string]installation{"usr": prefix, "usr/sbin": prefix, "usr/bin": prefix, "build": tree, "build/src": tree} {
		if got, err := findMesos(at(dir)); err != nil || got != want {
			t.Errorf("%s: got %+v (%v), want %+v", dir, got, err, want)
		}
	}
	_, err := findMesos(root)
	testenv.WantError(t, err, "no mesos-master in "+root)
}
