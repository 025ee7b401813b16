package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/sys/cgroupfs"
)

// These tests cover layouts that one machine cannot have all of, with made-up
// files. Package monitor tests on real cgroups.

const id = "5f0e8a52-7c1b-4d7e-9a43-0c2f6b1d9e77"

// machine writes the files, in which "@" stands for their root, and locates
// the groups of process 7.
func machine(t *testing.T, membership, mounts string, files map[string]string) (map[string]cgroupfs.Group, string, error) {
	t.Helper()
	root := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "@", root)), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	write("proc/7/cgroup", membership)
	write("proc/7/mountinfo", mounts)
	for name, text := range files {
		write(name, text)
	}
	if err := os.Symlink("7", root+"/proc/self"); err != nil {
		t.Fatal(err)
	}
	places, err := cgroupfs.Locate(root + "/proc")
	return places, root, err
}

func read(t *testing.T, owner Owner, membership, mounts string, files map[string]string) (Stats, error) {
	t.Helper()
	places, _, err := machine(t, membership, mounts, files)
	if err != nil {
		t.Fatal(err)
	}
	owner.PIDs = map[int]bool{7: true}
	g := Open(places, owner)
	defer g.Close()
	return g.Read(), g.Shared()
}

const (
	v2Member = "0::/c/leaf"
	v2Mount  = "1 0 0:1 / @/cg rw - cgroup2 cgroup2 rw"
)

func v2Files() map[string]string {
	return map[string]string{
		"cg/c/cpu.max":            "50000 100000\n",
		"cg/c/cpu.stat":           "usage_usec 9\nnr_periods 10\nnr_throttled 4\nthrottled_usec 2000000\n",
		"cg/c/memory.max":         "4096\n",
		"cg/c/leaf/cgroup.events": "populated 1\n",
		"cg/c/leaf/cgroup.procs":  "7\n",
		"cg/c/leaf/cpu.max":       "max 100000\n",
		"cg/c/leaf/cpu.stat":      "usage_usec 3\nuser_usec 2\nsystem_usec 1\nnr_periods 0\nnr_throttled 0\nthrottled_usec 0\n",
		"cg/c/leaf/cpu.pressure":  "some avg10=0.00 avg60=0.00 avg300=0.00 total=1500000\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=7\n",
		"cg/c/leaf/io.stat":       "8:0 rbytes=1 wbytes=2 rios=1 wios=1\n8:16 rbytes=10 wbytes=20 rios=1 wios=1\n",
		"cg/c/leaf/memory.max":    "max\n",
		"cg/c/leaf/memory.stat":   "anon 100\nfile 50\nshmem 20\nfile_mapped 5\nslab_reclaimable 8\npagetables 3\nthp_fault_alloc 1\n",
	}
}

func TestV2Leaf(t *testing.T) {
	got, _ := read(t, Owner{}, v2Member, v2Mount, v2Files())
	want := Stats{
		CPU:   &CPU{V2, 3 * time.Microsecond, 2 * time.Microsecond, time.Microsecond},
		Cores: new(0.5), ThrottledSecs: new(2.0), Periods: new(uint64(10)), ThrottledPeriods: new(uint64(4)),
		Memory: &Memory{V2, 120, 30, 11, 8, 0, 2 << 20, 20}, LimitBytes: new(uint64(4096)),
		ReadBytes: new(uint64(11)), WriteBytes: new(uint64(22)), CPUPressureSecs: new(1.5),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestThrottlingIsUnknownWhereTheQuotaIsHidden(t *testing.T) {
	const leafOnly = "1 0 0:1 /c/leaf @/cg/c/leaf rw - cgroup2 cgroup2 rw"
	files := v2Files()
	if got, _ := read(t, Owner{}, v2Member, leafOnly, files); got.CPU == nil || got.ThrottledSecs != nil || got.Periods != nil || got.ThrottledPeriods != nil {
		t.Errorf("the parent is hidden: %+v", got)
	}
	files["cg/c/leaf/cpu.max"] = "50000 100000\n"
	if got, _ := read(t, Owner{}, v2Member, leafOnly, files); got.ThrottledSecs == nil {
		t.Errorf("the group has the quota itself: %+v", got)
	}
}

func TestV2KernelMemoryIncludesPipes(t *testing.T) {
	got := memoryV2([]byte("anon 1\nfile 1\nkernel 100\nkernel_stack 2\nsock 5\nslab_reclaimable 8\n"))
	if got.KernelBytes != 105 || got.InodeBytes != 8 {
		t.Errorf("%+v", got)
	}
}

func TestSharedMemoryBeforeLinux412(t *testing.T) {
	got := memoryV1([]byte("total_cache 100\ntotal_rss 7\ntotal_inactive_anon 67\ntotal_inactive_file 30\ntotal_active_file 10\n"))
	if got.ResidentBytes != 67 || got.SharedBytes != 60 || got.CacheBytes != 40 {
		t.Errorf("%+v", got)
	}
}

func TestGroupsThatAreNotOursGiveNoFigures(t *testing.T) {
	for reason, change := range map[string]func(map[string]string){
		"missing":   func(f map[string]string) { clear(f) },
		"process 0": func(f map[string]string) { f["cg/c/leaf/cgroup.procs"] = "7\n0\n" },
		"process 9": func(f map[string]string) { f["cg/c/leaf/below/cgroup.procs"] = "9\n" },
		"used it":   func(f map[string]string) { f["cg/c/leaf/cpu.stat"] = "usage_usec 60000000\n" },
	} {
		files := v2Files()
		change(files)
		if got, why := read(t, Owner{}, v2Member, v2Mount, files); got != (Stats{}) || why == nil || !strings.Contains(why.Error(), reason) {
			t.Errorf("%s: %+v, because %v", reason, got, why)
		}
	}
}

func TestV1InAPIDNamespace(t *testing.T) {
	const mounts = "1 0 0:1 / @/cpu rw - cgroup cgroup rw,cpu,cpuacct\n2 0 0:2 / @/mem rw - cgroup cgroup rw,memory"
	for _, c := range []struct {
		cpu, memory, container string
		own                    bool
	}{
		{"agent", "agent", "c", false},
		{"agent", "c", "c", true},
		{id, id, "sandbox", true},
		{"agent", id, "sandbox", false},
	} {
		got, _ := read(t, Owner{InPIDNamespace: true, Container: c.container}, "1:cpu,cpuacct:/"+c.cpu+"\n2:memory:/"+c.memory, mounts, map[string]string{
			"cpu/" + c.cpu + "/cgroup.procs":             "7\n",
			"mem/" + c.memory + "/cgroup.procs":          "7\n",
			"mem/" + c.memory + "/memory.stat":           "rss 1\ntotal_cache 5\ntotal_rss 2\ntotal_shmem 0\n",
			"mem/" + c.memory + "/memory.limit_in_bytes": "9223372036854771712\n",
		})
		var want Stats
		if c.own {
			want.Memory = &Memory{Source: V1, ResidentBytes: 2, CacheBytes: 5}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%+v: %s", c, diff)
		}
	}
}

func FuzzFiles(f *testing.F) {
	for _, text := range v2Files() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var s Stats
		s.throttling(text, "throttled_usec ", time.Microsecond)
		sum(text, "rbytes=")
		memoryV1(text)
		memoryV2(text)
		for _, figure := range []*float64{quota(text), pressure(text), s.ThrottledSecs} {
			if figure != nil && (*figure < 0 || *figure > 1e20) {
				t.Errorf("figure %v", *figure)
			}
		}
	})
}
