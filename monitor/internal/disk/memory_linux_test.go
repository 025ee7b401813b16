package disk

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestInodeSetNeverForgets(t *testing.T) {
	for name, test := range map[string]struct {
		step  uint64
		exact bool
	}{"close numbers": {1, true}, "scattered numbers": {1000, false}} {
		const inodes = 400_000
		var set inodeSet
		claimed := 0
		for i := range uint64(inodes) {
			id := fileID{7, i * test.step}
			if found, certain := set.has(id); found && certain {
				t.Fatalf("%s: sure of %v before it was added", name, id)
			} else if found {
				claimed++
			}
			set.add(id)
		}
		for i := range uint64(inodes) {
			if found, _ := set.has(fileID{7, i * test.step}); !found {
				t.Fatalf("%s: forgot inode %d", name, i)
			}
		}
		if len(set.runs) > maxRuns || (set.filter == nil) != test.exact || claimed > inodes/200 {
			t.Errorf("%s: %d runs, %d words of filter, %d false claims", name, len(set.runs), len(set.filter), claimed)
		}
	}
}

func TestFileListKeepsTheLargestInBoundedMemory(t *testing.T) {
	var list fileList
	path := strings.Repeat("n", unix.PathMax)
	for _, size := range rand.New(rand.NewPCG(1, 2)).Perm(10_000) {
		list.add(fileRef{path: path, bytes: int64(size)})
	}
	if kept := len(list.files); kept < 100 || kept*len(path) > maxListBytes || int64(kept) != 9_999-list.floor {
		t.Errorf("kept %d files, above %d bytes", kept, list.floor)
	}
}

// nest makes directories one inside another, and returns the innermost.
func nest(t testing.TB, dir, name string, depth int) (fd int) {
	fd, err := openDir(unix.AT_FDCWD, dir)
	must(t, err)
	for range depth {
		must(t, unix.Mkdirat(fd, name, 0o755))
		inner, err := openDir(fd, name)
		must(t, err)
		must(t, unix.Close(fd))
		fd = inner
	}
	return fd
}

func TestNestingBeyondTheStackGivesALowerBound(t *testing.T) {
	dir := t.TempDir()
	must(t, unix.Close(nest(t, dir, "d", maxDepth+10)))
	grow(t, dir+"/big", mib)
	got := take(t, testSampler(t, Config{Dir: dir, LimitBytes: mib / 2}))
	if !got.LowerBound || !got.Overrun || got.UsedBytes > du(t, dir) {
		t.Errorf("got %+v", got)
	}
}

// BenchmarkMemory is the most heap and stack that are live while the collector confirms
// an overrun in each of the trees that are hardest on it.
func BenchmarkMemory(b *testing.B) {
	long := strings.Repeat("n", 240)
	for name, build := range map[string]func(b *testing.B, dir string){
		"400,000 hard links": func(b *testing.B, dir string) {
			store := b.TempDir()
			populate(b, store, 400, 1000)
			_, run := shell(b, dir, nil)
			run("cp -al " + store + " .")
		},
		"100,000 directories":  func(b *testing.B, dir string) { populate(b, dir, 100_000, 0) },
		"400,000 files in one": func(b *testing.B, dir string) { populate(b, dir, 1, 400_000) },
		"100,000 files that keep changing": func(b *testing.B, dir string) {
			for i := range 100_000 {
				grow(b, fmt.Sprint(dir, "/d", i%100, "/f", i), 1)
			}
		},
		"10,000 levels, long names": func(b *testing.B, dir string) { must(b, unix.Close(nest(b, dir, long, 10_000))) },
		"all watches, long names, new files": func(b *testing.B, dir string) {
			for i := range 5 * (maxWatches - 1) {
				grow(b, fmt.Sprint(dir, "/", long, i%(maxWatches-1), "/", long, i), 1)
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			build(b, dir)
			must(b, os.WriteFile(dir+"/big", make([]byte, mib), 0o644))
			before, most, checks := liveMemory(), int64(0), 0
			s := testSampler(b, Config{Dir: dir, LimitBytes: mib / 2})
			var began int64
			got := betweenReads(b, s, func() {
				if strings.HasSuffix(name, "changing") && s.walker.began != began {
					began = s.walker.began
					must(b, exec.Command("chmod", "-R", "u+r", dir).Run())
				}
				if checks++; checks%16 == 0 {
					most = max(most, liveMemory()-before)
				}
			})
			if !got.Overrun {
				b.Fatalf("got %+v", got)
			}
			if most > 8e6 {
				b.Errorf("%d bytes were live", most)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(most)/1e6, "live-MB")
		})
	}
}
