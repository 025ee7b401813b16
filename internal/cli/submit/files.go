package submit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mesos/mesos-go/api/v1/lib/agent"

	"github.com/dewar/dewar/internal/mesos/transport"
)

// outputPatience is how long an agent may stay away once the task has ended.
const outputPatience = 10 * time.Second

// A door is a way to read a file on an agent. Clusters often guard the v1 API,
// which can change things, and leave /files open; but /files must put bytes in JSON.
type door struct{ files, anonymous bool }

// A sandbox reads the task's files through its agent. One goroutine reads.
type sandbox struct {
	client *transport.Client
	at     placement
	// doors are those not yet refused. The secret goes only where it is asked for.
	doors []door
	// found holds the names that have been read.
	found map[string]bool
	// ended is set when the task has, after which the agent is not awaited for long.
	ended *atomic.Bool
	// away is told when the agent stops answering, and with nil when it is back.
	away func(error)
	// giveUp is told that nothing more can be read.
	giveUp func(error)
}

func doors(c *transport.Client) []door {
	if c.Secret == "" {
		return []door{{anonymous: true}, {files: true, anonymous: true}}
	}
	return []door{{anonymous: true}, {}, {files: true, anonymous: true}, {files: true}}
}

// read waits for an agent that is restarting or out of reach.
func (s *sandbox) read(ctx context.Context, name string, offset int64, length int) ([]byte, error) {
	var deadline time.Time
	for failures := 0; ; {
		data, err := s.readOnce(ctx, path.Join(s.at.sandbox, name), offset, length)
		if transport.StatusCode(err) == http.StatusNotFound && (s.found[name] || failures > 0 && len(s.found) > 0) {
			data, err = s.readAgain(ctx, name, offset, length)
		}
		code := transport.StatusCode(err)
		if failures >= len(s.at.addresses) && (err == nil || code == http.StatusNotFound) {
			s.away(nil)
		}
		if err == nil {
			s.found[name] = true
		}
		switch {
		case err == nil || ctx.Err() != nil:
			return data, err
		case code == http.StatusNotFound:
			return nil, fs.ErrNotExist
		case (code == http.StatusUnauthorized || code == http.StatusForbidden) && len(s.doors) > 1:
			s.doors = s.doors[1:]
			continue
		case code == http.StatusUnauthorized:
			err = errors.New("the agent " + describeDenial(s.client))
		case code == http.StatusForbidden:
			err = errors.New("the agent's ACLs do not allow access_sandboxes")
		case code != 0 && code != http.StatusServiceUnavailable:
			return nil, err // about this file alone
		default:
			s.at.addresses = append(s.at.addresses[1:], s.at.addresses[0])
			if failures++; failures < len(s.at.addresses) {
				continue
			} else if failures == len(s.at.addresses) {
				s.away(err)
			}
			if deadline.IsZero() && s.ended.Load() {
				deadline = time.Now().Add(outputPatience)
			}
			if (deadline.IsZero() || time.Now().Before(deadline)) && pause(ctx, 500*time.Millisecond) {
				continue
			}
		}
		s.giveUp(err)
		return nil, err
	}
}

var errNoSandbox = errors.New("it does not show the sandbox")

// readAgain tells a file that has gone from an agent that is starting, which
// answers 404 to everything: taken at its word, all output would be shown twice.
func (s *sandbox) readAgain(ctx context.Context, name string, offset int64, length int) ([]byte, error) {
	switch _, err := s.readOnce(ctx, s.at.sandbox, 0, 0); {
	case transport.StatusCode(err) == http.StatusNotFound:
		return nil, errNoSandbox
	case err != nil && transport.StatusCode(err) != http.StatusBadRequest: // which is the answer for a directory
		return nil, err
	}
	return s.readOnce(ctx, path.Join(s.at.sandbox, name), offset, length)
}

func (s *sandbox) readOnce(ctx context.Context, file string, offset int64, length int) ([]byte, error) {
	r := transport.Request{Address: s.at.addresses[0], Anonymous: s.doors[0].anonymous}
	if s.doors[0].files {
		r.Path = fmt.Sprintf("/files/read?path=%s&offset=%d&length=%d", url.QueryEscape(file), offset, length)
		answer, err := s.client.Fetch(ctx, r)
		if err != nil {
			return nil, err
		}
		return parseFileData(answer)
	}
	r.Path = operatorPath
	r.Call = &agent.Call{Type: agent.Call_READ_FILE, ReadFile: &agent.Call_ReadFile{Path: file, Offset: uint64(offset), Length: new(uint64(length))}}
	var answer agent.Response
	err := s.client.Query(ctx, r, &answer)
	return answer.GetReadFile().GetData(), err
}

// parseFileData reads the answer of /files/read, in whose string each byte stands
// for itself, escaped or not. Taken as UTF-8, whatever is not text would be lost.
func parseFileData(answer []byte) ([]byte, error) {
	var widened strings.Builder
	for _, b := range answer {
		widened.WriteRune(rune(b))
	}
	var read struct{ Data string }
	if err := json.Unmarshal([]byte(widened.String()), &read); err != nil {
		return nil, fmt.Errorf("the answer of /files/read: %w", err)
	}
	data := make([]byte, 0, len(read.Data))
	for _, r := range read.Data {
		if r > 0xff {
			return nil, fmt.Errorf("the answer of /files/read holds %U, which is not a byte", r)
		}
		data = append(data, byte(r))
	}
	return data, nil
}
