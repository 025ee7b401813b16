package inspect

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dewar/dewar/internal/records/index"
)

// SortKey names a column that Top can sort by. It is a pflag.Value.
type SortKey string

const (
	byCPU    SortKey = "cpu"
	byMemory SortKey = "memory"
	byDisk   SortKey = "disk"
	byGPU    SortKey = "gpu"
	byTime   SortKey = "time"
	byTask   SortKey = "task"
)

// SortKeys returns the names that Set accepts.
func SortKeys() []string {
	return []string{string(byCPU), string(byMemory), string(byDisk), string(byGPU), string(byTime), string(byTask)}
}

// Set accepts one of SortKeys in any case, or "mem" or "id".
func (k *SortKey) Set(name string) error {
	name = strings.ToLower(name)
	key := cmp.Or(map[string]SortKey{"mem": byMemory, "id": byTask}[name], SortKey(name))
	if !slices.Contains(SortKeys(), string(key)) {
		return fmt.Errorf("choose one of %s", strings.Join(SortKeys(), ", "))
	}
	*k = key
	return nil
}

// String returns the name: "cpu" for the zero value.
func (k *SortKey) String() string { return string(cmp.Or(*k, byCPU)) }

// Type names the value in help.
func (k *SortKey) Type() string { return "COLUMN" }

// sortTasks puts the largest figure first, or ids in alphabetical order. Tasks
// whose figure is unknown come last, reversed or not.
func sortTasks(tasks []*index.Task, by SortKey, reverse bool, now time.Time) {
	figures := make(map[*index.Task]float64, len(tasks))
	for _, t := range tasks {
		g := gaugesOf(t, now)
		figure := map[SortKey]*float64{
			byCPU: g.cpu.used, byMemory: g.memory.used, byDisk: g.disk.used, byGPU: g.gpu.used, byTime: new(t.Elapsed(now).Seconds()),
		}[by]
		switch {
		case figure == nil:
			figures[t] = math.Inf(-1)
		case reverse:
			figures[t] = -*figure
		default:
			figures[t] = *figure
		}
	}
	slices.SortStableFunc(tasks, func(a, b *index.Task) int {
		if by == byTask && reverse {
			a, b = b, a
		}
		return cmp.Or(cmp.Compare(figures[b], figures[a]), cmp.Compare(a.ID, b.ID))
	})
}
