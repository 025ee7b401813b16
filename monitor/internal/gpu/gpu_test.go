package gpu

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

// mesosRules is what Mesos allows every task that has GPUs, in part.
const mesosRules = "c *:* m\nb *:* m\nc 1:3 rwm\nc 136:* rwm\nc 195:255 rwm\nc 195:254 rwm\nc 243:0 rwm\n"

var (
	first = &usage.GPU{
		Uuid: "GPU-aaaaaaaa-0000-0000-0000-000000000000", Name: "Example GPU, 40GB", Minor: new(uint32(3)),
		UtilizationPercent: new(87.0), MemUsedBytes: new(uint64(1 << 30)), MemTotalBytes: new(uint64(40 << 30)),
		TemperatureCelsius: new(61.0), PowerWatts: new(243.75),
	}
	second = &usage.GPU{
		Uuid: "GPU-bbbbbbbb-0000-0000-0000-000000000000", Name: "Older GPU", Minor: new(uint32(0)),
		MemUsedBytes: new(uint64(0)), MemTotalBytes: new(uint64(2 << 30)),
	}
)

// newCollector runs the stand-in. Plain files play /dev, /proc and the cgroup.
func newCollector(t *testing.T, mode string, files map[string]string) *Collector {
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	config := Config{Dev: root, Proc: root, DeviceList: root + "/list", Reserved: 1, Timeout: time.Hour}
	if mode == "hang" {
		config.Timeout = 50 * time.Millisecond
	}
	config.Run = func(ctx context.Context, argv ...string) ([]byte, error) {
		dir := "testdata"
		if mode == "missing" {
			dir = root
		}
		cmd := exec.CommandContext(ctx, filepath.Join(dir, argv[0]), argv[1:]...)
		cmd.Env = append(os.Environ(), "MODE="+mode)
		return cmd.Output()
	}
	return New(config)
}

func TestRead(t *testing.T) {
	type files = map[string]string
	third := files{"list": mesosRules + "c 195:3 rwm\n"}
	unknown := Reading{GPUs: []*usage.GPU{{Minor: new(uint32(3))}}}
	for name, c := range map[string]struct {
		mode    string
		files   files
		want    Reading
		problem string
	}{
		"minor 3 is the first row": {files: third, want: Reading{GPUs: []*usage.GPU{first}}},
		"fields not supported":     {files: files{"list": mesosRules + "c 195:0 rwm\n"}, want: Reading{GPUs: []*usage.GPU{second}}},
		"minors from the driver": {mode: "brief", want: Reading{GPUs: []*usage.GPU{first}}, files: files{
			"list": third["list"],
			"driver/nvidia/gpus/0000:3b:00.0/information": "Model: \t\t Example\nGPU UUID: \t " + first.Uuid + "\nBus Location: \t 0000:3b:00.0\nDevice Minor: \t 3\n",
		}},
		"no isolation": {
			files: files{"list": "a *:* rwm\n", "nvidia0": "", "nvidia3": "", "nvidiactl": "", "nvidia-uvm": "", "nvidia255": ""},
			want:  Reading{GPUs: []*usage.GPU{second, first}, HostWide: true},
		},
		"no list":             {files: files{"nvidia3": ""}, want: Reading{GPUs: []*usage.GPU{first}}},
		"another GPU is lost": {mode: "lost", files: third, want: Reading{GPUs: []*usage.GPU{first}}, problem: "device handle"},
		"not among the rows":  {files: files{"nvidia5": ""}, want: Reading{GPUs: []*usage.GPU{{Minor: new(uint32(5))}}}, problem: "nvidia5"},
		"missing":             {mode: "missing", files: third, want: unknown, problem: "no such file"},
		"hangs":               {mode: "hang", files: third, want: unknown, problem: "did not answer"},
		"fails":               {mode: "mismatch", files: third, want: unknown, problem: "version mismatch"},
	} {
		t.Run(name, func(t *testing.T) {
			collector := newCollector(t, c.mode, c.files)
			if err := collector.Find(); err != nil {
				t.Fatal(err)
			}
			got, err := collector.Read(t.Context())
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
			if (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
				t.Errorf("error %v, want %q", err, c.problem)
			}
		})
	}
}

func TestNoDeviceSaysWhy(t *testing.T) {
	for reason, files := range map[string]map[string]string{
		"gpu/nvidia":       {"list": mesosRules, "nvidia0": ""},
		"driver is loaded": {"nvidiactl": ""},
	} {
		if err := newCollector(t, "", files).Find(); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("error %v, want %q", err, reason)
		}
	}
}

func TestOnlyADenialShowsIsolation(t *testing.T) {
	// Not even root may read this file.
	const denied = "/proc/sys/vm/drop_caches"
	testenv.Linux(t)
	for _, c := range []struct {
		targets  []string
		isolated bool
	}{{[]string{"dead"}, false}, {[]string{denied}, true}, {[]string{denied, "dead"}, true}} {
		collector := newCollector(t, "", map[string]string{"nvidia0": "", "nvidia3": ""})
		for i, target := range c.targets {
			testenv.Must(t, os.Symlink(target, collector.config.Dev+"/nvidia"+strconv.Itoa(i+1)))
		}
		if err := collector.Find(); err != nil || !cmp.Equal(collector.minors, []uint32{0, 3}) || collector.isolated != c.isolated {
			t.Errorf("%v: minors %v, isolated %t: %v", c.targets, collector.minors, collector.isolated, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("GPU-a, 87, 1024, NaN, -1, Inf, A, B\n")
	f.Add("GPU UUID : GPU-a\nMinor Number : 3\n")
	f.Add(mesosRules)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := json.Marshal(parseQuery(text)); err != nil {
			t.Error(err)
		}
		minorOf := map[string]uint32{}
		parseMinors(minorOf, text)
		minors, _ := parseDeviceList(text)
		for _, minor := range minorOf {
			minors = append(minors, minor)
		}
		for _, minor := range minors {
			if minor > lastMinor {
				t.Errorf("control device %d is taken for a GPU", minor)
			}
		}
	})
}
