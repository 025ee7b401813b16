package disk

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFollowsAReplacedWorkingDirectory(t *testing.T) {
	// After each step everything in the parent counts, and what descriptor 3 holds.
	for name, test := range map[string]struct {
		steps        []string
		deletedBytes int64
	}{
		"removed":                 {steps: []string{"rm -r task", "mkdir task; fill task/new"}},
		"removed again and again": {steps: []string{"rm -r task; mkdir task; fill task/a", "rm -r task; mkdir task; fill task/b; fill task/c"}},
		"moved aside":             {steps: []string{"mv task old; mkdir task; fill task/new", "fill old/sub/more", "rm -r old"}},
		"moved aside and back":    {steps: []string{"mv task old; mkdir task; fill task/new", "rm -r task; mv old task", "fill task/more"}},
		"moved into the new one":  {steps: []string{"mv task old; mkdir task; mv old task", "fill task/old/more", "mv task/old ../away"}},
		"moved into the old one":  {steps: []string{"mv task old; mkdir task; fill task/new", "mv task old/inner", "mv old/inner task"}},
		"moved away":              {steps: []string{"mv task ../away; mkdir task; fill task/new", "fill ../away/more"}},
		"replaced by a child":     {steps: []string{"mv task old; mv old/sub task", "rm -r old; fill task/more"}},
		"moved behind a symlink":  {steps: []string{"mv task old; ln -s old task", "fill task/more"}},
		"replaced by a symlink":   {steps: []string{`rm -r task; mkdir other; ln -s "$PWD/other" task; fill task/new`, "fill other/more"}},
		"linked to a child":       {steps: []string{"mv task old; ln -s old/sub task", "fill task/more", "fill old/more"}},
		"linked to the outside":   {steps: []string{"rm -r task; mkdir ../away; ln -s ../away task; fill task/new"}},
		"removed with a file open": {
			steps: []string{"exec 3<task/sub/file; rm -r task", "mkdir task; fill task/new"}, deletedBytes: mib,
		},
		"moved aside and removed with a file open": {
			steps: []string{"exec 3<task/sub/file; mv task old; mkdir task; rm -r old", "fill task/new"}, deletedBytes: mib,
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachMethod(t, func(t *testing.T, open func(Config) *sampler) {
				parent := t.TempDir() + "/parent"
				grow(t, parent+"/task/sub/file", mib)
				pids, run := shell(t, parent, nil)
				run(`fill() { head -c 1048576 /dev/zero >"$1"; }`)
				s := open(Config{Dir: parent + "/task", LimitBytes: mib / 2, PIDs: pids})
				take(t, s)
				for _, step := range test.steps {
					run(step)
					file, err := os.Open(parent)
					must(t, err)
					want := du(t, parent) - allocated(t, file) + test.deletedBytes
					must(t, file.Close())
					if link, err := statAt(unix.AT_FDCWD, parent+"/task", unix.AT_SYMLINK_NOFOLLOW); err == nil && !link.isDir() {
						want -= link.bytes
					}
					if got := take(t, s); got.UsedBytes != want || got.Overrun != (want > mib/2) {
						t.Fatalf("after %q: got %+v, want %d bytes", step, got, want)
					}
				}
			})
		})
	}
}

func TestNamesPlacesInADirectoryThatWasMovedAside(t *testing.T) {
	parent := t.TempDir()
	grow(t, parent+"/task/file", 2*mib)
	s := testSampler(t, Config{Dir: parent + "/task", LimitBytes: 2 * mib})
	must(t, os.Rename(parent+"/task", parent+"/old"))
	grow(t, parent+"/task/file", mib)
	got := take(t, s)
	if len(got.Largest) != 2 || got.Largest[0].Path != "../old" || got.Largest[1].Path != "." ||
		len(got.LargestFiles) != 2 || got.LargestFiles[0].Path != "../old/file" || got.LargestFiles[1].Path != "file" {
		t.Errorf("got %+v", got)
	}
}
