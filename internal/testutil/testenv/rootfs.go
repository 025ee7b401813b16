package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// RootFS fills dir with a small root file system made from this machine's own
// programs: /bin/bash, /bin/sh, any others named, and their libraries. Its only
// user is root, and /etc/image-name holds "test-image".
func RootFS(t testing.TB, dir string, programs ...string) {
	t.Helper()
	Linux(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(name string, content []byte, mode os.FileMode) {
		t.Helper()
		must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(os.WriteFile(filepath.Join(dir, name), content, mode))
	}
	files := map[string]string{} // name in the image: path here
	for _, name := range append([]string{"bash"}, programs...) {
		path := Program(t, name)
		files["/bin/"+name] = path
		// ldd fails on a static program, which needs nothing more.
		needs, _ := exec.Command(Program(t, "ldd"), path).Output()
		for _, word := range strings.Fields(string(needs)) {
			if filepath.IsAbs(word) {
				files[word] = word
			}
		}
	}
	for name, path := range files {
		content, err := os.ReadFile(path)
		must(err)
		write(name, content, 0o755)
	}
	write("/etc/passwd", []byte("root:x:0:0:root:/root:/bin/bash\n"), 0o644)
	write("/etc/group", []byte("root:x:0:\n"), 0o644)
	write("/etc/image-name", []byte("test-image\n"), 0o644)
	must(os.Symlink("bash", filepath.Join(dir, "bin/sh")))
	must(os.Mkdir(filepath.Join(dir, "tmp"), 0o755))
	must(os.Chmod(filepath.Join(dir, "tmp"), os.ModeSticky|0o777))
	must(os.Chmod(dir, 0o755))
}
