package loopback

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

var (
	recordPython = flag.String("record-python", "", "record the missing verdicts, with this Python 2.7")
	recordCurls  = flag.String("record-curls", "curl", "the curls to record, separated by commas")
)

const recordingsFile = "testdata/replies.jsonl"

// recording is a script with what the real clients made of it.
type recording struct {
	script
	Get  verdict            `json:"get"`
	Post verdict            `json:"post"`
	Curl map[string]verdict `json:"curl"` // by version
}

// verdict is a result, an arrow, and the requests that the server saw. The
// result is "error", "timeout", or the status and the start of the body.
type verdict string

func newVerdict(result string, requests []string) verdict {
	if len(requests) > 3 {
		requests = []string{requests[0], fmt.Sprintf("%d more", len(requests)-1)}
	}
	return verdict(fmt.Sprintf("%.24s <- %s", strings.TrimSuffix(result, " "), strings.Join(requests, ", ")))
}

func (v verdict) result() string {
	result, _, _ := strings.Cut(string(v), " <- ")
	return result
}

func (s script) endpoint() string { return cmp.Or(s.Endpoint, "/health") }

// recordings reads the recordings, after adding missing verdicts if asked to.
func recordings(t *testing.T) (all []recording) {
	for line := range strings.Lines(testenv.Read(t, recordingsFile)) {
		var r recording
		testenv.Must(t, json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	if *recordPython == "" {
		return all
	}
	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	encoder.SetEscapeHTML(false)
	for i := range all {
		r := &all[i]
		if r.Get == "" {
			r.record(t)
		}
		testenv.Must(t, encoder.Encode(r))
	}
	testenv.Must(t, os.WriteFile(recordingsFile, file.Bytes(), 0o644))
	return all
}

func (r *recording) record(t *testing.T) {
	r.Get, r.Post, r.Curl = r.runPython(t, http.MethodGet), r.runPython(t, http.MethodPost), map[string]verdict{}
	for curl := range strings.SplitSeq(*recordCurls, ",") {
		version, err := exec.Command(curl, "--version").Output()
		testenv.Must(t, err)
		r.Curl[strings.Fields(string(version))[1]] = r.runCurl(t, curl)
	}
}

func (s script) runPython(t *testing.T, method string) verdict {
	var result []byte
	requests := s.play(t, func(port int) {
		var err error
		result, err = exec.Command(*recordPython, "testdata/query.py", method, strconv.Itoa(port), s.endpoint()).Output()
		testenv.Must(t, err)
	})
	return newVerdict(string(result), requests)
}

// runCurl uses the arguments of Mesos's checker. Mesos kills curl at the timeout,
// for which --max-time stands in.
func (s script) runCurl(t *testing.T, curl string) verdict {
	var result string
	requests := s.play(t, func(port int) {
		command := exec.Command(curl, "--max-time", "1", "-s", "-S", "-L", "-k", "-w", "%{http_code}", "-o", os.DevNull, "-g",
			fmt.Sprintf("http://127.0.0.1:%d%s", port, s.endpoint()))
		status, err := command.Output()
		const timedOut = 28
		switch {
		case err == nil:
			result = string(status)
		case command.ProcessState.ExitCode() == timedOut:
			result = "timeout"
		default:
			result = "error"
		}
	})
	return newVerdict(result, requests)
}
