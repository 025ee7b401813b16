package disk

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"
)

const churnedFiles = 200_000

// churns change one of the tree's files. Each is done 200 times a second.
var churns = map[string]func(path string){
	"nothing": nil,
	"append":  func(path string) { writeTo(path, os.O_APPEND, 100) },
	"rewrite": func(path string) { writeTo(path, os.O_TRUNC, 4*kib) },
	"replace": func(path string) {
		writeTo(path+".new", os.O_CREATE, 4*kib)
		check(os.Rename(path+".new", path))
	},
	"link": func(path string) { check(errors.Join(os.Link(path, path+".new"), os.Rename(path+".new", path+".old"))) },
	"scratch": func(path string) { // in all, far more than the limit
		check(os.Mkdir(path+".tmp", 0o755))
		writeTo(path+".tmp/file", os.O_CREATE, 256*kib)
		check(os.RemoveAll(path + ".tmp"))
	},
}

func writeTo(path string, flags, bytes int) {
	file, err := os.OpenFile(path, os.O_WRONLY|flags, 0o644)
	check(err)
	_, err = file.Write(make([]byte, bytes))
	check(errors.Join(err, file.Close()))
}

// runChurner takes the name of a churn, and the number of directories.
func runChurner() {
	dirs, err := strconv.Atoi(os.Args[2])
	check(err)
	if churn := churns[os.Args[1]]; churn != nil {
		go func() {
			ticker := time.NewTicker(100 * time.Millisecond)
			for i, file := range rand.New(rand.NewPCG(1, 1)).Perm(churnedFiles) {
				if churn(fmt.Sprint("d", file%dirs, "/f", file/dirs)); i%20 == 0 {
					<-ticker.C
				}
			}
		}()
	}
	_, _ = fmt.Scanln() // until the test has gone
}

// BenchmarkChurn compares all that the collector costs, polls included, with du at the
// same interval, while 200 of 200,000 files change each second. The target is 1.2.
func BenchmarkChurn(b *testing.B) {
	const interval, intervals = time.Minute, 3
	for _, test := range []struct {
		churn string
		dirs  int
	}{
		{"nothing", 1000}, {"append", 1000}, {"replace", 1000}, {"link", 1000}, {"scratch", 1000},
		{"rewrite", 1}, {"rewrite", 4000}, {"rewrite", 20_000},
	} {
		b.Run(fmt.Sprint(test.churn, " in ", test.dirs), func(b *testing.B) {
			dir := b.TempDir()
			populate(b, dir, test.dirs, churnedFiles/test.dirs)
			pids, _, _ := play(b, "churner", dir, test.churn, fmt.Sprint(test.dirs))
			// The first interval is left out. It has the first pass, and one more if the task
			// writes more than its limit. The samples fall in the middle of the others.
			readings, _ := running(b, Config{
				Dir: dir, PIDs: pids, LimitBytes: 1 << 30, Interval: interval, Origin: time.Now().Add(interval / 2),
			})
			await(b, readings, anyReading)
			time.Sleep(interval)
			for len(readings) > 0 {
				<-readings
			}
			var baseline time.Duration
			spent := cpuOf(func() {
				for range 3 * intervals {
					next := time.Now().Add(interval / 3)
					baseline += duCPU(b, dir) / 3
					time.Sleep(time.Until(next))
				}
			})
			var sampling time.Duration
			for len(readings) > 0 {
				sampling += (<-readings).CPU
			}
			b.ReportMetric(float64(sampling)/float64(baseline), "samples/du")
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(baseline.Seconds()*1000/intervals, "du-ms")
			b.ReportMetric(float64(spent)/float64(baseline), "cpu/du")
		})
	}
}
