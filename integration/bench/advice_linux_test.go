package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
	"github.com/dewar/dewar/internal/sizing"
	"github.com/dewar/dewar/internal/testutil/testenv"
	"github.com/dewar/dewar/proto/usage"
)

// programs take a few seconds each. The first word of a name is the command that it needs.
var programs = []struct{ name, script string }{
	{"g++", `printf '#include <%s>\n' iostream map filesystem future >a.cc
		echo 'int main() { std::map<int, std::string> m{{1, "a"}}; std::cout << m[1]; }' >>a.cc; g++ -O1 a.cc; ./a.out`},
	{"make -j3", `for f in a b c; do seq 700 | sed 's/.*/int f&(int x) { return x*& + x%&; }/' >$f.c; done; make -j3 a.o b.o c.o`},
	{"sort", `seq 1500000 >in; sort -r in >out`},
	{"sort with temporary files", `seq -f %0100g 400000 | sort -r -S 8M -T . >out`},
	{"tar", `tar cf a.tar -C /usr/include c++ linux; tar xf a.tar; gzip -1 a.tar; rm -r c++ linux`},
	{"git", `cp -r /usr/include/linux .; git init -q; git add .; git -c user.name=a -c user.email=a@b commit -qm a; git gc -q`},
	{"sqlite3", `sqlite3 db 'pragma cache_size=-200000; create table t as select randomblob(200) b from generate_series(1, 250000); create index i on t(b)'`},
	{"sqlite3 overwriting a row", `{ echo 'create table t(id integer primary key, b);'
		yes 'replace into t values(1, randomblob(200000));' | head -n 400; } | sqlite3 db`},
	{"tar unpacking repeatedly", `tar cf a.tar -C /usr/include c++; for i in $(seq 20); do tar xf a.tar; sleep 0.2; rm -r c++; done`},
	{"javac", `echo 'class A { public static void main(String[] a) { System.out.println(1); } }' >A.java; javac A.java; java A`},
	{"java -Xmx256m", `echo 'class A { public static void main(String[] a) {
		var m = new java.util.HashMap<Integer, byte[]>(); for (int i = 0; i < 400000; i++) m.put(i % 100000, new byte[800]); } }' >A.java; java -Xmx256m A.java`},
	{"python3 workers", `python3 -c 'import multiprocessing as m, time
def work(n): d = {i: str(i) for i in range(n)}; time.sleep(0.5); return len(d)
print(m.get_context("fork").Pool(4).map(work, [400000] * 4, 1))'`},
	{"node", `node -e 'console.log(JSON.parse(JSON.stringify(Array.from({length: 4e5}, (_, i) => ({i, s: "x" + i})))).length)'`},
	{"perl", `perl -e '$h{$_} = [$_] for 1 .. 600000'`},
	{"xz", `seq 300000 | xz -9 >a.xz; xz -t a.xz`},
	{"openssl scrypt", `openssl kdf -keylen 32 -kdfopt pass:a -kdfopt salt:b -kdfopt n:262144 -kdfopt r:8 -kdfopt p:1 SCRYPT`},
}

// trial is one run of a program.
type trial struct {
	State   string
	Summary *usage.Summary
	Advice  *sizing.Advice
}

func try(b *testing.B, m *harness.Machine, script, flags string) (t trial) {
	b.Helper()
	testenv.Must(b, os.RemoveAll(m.Root))
	p := m.Start(slices.Concat([]string{"run", "--task-id=t"}, strings.Fields(flags), []string{"--", "sh", "-ec", script})...)
	<-p.Done()
	testenv.Must(b, json.Unmarshal([]byte(m.Dewar("status", "--json", "t").Expect(0).Stdout), &t))
	return t
}

func (t trial) passed() bool { return t.State == "SUCCESS" }

// smallest bisects, to within 3% or 1 MiB, for the least that passes. The start does.
func smallest(start int, passes func(int) bool) int {
	low, high := start*2/3, start
	for low > 0 && passes(low) {
		low, high = low/2, low
	}
	for high-low > max(1, high*3/100) {
		if middle := (low + high) / 2; passes(middle) {
			high = middle
		} else {
			low = middle
		}
	}
	return high
}

// BenchmarkAdvice runs each program without a reservation, with a cgroup and without,
// and then under the advice that it got. It compares the first advice with the
// smallest reservation that passes.
func BenchmarkAdvice(b *testing.B) {
	testenv.Root(b)
	var memRatios, diskRatios []float64
	for _, program := range programs {
		b.Run(program.name, func(b *testing.B) {
			testenv.Program(b, strings.Fields(program.name)[0])
			m, unprivileged := harness.New(b), harness.New(b)
			unprivileged.Unprivileged()
			first, withoutCgroup := try(b, m, program.script, ""), try(b, unprivileged, program.script, "")
			if !first.passed() || !withoutCgroup.passed() || first.Summary.MemTmpfsUnseen {
				b.Fatalf("want two successes, the first in a memory cgroup: %+v and %+v", first, withoutCgroup)
			}
			for _, t := range []trial{first, first, first, withoutCgroup} {
				if again := try(b, m, program.script, t.Advice.Flags()); !again.passed() {
					b.Fatalf("it fails under %s, which came from %v: %v", t.Advice.Flags(), t.Summary, again.Summary)
				}
			}
			compare := func(name string, advised uint64, ratios *[]float64) {
				least := smallest(int(advised>>20), func(mib int) bool {
					return try(b, m, program.script, fmt.Sprintf("%s --%s %d", first.Advice.Flags(), name, mib)).passed()
				})
				*ratios = append(*ratios, float64(advised>>20)/float64(least))
				b.ReportMetric(float64(advised>>20), name+"-advised-MiB")
				b.ReportMetric(float64(least), name+"-least-MiB")
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(math.Round(float64(first.Summary.GetMemPeakBytes())/(1<<20)), "mem-peak-MiB")
			b.ReportMetric(float64(withoutCgroup.Advice.MemBytes>>20), "mem-without-cgroup-MiB")
			compare("mem", first.Advice.MemBytes, &memRatios)
			if max(first.Summary.GetDiskPeakBytes(), first.Summary.GetDiskPeakBoundBytes()) >= 8<<20 {
				compare("disk", first.Advice.DiskBytes, &diskRatios)
			}
		})
	}
	b.Run("median", func(b *testing.B) {
		b.ReportMetric(0, "ns/op")
		for name, ratios := range map[string][]float64{"mem": memRatios, "disk": diskRatios} {
			if slices.Sort(ratios); len(ratios) > 0 {
				b.ReportMetric((ratios[len(ratios)/2]+ratios[(len(ratios)-1)/2])/2, name+"-x-least")
			}
		}
	})
}
