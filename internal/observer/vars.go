package observer

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"
)

// vars are those of Thermos's that mean anything outside Python.
func (o *Observer) vars() object {
	return object{
		"sys.uptime":   time.Since(o.started).Seconds(),
		"sys.argv":     fmt.Sprintf("%q", os.Args),
		"sys.platform": runtime.GOOS,
		"sys.version":  runtime.Version(),
	}
}

func (o *Observer) varsText(w http.ResponseWriter, r *http.Request) {
	vars := o.vars()
	if name := r.PathValue("name"); name != "" {
		if value, ok := vars[name]; ok {
			writeText(w, fmt.Sprint(value))
		} else {
			http.Error(w, "There is no such variable; /vars lists them.", http.StatusNotFound)
		}
		return
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		lines = append(lines, fmt.Sprint(name, " ", vars[name]))
	}
	writeText(w, strings.Join(lines, "\n"))
}
